"""`taintwise serve`: opens the runtime, then the listeners, and runs until it is told to stop."""

import asyncio
import logging
import signal
from contextlib import AsyncExitStack, suppress

from taintwise_protos.autoscaler import (
    expander_pb2,
    expander_pb2_grpc,
    externalgrpc_pb2,
    externalgrpc_pb2_grpc,
)
from taintwise_server.backends.simulated.kubelet import SimulatedKubelet
from taintwise_server.config.loader import ConfigSource
from taintwise_server.errors import InputError
from taintwise_server.kube.credentials import Credentials
from taintwise_server.listeners import Address, Listener
from taintwise_server.protection import Protector
from taintwise_server.runtime import Runtime, open_runtime
from taintwise_server.serve_options import ServeOptions
from taintwise_server.services.expander import ExpanderService
from taintwise_server.services.hosting import GrpcListener, Hosted, cannot_listen
from taintwise_server.services.provider import ProviderService
from taintwise_server.sources.live import LiveCluster
from taintwise_server.sources.origin import ClusterOrigin
from taintwise_server.view.server import View

# The first release that reads resource.k8s.io/v1, which is what the view serves.
_OLDEST_VIEWER = (1, 34)
_log = logging.getLogger(__name__)


async def serve(config_source: ConfigSource, origin: ClusterOrigin, options: ServeOptions) -> None:
    """Returns after SIGTERM or SIGINT, also while it is still waiting for the cluster."""
    serving = asyncio.create_task(_serve(config_source, origin, options))
    for stop in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(stop, serving.cancel)
    with suppress(asyncio.CancelledError):
        await serving


async def _serve(config_source: ConfigSource, origin: ClusterOrigin, options: ServeOptions) -> None:
    config = config_source.load()
    if options.view and config.autoscaler_release < _OLDEST_VIEWER:
        raise InputError(
            f"the view needs autoscaler 1.34 or later, not {config.autoscaler_version}; add --no-view"
        )
    async with (
        open_runtime(config, origin, serving=True, dry_run=options.dry_run) as runtime,
        AsyncExitStack() as stack,
    ):
        _start_writers(runtime)
        await _listen(runtime, options, stack)
        await asyncio.Future()


def _start_writers(runtime: Runtime) -> None:
    if runtime.config.drain.protect_nodes:
        runtime.tasks.spawn(Protector(runtime).run())
    if (
        not runtime.dry_run
        and runtime.config.backend.kind == "simulated"
        and isinstance(runtime.source, LiveCluster)
    ):
        runtime.tasks.spawn(SimulatedKubelet(runtime.source).run())


async def _listen(runtime: Runtime, options: ServeOptions, stack: AsyncExitStack) -> None:
    """The main listener opens last, so that an open port means that everything is ready."""
    cluster = runtime.source.credentials if isinstance(runtime.source, LiveCluster) else None
    view_at, expander_at = options.view, options.expander
    if options.directory:
        options.directory.prepare([listener for listener in (view_at, expander_at) if listener], cluster)
    view = None
    if view_at:
        view, view_at = await _open_view(runtime, view_at, cluster, stack)
    expander = _expander(runtime)
    listeners = []
    if expander_at:
        listeners.append(
            GrpcListener("--expander-listen", expander_at.address, [expander], expander_at.key_pair)
        )
        expander_at = expander_at._replace(address=listeners[-1].address)

    def hand_over(provider: Address) -> None:
        if options.directory and expander_at:
            options.directory.write(runtime.config, provider, expander_at, view_at, cluster)

    # The port accepts connections as soon as it is bound. Port 0 is known only then.
    if options.listen.port:
        hand_over(options.listen)
    main = GrpcListener("--listen", options.listen, [_provider(runtime, view), expander])
    if not options.listen.port:
        hand_over(main.address)
    for listener in (*listeners, main):
        stack.push_async_callback(listener.close)
        await listener.start()
    _log.info("serving %d node groups on %s", len(runtime.fleet.groups), main.address)


async def _open_view(
    runtime: Runtime, listener: Listener, cluster: Credentials | None, stack: AsyncExitStack
) -> tuple[View, Listener]:
    view = View(runtime, cluster.server if cluster else None)
    stack.push_async_callback(view.close)
    try:
        address = await view.start(listener.address, listener.key_pair.server_context())
    except OSError:
        raise cannot_listen("--view-listen", listener.address) from None
    _log.info("the cluster view is at https://%s", address)
    return view, listener._replace(address=address)


def _provider(runtime: Runtime, view: View | None) -> Hosted:
    return Hosted(
        externalgrpc_pb2.DESCRIPTOR.services_by_name["CloudProvider"],
        externalgrpc_pb2_grpc.add_CloudProviderServicer_to_server,
        ProviderService(runtime, view.check_current if view else None),
    )


def _expander(runtime: Runtime) -> Hosted:
    return Hosted(
        expander_pb2.DESCRIPTOR.services_by_name["Expander"],
        expander_pb2_grpc.add_ExpanderServicer_to_server,
        ExpanderService(runtime),
    )
