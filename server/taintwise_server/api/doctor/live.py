"""The facts that only a real API server can give."""

import asyncio
import dataclasses
from collections.abc import Mapping

from taintwise_server.api.doctor.rights import needed_rights, review_account, review_own
from taintwise_server.app.runtime import Runtime
from taintwise_server.cache.live import ESSENTIAL, LiveCluster
from taintwise_server.common.errors import ClusterError
from taintwise_server.config.schema import Config
from taintwise_server.kube.client import ApiClient
from taintwise_simulator.objects.kinds import KINDS
from taintwise_simulator.reports.doctor.deployment import Autoscaler
from taintwise_simulator.reports.doctor.report import Access, Facts, Fault

_PATIENCE_SECONDS = 20


async def with_live_facts(
    facts: Facts, runtime: Runtime, config: Config, targets: list[Autoscaler] | None
) -> Facts:
    source = runtime.source
    assert isinstance(source, LiveCluster)
    faults = source.faults()
    unread = {
        f.kind: Fault(f.kind, f.message, f.kind in ESSENTIAL)
        for f in faults
        if "cannot decode" not in f.message
    }
    undecodable = [Fault(f.kind, f.message) for f in faults if "cannot decode" in f.message]
    served = None
    try:
        async with asyncio.timeout(_PATIENCE_SECONDS):
            served = await _served(source.api)
            if targets is None:
                rights = list(needed_rights(config, served, runtime.state_namespace))
                access = await review_own(source.api, rights, "the server")
            else:
                access = await _review_target(source.api, config, served, targets)
    except (ClusterError, TimeoutError) as error:
        access = Access(doubt=f"the API server did not review any rights: {str(error) or 'it timed out'}")
    return dataclasses.replace(facts, access=access, served=served, unread=unread, undecodable=undecodable)


async def _served(api: ApiClient) -> dict[str, str]:
    found = await asyncio.gather(*(api.find(kind.group, kind.name, kind.versions) for kind in KINDS))
    return {
        kind.name: resource.api_version if resource else ""
        for kind, resource in zip(KINDS, found, strict=True)
    }


async def _review_target(
    api: ApiClient, config: Config, served: Mapping[str, str], targets: list[Autoscaler]
) -> Access:
    """As a sidecar, taintwise has the autoscaler's service account."""
    hosts = [target.deployment for target in targets if target.sidecar is not None]
    if len(hosts) != 1:
        doubt = (
            f"{len(hosts)} Deployments run taintwise beside an autoscaler, so whose rights count is unknown"
        )
        return Access("the server", doubt=doubt)
    namespace, account = hosts[0].namespace, hosts[0].spec.template.spec.service_account_name or "default"
    rights = list(needed_rights(config, served, config.state_namespace or namespace))
    return await review_account(api, rights, namespace, account)
