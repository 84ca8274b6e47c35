"""What `doctor` learns from a real API server: the kinds that it serves, and the rights that it grants."""

import asyncio
import dataclasses
from collections.abc import Iterator, Mapping, Sequence

from taintwise_server.backends.backend import rights_to
from taintwise_server.backends.factory import backend_class
from taintwise_server.cache.live import ESSENTIAL, LiveCluster
from taintwise_server.cache.source import ClusterSource
from taintwise_server.common.errors import ClusterError
from taintwise_server.config.schema import Config
from taintwise_server.kube.client import ApiClient
from taintwise_simulator.objects import storage
from taintwise_simulator.objects.kinds import KINDS
from taintwise_simulator.objects.meta import Manifest
from taintwise_simulator.reports.doctor.deployment import Autoscaler
from taintwise_simulator.reports.doctor.report import Access, Facts, Fault, Right

_TIMEOUT_SECONDS = 20
_REVIEWS = "/apis/authorization.k8s.io/v1"
_REVIEWS_AT_ONCE = 10


async def with_live_facts(
    facts: Facts,
    source: ClusterSource,
    config: Config,
    state_namespace: str,
    targets: list[Autoscaler] | None,
) -> Facts:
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
        async with asyncio.timeout(_TIMEOUT_SECONDS):
            served = await _served(source.api)
            if targets is None:
                rights = list(needed_rights(config, served, state_namespace))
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
            f"{len(hosts)} Deployments run taintwise beside an autoscaler; checking rights needs exactly 1"
        )
        return Access("the server", doubt=doubt)
    namespace, account = hosts[0].namespace, hosts[0].spec.template.spec.service_account_name or "default"
    rights = list(needed_rights(config, served, config.state_namespace or namespace))
    return await review_account(api, rights, namespace, account)


def needed_rights(config: Config, served: Mapping[str, str], state_namespace: str) -> Iterator[Right]:
    for kind in (kind for kind in KINDS if served[kind.name]):
        is_essential = kind.name in ESSENTIAL
        loss = "taintwise does not start" if is_essential else f"answers ignore every {kind.name}"
        if kind.model.__module__ == storage.__name__:
            loss = f"the fit of a pod whose volumes depend on a {kind.name} is UNKNOWN"
        yield from rights_to("list watch", kind.group, kind.plural, loss, essential=is_essential)
    yield from rights_to(
        "list watch create update", "", "configmaps", "a restart loses learned templates", state_namespace
    )
    for namespace in dict.fromkeys(("default", state_namespace)):
        yield from rights_to("create", "", "events", "warnings reach only the log", namespace)
    if config.drain.protect_nodes:
        yield from rights_to("patch", "", "nodes", "drain rules protect no node", essential=True)
    if config.provisioning.enabled:
        yield from _provisioning_rights(state_namespace)
    if config.repairs_any:
        yield from rights_to("patch", "", "nodes", "repair can cordon no node", essential=True)
        yield from rights_to("create", "", "pods/eviction", "repair can move no pod", essential=True)
    yield from backend_class(config.backend).needed_rights(config)


def _provisioning_rights(state_namespace: str) -> Iterator[Right]:
    for verbs, group, resource, namespace in (
        ("list watch", "autoscaling.x-k8s.io", "provisioningrequests", ""),
        ("patch", "autoscaling.x-k8s.io", "provisioningrequests/status", ""),
        ("list watch", "", "podtemplates", ""),
        ("patch", "", "nodes", ""),
        ("list create update", "", "configmaps", state_namespace),
    ):
        yield from rights_to(verbs, group, resource, "no ProvisioningRequest is answered", namespace, True)


async def review_own(api: ApiClient, rights: Sequence[Right], who: str) -> Access:
    return Access(who, await _denied(api, "SelfSubjectAccessReview", {}, rights))


async def review_account(api: ApiClient, rights: Sequence[Right], namespace: str, name: str) -> Access:
    who, user = f"ServiceAccount {namespace}/{name}", f"system:serviceaccount:{namespace}:{name}"
    groups = ["system:authenticated", "system:serviceaccounts", f"system:serviceaccounts:{namespace}"]
    try:
        return Access(
            who, await _denied(api, "SubjectAccessReview", {"user": user, "groups": groups}, rights)
        )
    except ClusterError as error:
        if error.status != 403:
            raise
    if await _own_name(api) == user:
        return await review_own(api, rights, who)
    return Access(who, doubt=f"you may not create subjectaccessreviews, so the rights of {who} are unknown")


async def _own_name(api: ApiClient) -> str:
    body = {"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}
    review = await api.request("POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", body)
    return str(review["status"]["userInfo"].get("username", ""))


async def _denied(api: ApiClient, kind: str, subject: Manifest, rights: Sequence[Right]) -> list[Right]:
    async def is_allowed(right: Right) -> bool:
        resource, _, subresource = right.resource.partition("/")
        attributes = {"verb": right.verb, "group": right.group, "namespace": right.namespace}
        attributes |= {"resource": resource, "subresource": subresource}
        body = {
            "apiVersion": "authorization.k8s.io/v1",
            "kind": kind,
            "spec": {**subject, "resourceAttributes": attributes},
        }
        return bool((await api.request("POST", f"{_REVIEWS}/{kind.lower()}s", body))["status"]["allowed"])

    allowed: list[bool] = []
    for start in range(0, len(rights), _REVIEWS_AT_ONCE):
        allowed += await asyncio.gather(*map(is_allowed, rights[start : start + _REVIEWS_AT_ONCE]))
    return [right for right, is_granted in zip(rights, allowed, strict=True) if not is_granted]
