"""What-if objects: a node with three devices, of which a pod holds the first and a rule taints the last."""

from taintwise.harness.provider.client import MADE_UP
from taintwise_simulator.objects.kinds import KIND_NAMED
from taintwise_simulator.objects.meta import Manifest

# The name of the node, of its pool, and of most other things.
NAME = MADE_UP
DRIVER = "harness.taintwise.dev"
_LABEL = "taintwise.dev/harness"
_LABELS = {_LABEL: "true"}


def manifest(kind: str, name: str = NAME, metadata: Manifest | None = None, **fields: object) -> Manifest:
    known = KIND_NAMED[kind]
    metadata = {"name": name, **({"namespace": NAME} if known.namespaced else {}), **(metadata or {})}
    return {"apiVersion": known.api_version(), "kind": kind, "metadata": metadata, **fields}


def rule(name: str, device: str, effect: str) -> Manifest:
    selector = {"driver": DRIVER, "pool": NAME, "device": device}
    taint = {"key": _LABEL, "effect": effect}
    return manifest("DeviceTaintRule", name, spec={"deviceSelector": selector, "taint": taint})


def rack(scheduler_name: str) -> list[Manifest]:
    def pod_spec(**claim: str) -> Manifest:
        return {
            "schedulerName": scheduler_name,
            "priority": 0,
            "nodeSelector": _LABELS,
            "tolerations": [{"key": _LABEL, "operator": "Exists"}],
            "containers": [{"name": "main"}],
            "resourceClaims": [{"name": "devices", **claim}],
        }

    annotated = {"annotations": {"kueue.x-k8s.io/podset-required-topology": _LABEL}}
    gang = {"metadata": annotated, "spec": pod_spec(resourceClaimTemplateName="one")}
    return [
        *_machine(),
        *_claims(),
        manifest(
            "Pod", "running", {"uid": NAME}, spec=pod_spec(resourceClaimName="held") | {"nodeName": NAME}
        ),
        manifest("Pod", "small", spec=pod_spec(resourceClaimTemplateName="one")),
        manifest("Pod", "large", spec=pod_spec(resourceClaimTemplateName="three")),
        manifest("Job", spec={"suspend": True, "template": gang}),
        manifest("Topology", spec={"levels": [{"nodeLabel": _LABEL}]}),
        manifest("ResourceFlavor", spec={"nodeLabels": _LABELS, "topologyName": NAME}),
    ]


def _machine() -> list[Manifest]:
    status = {
        "capacity": {"cpu": "64", "memory": "256Gi", "pods": "110"},
        "conditions": [{"type": "Ready", "status": "True"}],
    }
    # The taint keeps the cluster's own pending pods off it.
    spec = {"taints": [{"key": _LABEL, "effect": "NoSchedule"}]}
    devices = {"driver": DRIVER, "nodeName": NAME, "devices": [{"name": name} for name in "abc"]}
    return [
        manifest(
            "Node", metadata={"labels": {**_LABELS, "kubernetes.io/hostname": NAME}}, spec=spec, status=status
        ),
        manifest("ResourceSlice", spec={**devices, "pool": {"name": NAME, "resourceSliceCount": 1}}),
        manifest(
            "DeviceClass", spec={"selectors": [{"cel": {"expression": f"device.driver == '{DRIVER}'"}}]}
        ),
        rule(NAME, "c", "NoSchedule"),
    ]


def _claims() -> list[Manifest]:
    def asking(count: int) -> Manifest:
        return {
            "devices": {"requests": [{"name": "r", "exactly": {"deviceClassName": NAME, "count": count}}]}
        }

    status = {
        "allocation": {
            "devices": {"results": [{"request": "r", "driver": DRIVER, "pool": NAME, "device": "a"}]}
        },
        "reservedFor": [{"resource": "pods", "name": "running", "uid": NAME}],
    }
    return [
        manifest("ResourceClaim", "held", spec=asking(1), status=status),
        manifest("ResourceClaimTemplate", "one", spec={"spec": asking(1)}),
        manifest("ResourceClaimTemplate", "three", spec={"spec": asking(3)}),
    ]
