"""Builders for the drain tests."""

from taintwise_simulator.scale_down.rules import Chain
from taintwise_simulator.scale_down.status import Context
from tests.support.engine import cluster_of, decode
from tests.support.kube_api import API_VERSIONS
from tests.support.manifests import manifest, pod, workload

SAFE_TO_EVICT = "cluster-autoscaler.kubernetes.io/safe-to-evict"
WEB = workload("ReplicaSet", "web", 3)


def running(name="p", on="a", *, owner=("ReplicaSet", "web"), safe=None, meta=None, status=None, **spec):
    """`owner` is a kind, a name and perhaps an API version. `safe` is the safe-to-evict annotation."""
    metadata = {"labels": {"app": "web"}, "annotations": {}, **(meta or {})}
    if safe:
        metadata["annotations"] = {**metadata["annotations"], SAFE_TO_EVICT: safe}
    if owner:
        kind, owner_name, version = (*owner, API_VERSIONS.get(owner[0], "v1"))[:3]
        reference = {"kind": kind, "name": owner_name, "apiVersion": version, "controller": True}
        metadata["ownerReferences"] = [reference]
    return pod(name, metadata, nodeName=on, **spec) | {"status": status or {"phase": "Running"}}


def budget(allowed, selector=..., namespace="default", name="web"):
    spec = {"selector": {"matchLabels": {"app": "web"}} if selector is ... else selector}
    status = {"disruptionsAllowed": allowed}
    return manifest("PodDisruptionBudget", name, {"namespace": namespace}, spec=spec, status=status)


def custom(name, outcome, **fields):
    """A rule of the configuration that selects the pods labelled `app: web`."""
    return {"name": name, "outcome": outcome, "selector": {"matchLabels": {"app": "web"}}, **fields}


def decide(subject, *others, settings=None, **drain):
    """The deciding rule, its outcome and its reason."""
    cluster = cluster_of(*others, settings={"drain": drain, **(settings or {})})
    cluster.settings.drain.validate()
    context = Context(cluster.snapshot, cluster.settings, cluster.now)
    rule, status = Chain(cluster.settings).decide(decode(subject), context)
    return rule, status.outcome, status.reason
