"""Examines a running server from the inside, or a cluster from the outside."""

import dataclasses
from collections.abc import Callable, Iterator
from contextlib import AsyncExitStack

from msgspec.structs import replace

from taintwise_server.api.doctor.flags import wanted_flags
from taintwise_server.app.runtime import Runtime
from taintwise_server.backends.backend import InstanceState
from taintwise_server.backends.factory import make_backend
from taintwise_server.cache.embedded import EmbeddedCluster
from taintwise_server.cache.origin import ClusterOrigin
from taintwise_server.cache.source import ClusterSource
from taintwise_server.common.errors import ClusterError, Grounds, InputError, Refused
from taintwise_server.config.loader import ConfigSource
from taintwise_server.config.schema import BackendConfig, Config
from taintwise_simulator.cluster.cluster import Cluster
from taintwise_simulator.reports.doctor.deployment import Autoscaler, find_autoscalers
from taintwise_simulator.reports.doctor.diagnose import diagnose
from taintwise_simulator.reports.doctor.report import Diagnosis, Facts, Fault, KnownMachine


async def examine_server(runtime: Runtime, deployment: str) -> Callable[[Cluster], Diagnosis]:
    facts = await _gather(runtime, runtime.config, None)
    return lambda cluster: diagnose(cluster, facts, _autoscalers(cluster, facts, deployment))


async def examine_cluster(config_source: ConfigSource, origin: ClusterOrigin, deployment: str) -> Diagnosis:
    """Goes on where a server could not start: without a kind that is forbidden, or without the back end."""
    config, has_config = config_source.load(), config_source.path is not None
    async with AsyncExitStack() as stack:
        source = await dataclasses.replace(origin, lenient=True).connect(watch=False)
        stack.push_async_callback(source.close)
        await source.start()
        targets = find_autoscalers(source.store.snapshot(), deployment)
        if targets and not config.state_namespace:
            config = replace(config, state_namespace=targets[0].deployment.namespace)
        runtime, faults = await _open(config, source, stack)
        cluster, facts = runtime.cluster(), await _gather(runtime, config, targets)
    facts = dataclasses.replace(
        facts,
        has_config=has_config,
        machines=facts.machines if has_config and not faults else None,
        group_faults=(*faults, *facts.group_faults),
    )
    return diagnose(cluster, facts, _autoscalers(cluster, facts, deployment))


async def _open(config: Config, source: ClusterSource, stack: AsyncExitStack) -> tuple[Runtime, list[Fault]]:
    async def start(config: Config, *, read_only: bool) -> Runtime:
        runtime = Runtime(config, source, make_backend(config, source, read_only=read_only, once=True))
        stack.push_async_callback(runtime.close)
        runtime.registry.configure(config)
        await runtime.start(serving=False)
        return runtime

    try:
        return await start(config, read_only=not isinstance(source, EmbeddedCluster)), []
    except (ClusterError, InputError) as error:
        fault = Fault("backend", f"the back end cannot be read: {error}")
    return await start(replace(config, backend=BackendConfig(), node_groups=()), read_only=True), [fault]


def _autoscalers(cluster: Cluster, facts: Facts, deployment: str) -> list[Autoscaler]:
    found = find_autoscalers(cluster.snapshot, deployment)
    if deployment and not found and "Deployment" not in facts.unread:
        raise Refused(Grounds.NOT_FOUND, f"there is no Deployment named {deployment!r}")
    return found


async def _gather(runtime: Runtime, config: Config, targets: list[Autoscaler] | None) -> Facts:
    """With `targets`, their rights count. Without, ours do."""
    is_embedded = isinstance(runtime.source, EmbeddedCluster)
    is_played = is_embedded and config.backend.kind == "cluster-api" and not config.backend.kubeconfig
    facts = Facts(
        wanted_flags,
        machines=None if is_played else list(_machines(runtime)),
        group_faults=[
            *(
                Fault(id_ or "backend", f"{id_ or 'the back end'}: {why}")
                for id_, why in runtime.group_faults.items()
            ),
            *(Fault("stored state", why, grave=False) for why in runtime.state.faults),
        ],
        brakes=list(_brakes(runtime)),
    )
    if is_embedded:
        return facts
    # Imported here, so that commands on files do not pay for an HTTP client.
    from taintwise_server.api.doctor.live import with_live_facts

    return await with_live_facts(facts, runtime, config, targets)


def _machines(runtime: Runtime) -> Iterator[KnownMachine]:
    for group in runtime.registry.groups.values():
        for instance in group.instances:
            node = runtime.registry.node_of(instance)
            yield KnownMachine(
                group.id, instance.id, node.name if node else "", instance.state is InstanceState.RUNNING
            )


def _brakes(runtime: Runtime) -> Iterator[Fault]:
    for group_id in runtime.registry.groups:
        try:
            runtime.brake.check(group_id)
        except Refused as refusal:
            yield Fault(group_id, str(refusal))
