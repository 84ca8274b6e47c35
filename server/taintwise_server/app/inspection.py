"""Opens a cluster for a command that only reads, with the configuration that is installed there."""

from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager

from msgspec.structs import replace

from taintwise_server.api.questions.what_if import WhatIf
from taintwise_server.app.runtime import Runtime, loading_cluster, open_runtime
from taintwise_server.backends.factory import make_backend
from taintwise_server.cache.files import FileCluster
from taintwise_server.cache.origin import ClusterOrigin
from taintwise_server.cache.source import ClusterSource
from taintwise_server.common.errors import ClusterError, InputError
from taintwise_server.config.backends import NoBackendConfig
from taintwise_server.config.installed import Installed, read_installed
from taintwise_server.config.loader import ConfigSource
from taintwise_server.config.schema import Config
from taintwise_simulator.objects.meta import Manifest
from taintwise_simulator.reports.doctor.deployment import Autoscaler, find_autoscalers
from taintwise_simulator.reports.wording import some

_COLLECTIONS = {
    "Deployment": "/apis/apps/v1/namespaces/{}/deployments",
    "ConfigMap": "/api/v1/namespaces/{}/configmaps",
}


@asynccontextmanager
async def open_for_reading(
    config_source: ConfigSource, origin: ClusterOrigin
) -> AsyncIterator[tuple[Runtime, tuple[str, ...]]]:
    """Also gives warnings. Only a kubeconfig without --config leads to the installed configuration."""
    config, warnings = config_source.load(), []
    if config_source.path or origin.kubeconfig is None:
        async with open_runtime(config, origin, serving=False) as runtime:
            yield runtime, ()
        return
    async with AsyncExitStack() as stack:
        with loading_cluster():
            source = await origin.connect(watch=False)
            stack.push_async_callback(source.close)
            await source.start()
        installed = await find_installed(source, find_autoscalers(source.store.snapshot()), config_source)
        if installed and installed.problem:
            warnings.append(f"the installed configuration is not used, so give --config: {installed.problem}")
        config = installed.config if installed and installed.config else config
        try:
            runtime = await start_reading(config, source, stack)
        except (ClusterError, InputError) as error:
            warnings.append(
                f"the groups are not known, so use --server: the back end cannot be read: {error}"
            )
            runtime = await start_reading(replace(config, backend=NoBackendConfig()), source, stack)
        if installed is None and not runtime.registry.groups:
            warnings.append("no group is known, as taintwise is not installed here; give --config")
        yield runtime, tuple(warnings)


async def start_reading(config: Config, source: ClusterSource, stack: AsyncExitStack) -> Runtime:
    """Only the cluster in memory gets a simulated group's first nodes."""
    runtime = Runtime(
        config, source, make_backend(config, source, read_only=source.api is not None, once=True)
    )
    stack.push_async_callback(runtime.close)
    await runtime.start(serving=False)
    return runtime


async def find_installed(
    source: ClusterSource,
    autoscalers: Sequence[Autoscaler],
    flags: ConfigSource,
    what_if: WhatIf | None = None,
) -> Installed | None:
    """None if no Deployment runs taintwise with one. What files hold wins over the cluster's."""
    given = source.kept if isinstance(source, FileCluster) else what_if.kept if what_if else {}

    async def find(kind: str, key: str) -> Manifest | None:
        if (kind, key) in given or source.api is None:
            return given.get((kind, key))
        namespace, _, name = key.partition("/")
        # A list, since the chart's account may list these and not get them.
        path, params = _COLLECTIONS[kind].format(namespace), {"fieldSelector": f"metadata.name={name}"}
        return next(iter((await source.api.request("GET", path, params=params)).get("items") or ()), None)

    hosts = [each for each in autoscalers if "config" in (each.sidecar or ())]
    if len(hosts) > 1:
        return Installed(
            problem=f"several Deployments run taintwise: {some([h.deployment.key for h in hosts])}"
        )
    if not hosts:
        return None
    installed = await read_installed(hosts[0], flags, find)
    if installed.config and not installed.config.state_namespace:
        return installed._replace(
            config=replace(installed.config, state_namespace=hosts[0].deployment.namespace)
        )
    return installed
