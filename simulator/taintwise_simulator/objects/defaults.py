"""What an API server fills in when it stores an object, as far as a decision can tell.

A constant default for an absent field is in the models. Here are the ones that depend on other fields,
and those that replace an empty value.
"""

from collections.abc import Iterable
from typing import Any

from taintwise_simulator.objects.kinds import UNWATCHED_KINDS, Kind
from taintwise_simulator.objects.kubeflow import Runtime
from taintwise_simulator.objects.meta import Manifest
from taintwise_simulator.objects.pod import DEFAULT_SCHEDULER, PriorityClass
from taintwise_simulator.objects.pod_specs import rewrite_pod_specs
from taintwise_simulator.objects.rewrite import rewrite

_POD_SPECS = {
    "Pod": "spec",
    **dict.fromkeys(
        ["DaemonSet", "Deployment", "ReplicaSet", "StatefulSet", "ReplicationController", "Job"],
        "spec.template.spec",
    ),
    "JobSet": "spec.replicatedJobs.*.template.spec.template.spec",
    "Workload": "spec.podSets.*.template.spec",
}
_DEVICE_REQUESTS = {
    "ResourceClaim": "spec.devices.requests.*",
    "ResourceClaimTemplate": "spec.spec.devices.requests.*",
}
_CONTAINER_LISTS = ("containers", "initContainers")
_BUILT_IN_PRIORITIES = {"system-cluster-critical": 2_000_000_000, "system-node-critical": 2_000_001_000}


def with_defaults(kind: Kind, manifest: Manifest) -> Manifest:
    """Takes the kind's current layout, without nulls. Pod templates get the defaults of their pods."""
    manifest = rewrite(manifest, "metadata", _in_a_namespace if kind.namespaced else _in_no_namespace)
    if kind.name in _POD_SPECS:
        manifest = rewrite(manifest, _POD_SPECS[kind.name], _pod_spec)
    elif kind in UNWATCHED_KINDS:
        # A TrainJob may still change its runtime's limits.
        manifest = rewrite_pod_specs(
            manifest, _all_but_requests if issubclass(kind.model, Runtime) else _pod_spec
        )
    if kind.name in _DEVICE_REQUESTS:
        for request in ("exactly", "firstAvailable.*"):
            manifest = rewrite(manifest, f"{_DEVICE_REQUESTS[kind.name]}.{request}", _device_request)
    match kind.name:
        case "Pod" if not _mapping(manifest, "spec").get("nodeName"):
            manifest = rewrite({"status": {}} | manifest, "status", _pending)
        case "Node":
            manifest = rewrite(manifest, "status", _node_status)
        case "Namespace":
            manifest = rewrite(manifest, "metadata", _labelled_with_its_name)
    return manifest


class Priorities:
    """Gives pods and pod templates the priority of their class, as admission does."""

    def __init__(self, classes: Iterable[PriorityClass]) -> None:
        self._values = dict(_BUILT_IN_PRIORITIES)
        for priority_class in sorted(classes, key=lambda priority_class: priority_class.value):
            self._values[priority_class.name] = priority_class.value
            if priority_class.global_default:
                self._values.setdefault("", priority_class.value)

    def resolve(self, kind: Kind, manifest: Manifest) -> Manifest:
        """Takes a manifest that decodes, and returns that very one if there is nothing to add."""
        if kind.name in _POD_SPECS:
            manifest = rewrite(manifest, _POD_SPECS[kind.name], self._with_priority)
        elif kind in UNWATCHED_KINDS:
            manifest = rewrite_pod_specs(manifest, self._with_priority)
        return manifest

    def _with_priority(self, spec: Manifest) -> Manifest:
        value = self._values.get(spec.get("priorityClassName", ""))
        return spec if value is None or "priority" in spec else spec | {"priority": value}


def _mapping(parent: Any, key: str) -> Manifest:
    child = parent.get(key) if isinstance(parent, dict) else None
    return child if isinstance(child, dict) else {}


def _filled(mapping: Manifest, key: str, default: object, empty: object = "") -> Manifest:
    value = mapping.get(key, empty)
    return mapping | {key: default} if default and value == empty and type(value) is type(empty) else mapping


def _in_a_namespace(metadata: Manifest) -> Manifest:
    return _filled(metadata, "namespace", "default")


def _in_no_namespace(metadata: Manifest) -> Manifest:
    return {key: value for key, value in metadata.items() if key != "namespace"}


def _labelled_with_its_name(metadata: Manifest) -> Manifest:
    name = metadata.get("name")
    label = {"kubernetes.io/metadata.name": name} if isinstance(name, str) else {}
    return rewrite({"labels": {}} | metadata, "labels", lambda labels: labels | label)


def _node_status(status: Manifest) -> Manifest:
    return _filled(status, "allocatable", _mapping(status, "capacity"), empty={})


def _pending(status: Manifest) -> Manifest:
    return _filled(status, "phase", "Pending")


def _device_request(request: Manifest) -> Manifest:
    request = _filled(request, "allocationMode", "ExactCount")
    return _filled(request, "count", 1, empty=0) if request["allocationMode"] == "ExactCount" else request


def _all_but_requests(spec: Manifest) -> Manifest:
    spec = _filled(spec, "schedulerName", DEFAULT_SCHEDULER)
    spec = _filled(spec, "restartPolicy", "Always")
    spec = _filled(spec, "serviceAccountName", spec.get("serviceAccount"))
    spec = rewrite(spec, "volumes.*", _volume)
    for containers in _CONTAINER_LISTS:
        spec = rewrite(spec, f"{containers}.*.ports.*", _host_port if spec.get("hostNetwork") else _port)
    return spec


def _pod_spec(spec: Manifest) -> Manifest:
    spec = _all_but_requests(spec)
    for containers in _CONTAINER_LISTS:
        spec = rewrite(spec, f"{containers}.*.resources", _requesting_its_limits)
    return rewrite(spec, "resources", lambda resources: _pod_resources(resources, spec))


def _volume(volume: Manifest) -> Manifest:
    return volume | {"emptyDir": {}} if volume.keys() <= {"name"} else volume


def _port(port: Manifest) -> Manifest:
    return _filled(port, "protocol", "TCP")


def _host_port(port: Manifest) -> Manifest:
    return _filled(_port(port), "hostPort", port.get("containerPort"), empty=0)


def _requesting_its_limits(resources: Manifest, apart_from: Iterable[str] = ()) -> Manifest:
    limits = {name: limit for name, limit in _mapping(resources, "limits").items() if name not in apart_from}
    requests = resources.get("requests", {})
    return resources | {"requests": limits | requests} if limits and isinstance(requests, dict) else resources


def _pod_resources(resources: Manifest, spec: Manifest) -> Manifest:
    """CPU or memory that containers request defaults to their sum, which counts anyway when it is absent."""
    lists = [spec[key] for key in _CONTAINER_LISTS if isinstance(spec.get(key), list)]
    requests = [
        _mapping(_mapping(container, "resources"), "requests") for items in lists for container in items
    ]
    summed = [name for name in ("cpu", "memory") if any(name in request for request in requests)]
    return _requesting_its_limits(resources, apart_from=summed)
