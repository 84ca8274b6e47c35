"""DeviceClasses, claims and DeviceTaintRules."""

from benchmarks.generator import pods
from benchmarks.generator.devices import DRA, DRIVER, MIG_PROFILES, device_name
from benchmarks.generator.layout import Host
from benchmarks.generator.meta import field_set, manage, manifest, owner, time_at, uuid_of
from benchmarks.generator.workloads import Replica, Workload
from taintwise_simulator.objects.meta import Manifest

RULE_VERSION = "resource.k8s.io/v1alpha3"
_STATUS_FIELDS = field_set({"status": {"allocation": {"devices": {}, "nodeSelector": {}}, "reservedFor": {}}})


def device_class(type_: str) -> Manifest:
    selector = _selector(f"device.driver == '{DRIVER}' && {_attribute_is('type', type_)}")
    return manifest(DRA, "DeviceClass", {"name": f"{type_}.nvidia.com"}, spec={"selectors": [selector]})


def claim_template(workload: Workload) -> Manifest:
    metadata = {"name": workload.name, "namespace": workload.namespace}
    return manifest(DRA, "ResourceClaimTemplate", metadata, spec={"metadata": {}, "spec": _spec(workload)})


def claim(replica: Replica) -> Manifest:
    metadata = {
        "name": pods.claim_name(replica),
        "namespace": replica.workload.namespace,
        "annotations": {"resource.kubernetes.io/pod-claim-name": "gpu"},
        "ownerReferences": [owner("v1", "Pod", pods.pod_name(replica))],
    }
    spec, status = _spec(replica.workload), _allocation(replica, replica.host) if replica.host else {}
    obj = manifest(DRA, "ResourceClaim", metadata, replica.ordinal, spec=spec, status=status)
    return manage(obj, controller=field_set({"metadata": metadata, "spec": spec}), scheduler=_STATUS_FIELDS)


def rule(name: str, effect: str = "NoSchedule", **selector: str) -> Manifest:
    """Its taint's key is example.com/NAME."""
    taint = {"key": f"example.com/{name}", "effect": effect, "timeAdded": time_at(0)}
    spec = {"deviceSelector": {"driver": DRIVER, **selector}, "taint": taint}
    return manifest(RULE_VERSION, "DeviceTaintRule", {"name": name}, spec=spec)


def _spec(workload: Workload) -> Manifest:
    request = {"deviceClassName": "gpu.nvidia.com", "allocationMode": "ExactCount", "count": workload.seats}
    if workload.mig:
        profile = _selector(_attribute_is("profile", MIG_PROFILES[workload.seats][0]))
        request |= {"deviceClassName": "mig.nvidia.com", "count": 1, "selectors": [profile]}
    elif workload.product:
        request["selectors"] = [_selector(_attribute_is("productName", workload.product))]
    return {"devices": {"requests": [{"name": "gpu", "exactly": request}]}}


def _allocation(replica: Replica, host: Host) -> Manifest:
    name = pods.pod_name(replica)
    results = [
        {"request": "gpu", "driver": DRIVER, "pool": host.name, "device": device_name(host, seat)}
        for seat in replica.seats
    ]
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [host.name]}]}
    return {
        "allocation": {"devices": {"results": results}, "nodeSelector": {"nodeSelectorTerms": [term]}},
        "reservedFor": [{"resource": "pods", "name": name, "uid": uuid_of(f"Pod/{name}")}],
    }


def _attribute_is(name: str, value: str) -> str:
    return f"device.attributes['{DRIVER}'].{name} == '{value}'"


def _selector(expression: str) -> Manifest:
    return {"cel": {"expression": expression}}
