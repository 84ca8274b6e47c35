"""Examines a running server from the inside, or a cluster from the outside."""

import dataclasses
from collections.abc import Iterator
from contextlib import AsyncExitStack
from functools import partial

from msgspec.structs import replace

from taintwise_server.api.questions.catalog import Diagnose, Gather
from taintwise_server.api.questions.what_if import WhatIf, lay_over
from taintwise_server.app.runtime import Runtime
from taintwise_server.backends.backend import InstanceState
from taintwise_server.backends.factory import make_backend
from taintwise_server.cache.embedded import EmbeddedCluster
from taintwise_server.cache.origin import ClusterOrigin
from taintwise_server.cache.source import ClusterSource
from taintwise_server.common.errors import ClusterError, InputError, Refused
from taintwise_server.config.autoscaler_flags import wanted_flags
from taintwise_server.config.backends import SimulatedConfig
from taintwise_server.config.loader import ConfigSource
from taintwise_server.config.schema import Config
from taintwise_simulator.reports.doctor.deployment import Autoscaler, find_autoscalers
from taintwise_simulator.reports.doctor.report import Diagnosis, Facts, Fault, KnownMachine


async def examine_cluster(
    config_source: ConfigSource, deployment: str, origin: ClusterOrigin, what_if: WhatIf
) -> Diagnosis:
    """Goes on where a server could not start: without a kind that is forbidden, or without the back end."""
    config, has_config = config_source.load(), config_source.path is not None
    async with AsyncExitStack() as stack:
        source = await dataclasses.replace(origin, lenient=True).connect(watch=False)
        stack.push_async_callback(source.close)
        await source.start()
        targets = find_autoscalers(
            source.store.snapshot().with_objects(each.obj for each in what_if.objects), deployment
        )
        if targets and not config.state_namespace:
            config = replace(config, state_namespace=targets[0].deployment.namespace)
        runtime, faults = await _open(config, source, stack)
        runtime.log_input_warnings()
        cluster, facts = runtime.registry.cluster(), await gather_facts(runtime, config, targets)
    facts = dataclasses.replace(
        facts,
        has_config=has_config,
        machines=facts.machines if has_config and not faults else None,
        group_faults=(*faults, *facts.group_faults),
    )
    return Diagnose(deployment).answer_from(facts, lay_over(cluster, what_if.objects))


async def _open(config: Config, source: ClusterSource, stack: AsyncExitStack) -> tuple[Runtime, list[Fault]]:
    async def start(config: Config, *, read_only: bool) -> Runtime:
        runtime = Runtime(config, source, make_backend(config, source, read_only=read_only, once=True))
        stack.push_async_callback(runtime.close)
        await runtime.start(serving=False)
        return runtime

    try:
        return await start(config, read_only=not isinstance(source, EmbeddedCluster)), []
    except (ClusterError, InputError) as error:
        fault = Fault("backend", f"the back end cannot be read: {error}")
    return await start(replace(config, backend=SimulatedConfig(), node_groups=()), read_only=True), [fault]


def gatherer(runtime: Runtime) -> Gather:
    return Gather(partial(gather_facts, runtime), runtime.decisions)


async def gather_facts(
    runtime: Runtime, config: Config | None = None, targets: list[Autoscaler] | None = None
) -> Facts:
    """`config` is for a runtime that could not start with it. With `targets`, their rights count."""
    config, is_embedded = config or runtime.config, isinstance(runtime.source, EmbeddedCluster)
    facts = Facts(
        wanted_flags,
        machines=None if is_embedded and config.backend.needs_live_cluster else list(_machines(runtime)),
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
    from taintwise_server.api.live_facts import with_live_facts

    return await with_live_facts(facts, runtime.source, config, runtime.state_namespace, targets)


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
