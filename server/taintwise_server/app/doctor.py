"""Examines a running server from the inside, or a cluster from the outside."""

import dataclasses
from collections.abc import Iterator
from contextlib import AsyncExitStack
from functools import partial

from msgspec.structs import fields, replace

from taintwise_server.api.questions.catalog import Diagnose, Gather
from taintwise_server.api.questions.what_if import WhatIf, lay_over
from taintwise_server.app.inspection import find_installed, start_reading
from taintwise_server.app.runtime import Runtime
from taintwise_server.backends.backend import InstanceState
from taintwise_server.cache.embedded import EmbeddedCluster
from taintwise_server.cache.origin import ClusterOrigin
from taintwise_server.common.errors import ClusterError, InputError, Refused
from taintwise_server.config.autoscaler_flags import wanted_flags
from taintwise_server.config.backends import NoBackendConfig
from taintwise_server.config.installed import Installed
from taintwise_server.config.loader import ConfigSource
from taintwise_server.config.schema import Config
from taintwise_simulator.reports.doctor.deployment import Autoscaler, find_autoscalers
from taintwise_simulator.reports.doctor.report import (
    Check,
    Diagnosis,
    Facts,
    Fault,
    Finding,
    KnownMachine,
    Severity,
)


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
        installed = await find_installed(source, targets, config_source, what_if) or Installed()
        findings = list(_check_installed(installed, config if has_config else None))
        theirs = None if has_config else installed.config
        config, has_config = theirs or config, has_config or theirs is not None
        try:
            runtime, was_read = await start_reading(config, source, stack), True
        except (ClusterError, InputError) as error:
            findings.append(
                _unread_backend(error, from_afar=theirs is not None and not config.backend.needs_live_cluster)
            )
            bare = replace(config, backend=NoBackendConfig(), node_groups=())
            runtime, was_read = await start_reading(bare, source, stack), False
        runtime.log_input_warnings()
        cluster, facts = runtime.registry.cluster(), await gather_facts(runtime, config, targets)
    facts = dataclasses.replace(
        facts,
        has_config=has_config,
        machines=facts.machines if has_config and was_read else None,
        set_up_findings=[*findings, *facts.set_up_findings],
    )
    return Diagnose(deployment).answer_from(facts, lay_over(cluster, what_if.objects))


def _check_installed(installed: Installed, given: Config | None) -> Iterator[Finding]:
    if installed.is_invalid:
        message = f"a server refuses the installed configuration: {installed.problem}"
        yield _finding(Severity.ERROR, message, "correct it in the chart's values, and upgrade the release")
    elif installed.problem and given is None:
        yield _finding(Severity.UNCHECKED, installed.problem, "add --config FILE, or use --server")
    elif installed.config and given:
        theirs = installed.config
        if keys := [
            f.encode_name for f in fields(Config) if getattr(given, f.name) != getattr(theirs, f.name)
        ]:
            message = f"--config was checked, but {installed.place} differs from it in {', '.join(keys)}"
            yield _finding(Severity.WARNING, message, "leave out --config to check what is installed")


def _finding(severity: Severity, message: str, fix: str) -> Finding:
    return Finding(Check.NODE_GROUPS, severity, "configuration", message, fix)


def _unread_backend(error: Exception, from_afar: bool) -> Finding:
    """An installed configuration may name addresses and files that only its pod can reach."""
    fix = (
        "use --server" if from_afar else "fix what the message names, in the back end or in the configuration"
    )
    severity = Severity.UNCHECKED if from_afar else Severity.ERROR
    return Finding(Check.NODE_GROUPS, severity, "backend", f"the back end cannot be read: {error}", fix)


def gatherer(runtime: Runtime) -> Gather:
    return Gather(partial(gather_facts, runtime), runtime.decisions, runtime.repair.facts)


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
        set_up_findings=await runtime.backend.examine(),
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
