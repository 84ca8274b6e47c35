"""The rights that a server needs, and whether the API server grants them."""

import asyncio
from collections.abc import Iterator, Mapping, Sequence

from taintwise_server.cache.live import ESSENTIAL
from taintwise_server.common.errors import ClusterError
from taintwise_server.config.schema import Config
from taintwise_server.kube.client import ApiClient
from taintwise_simulator.objects.kinds import KINDS
from taintwise_simulator.objects.meta import Manifest
from taintwise_simulator.reports.doctor.csi import NEEDS_CSI_NODES
from taintwise_simulator.reports.doctor.report import Access, Right

_REVIEWS = "/apis/authorization.k8s.io/v1"
_REVIEWS_AT_ONCE = 10


def needed_rights(config: Config, served: Mapping[str, str], state_namespace: str) -> Iterator[Right]:
    for kind in (kind for kind in KINDS if served[kind.name]):
        is_essential = kind.name in ESSENTIAL
        loss = "taintwise does not start" if is_essential else f"answers ignore every {kind.name}"
        yield from _rights("list watch", kind.group, kind.plural, loss, essential=is_essential)
    yield from _rights(
        "list watch create update", "", "configmaps", "a restart loses learned templates", state_namespace
    )
    for namespace in dict.fromkeys(("default", state_namespace)):
        yield from _rights("create", "", "events", "warnings reach only the log", namespace)
    if config.drain.protect_nodes:
        yield from _rights("patch", "", "nodes", "drain rules protect no node", essential=True)
    yield from _backend_rights(config)


def _backend_rights(config: Config) -> Iterator[Right]:
    backend, loss = config.backend, "the back end cannot resize its groups"
    if backend.kind == "simulated":
        for group, resource in (("", "nodes"), ("resource.k8s.io", "resourceslices")):
            yield from _rights("create patch delete", group, resource, loss, essential=True)
        yield from _rights(
            "create delete",
            "storage.k8s.io",
            "csinodes",
            "simulated nodes lack the CSINodes that autoscaler 1.37 needs",
            essential=config.autoscaler_release >= NEEDS_CSI_NODES,
        )
        if any(group.simulated.plugin_time.span for group in config.node_groups):
            loss = "simulated nodes never get their extended resources"
            yield from _rights("patch", "", "nodes/status", loss, essential=True)
    # A management cluster has credentials of its own, and shows its refusals as the back end's faults.
    elif backend.kind == "cluster-api" and not backend.kubeconfig:
        namespaces = {term.namespace for term in backend.discovery}
        for namespace in sorted(namespaces) if namespaces and "" not in namespaces else [""]:
            for resource in ("machinedeployments", "machinesets"):
                yield from _rights("get list watch", backend.api_group, resource, loss, namespace, True)
                yield from _rights("patch", backend.api_group, f"{resource}/scale", loss, namespace, True)
            yield from _rights("get list watch patch", backend.api_group, "machines", loss, namespace, True)


def _rights(
    verbs: str, group: str, resource: str, loss: str, namespace: str = "", essential: bool = False
) -> list[Right]:
    return [Right(verb, group, resource, namespace, loss, essential) for verb in verbs.split()]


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
