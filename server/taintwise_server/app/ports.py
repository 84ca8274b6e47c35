"""Puts the services and the view on their listeners, and tells the autoscaler where they are."""

import asyncio
import logging
from collections.abc import Callable

from taintwise_server.api.services import engine as engine_api
from taintwise_server.api.services.expander import ExpanderService
from taintwise_server.api.services.hosting import LARGEST_REQUEST, GrpcListener, Hosted
from taintwise_server.api.services.provider import ProviderService
from taintwise_server.api.view.server import View
from taintwise_server.app.autoscaler_dir import TlsListener
from taintwise_server.app.doctor import gatherer
from taintwise_server.app.health import Health
from taintwise_server.app.metrics.page import MetricsPage
from taintwise_server.app.runtime import Runtime
from taintwise_server.app.serve_options import ServeOptions
from taintwise_server.app.watched import WatchedCertificate
from taintwise_server.cache.live import LiveCluster
from taintwise_server.common.listeners import Address, Listener, cannot_listen

_log = logging.getLogger(__name__)


class Ports:
    def __init__(self, runtime: Runtime, options: ServeOptions, health: Health, metrics: MetricsPage) -> None:
        self._runtime, self._options, self._health, self._metrics = runtime, options, health, metrics
        self._cluster = runtime.source.credentials if isinstance(runtime.source, LiveCluster) else None
        self._view: View | None = None
        self._listeners: list[GrpcListener] = []
        self._tls_listeners: dict[str, TlsListener] = {}  # the TLS listeners, by name
        self._provider_at = options.main.address
        self._flags: list[str] = []  # the autoscaler's, as last written

    async def open(self) -> None:
        """The main listener opens last, so that an open port means that everything is ready."""
        options = self._options
        if options.directory:
            addresses = [listener.address for listener in (options.view, options.expander) if listener]
            options.directory.prepare(addresses, self._cluster)
        if options.view:
            await self._open_view(options.view)
        runtime = self._runtime
        expander = ExpanderService(
            runtime.registry.cluster, runtime.orders.note_options, runtime.recorder.note_offers, runtime.trail
        )
        provider = provider_service(runtime, self._view.check_current if self._view else None)
        engine, self._metrics.vetoes = engine_service(runtime), expander.vetoes
        if options.expander:
            self._bind("expander", options.expander, [expander])
        if options.engine:
            # Some room above the Engine's own limit, whose refusal says what to do.
            address = self._bind("engine", options.engine, [engine], 2 * engine_api.LARGEST_REQUEST)
            _log.info("the Engine API is also on %s", address)
        # The port accepts connections as soon as it is bound. Port 0 is known only then.
        if options.main.address.port:
            self._write_autoscaler_dir(options.main.address)
        main = self._bind("main", options.main, [provider, expander, engine])
        if not options.main.address.port:
            self._write_autoscaler_dir(main)
        self._health.started = True
        for listener in self._listeners:
            await listener.start(serving=not self._health.is_stale)
        _log.info("serving %d node groups on %s", len(self._runtime.registry.groups), main)

    async def set_serving(self, serving: bool) -> None:
        for listener in self._listeners:
            await listener.set_serving(serving)

    async def close(self) -> None:
        """The view goes last: an autoscaler that is still at work renews its lease through it."""
        await asyncio.gather(*(listener.close() for listener in self._listeners))
        if self._view:
            await self._view.close()

    def rewrite_autoscaler_dir(self) -> None:
        """After a reload, so that the autoscaler's next start finds what holds now. Raises InputError."""
        before = self._flags
        self._write_autoscaler_dir(self._provider_at)
        if changed := sorted(set(before) ^ set(self._flags)):
            _log.warning("restart the autoscaler with its new flags; these differ: %s", " ".join(changed))

    def _write_autoscaler_dir(self, provider: Address) -> None:
        self._provider_at = provider
        if directory := self._options.directory:
            expander, view = self._tls_listeners["expander"], self._tls_listeners.get("view")
            config, longest_write = self._runtime.config, self._runtime.backend.longest_write
            self._flags = directory.write(config, longest_write, provider, expander, view, self._cluster)

    def _certificate(self, name: str, listener: Listener) -> WatchedCertificate:
        assert listener.key_pair
        certificate = WatchedCertificate(name, listener.key_pair, listener.client_ca)
        self._health.files.append(certificate)
        return certificate

    def _bind(
        self, name: str, listener: Listener, services: list[Hosted], largest_request: int = LARGEST_REQUEST
    ) -> Address:
        certificate = self._certificate(name, listener) if listener.key_pair else None
        for service in services:
            self._metrics.calls.add(service.descriptor)
        bound = GrpcListener(
            "--listen" if name == "main" else f"--{name}-listen",
            listener.address,
            services,
            certificate.grpc_credentials() if certificate else None,
            largest_request,
            [self._metrics.calls],
        )
        self._listeners.append(bound)
        if certificate:
            self._tls_listeners[name] = TlsListener(bound.address, certificate)
        return bound.address

    async def _open_view(self, listener: Listener) -> None:
        certificate = self._certificate("view", listener)
        api_server = self._cluster.server if self._cluster else None
        stall_seconds = 2 * self._options.tuning.grace
        self._view = self._health.view = View(self._runtime.registry, api_server, stall_seconds)
        self._view.on_drop = self._health.note_dropped_client
        try:
            address = await self._view.start(listener.address, certificate.https_context())
        except OSError:
            raise cannot_listen("--view-listen", listener.address) from None
        self._tls_listeners["view"] = TlsListener(address, certificate)
        _log.info("the cluster view is at https://%s", address)


def provider_service(runtime: Runtime, check_view: Callable[[], None] | None = None) -> ProviderService:
    return ProviderService(
        runtime.registry, runtime.backend, runtime.scaler, runtime.orders, runtime.leadership, check_view
    )


def engine_service(runtime: Runtime) -> engine_api.EngineService:
    return engine_api.EngineService(runtime.worker, runtime.source, gatherer(runtime))
