"""`taintwise serve`: opens the probes, the runtime and the ports, and runs until it is told to stop."""

import asyncio
import logging
import signal
from contextlib import AsyncExitStack, suppress
from dataclasses import replace
from functools import partial

from taintwise_server.app.endpoints import http_endpoints
from taintwise_server.app.health import Health
from taintwise_server.app.metrics.page import MetricsPage
from taintwise_server.app.ports import Ports
from taintwise_server.app.runtime import open_runtime
from taintwise_server.app.serve_options import ServeOptions
from taintwise_server.app.watched import WatchedConfig
from taintwise_server.cache.origin import ClusterOrigin
from taintwise_server.common.errors import InputError
from taintwise_server.config.loader import ConfigSource

# The first release that reads resource.k8s.io/v1, which is what the view serves.
_OLDEST_VIEWER = (1, 34)
_log = logging.getLogger(__name__)


async def serve(config_source: ConfigSource, origin: ClusterOrigin, options: ServeOptions) -> None:
    """Returns after SIGTERM or SIGINT, also while it is still waiting for the cluster."""
    health = Health()
    serving = asyncio.create_task(_serve(config_source, origin, options, health))

    def stop(cause: signal.Signals) -> None:
        if not health.stopping:
            _log.info("stopping on %s", cause.name)
            health.stopping = True
            serving.cancel()

    for cause in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(cause, stop, cause)
    with suppress(asyncio.CancelledError):
        await serving


async def _serve(source: ConfigSource, origin: ClusterOrigin, options: ServeOptions, health: Health) -> None:
    config, metrics = WatchedConfig(source), MetricsPage(health)
    if options.view and config.value.autoscaler_release < _OLDEST_VIEWER:
        raise InputError(
            f"the view needs autoscaler 1.34 or later, not {config.value.autoscaler_version}; add --no-view"
        )
    health.files.append(config)
    origin = replace(origin, tuning=options.tuning, on_connect=health.observe)
    async with AsyncExitStack() as stack:
        if options.metrics:
            address = await stack.enter_async_context(http_endpoints(options.metrics, health, metrics))
            _log.info("metrics and probes are at http://%s", address)
        health.runtime = runtime = await stack.enter_async_context(
            open_runtime(config.value, origin, serving=True, dry_run=options.dry_run)
        )
        runtime.start_protector()
        runtime.backend.start_controllers()
        ports = Ports(runtime, options, health, metrics)
        stack.push_async_callback(ports.close)
        await ports.open()
        config.apply = runtime.reconfigure
        for files in health.files:
            files.listeners.append(ports.rewrite_autoscaler_dir)
            runtime.tasks.start(files.controller(health.journal))
        runtime.tasks.supervise("health", partial(health.follow, ports.set_serving))
        await asyncio.Future()  # until cancelled
