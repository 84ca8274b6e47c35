"""Checks of taintwise.v1.Engine. They bring a made-up node, so their answers are known on any cluster."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from grpc import StatusCode

from taintwise.harness.checks import Check, CheckSkipped, expect, expect_equal
from taintwise.harness.grpcurl import Grpcurl, Service
from taintwise.harness.provider import MADE_UP
from taintwise_protos.taintwise.v1 import engine_pb2 as pb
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


def _what_if_objects(scheduler_name: str) -> list[Manifest]:
    """A node with three devices, of which a pod holds the first and a rule taints the last."""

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


SERVICE = pb.DESCRIPTOR.services_by_name["Engine"]
_REFUSALS: tuple[tuple[str, str, StatusCode, dict[str, Any]], ...] = (
    ("GetTemplate", "an unknown group", StatusCode.NOT_FOUND, {"node_group": NAME}),
    ("CheckDrain", "an unknown node", StatusCode.NOT_FOUND, {"nodes": [NAME]}),
    ("ExplainNode", "an unknown node", StatusCode.NOT_FOUND, {"name": NAME}),
    ("ListRepairs", "an unknown group", StatusCode.NOT_FOUND, {"node_group": NAME}),
    ("ListDecisions", "an unknown group", StatusCode.NOT_FOUND, {"node_group": NAME}),
    ("ExplainPod", "an unknown pod", StatusCode.NOT_FOUND, {"name": NAME}),
    ("DraftRules", "a request that names no node", StatusCode.INVALID_ARGUMENT, {"key": _LABEL}),
    ("PreviewRules", "a request without rules", StatusCode.INVALID_ARGUMENT, {}),
    (
        "Plan",
        "a Pod without a name",
        StatusCode.INVALID_ARGUMENT,
        {"what_if": {"objects": [manifest("Pod", "")]}},
    ),
)


def checks(grpcurl: Grpcurl, scheduler_name: str) -> Iterator[Check]:
    service = Service(grpcurl, SERVICE)
    engine = _Engine(service, scheduler_name)
    yield Check("ListNodeGroups has distinct ids and ordered bounds", engine.groups)
    yield Check("GetTemplate has a Node, and the devices that the list of groups counts", engine.template)
    yield Check("ListDevices tells free, used and tainted apart", engine.devices)
    yield Check("ListDevices forgets the objects of an earlier request", engine.forgets)
    yield Check("Plan places a small pod, and not a large one", engine.plan)
    yield Check("CheckDrain keeps a node whose pod has nowhere to go", engine.drain)
    yield Check("PlaceGang puts a Job on the only free device", engine.gang)
    yield Check("PreviewRules names the pod that a rule would evict", engine.preview)
    yield Check("ExplainPod names the rule behind a refusal, with a remedy", engine.explain)
    yield Check("ExplainNode counts the pod of a node that is in no group", engine.explain_node)
    yield Check("ListDecisions gives the oldest first", engine.decisions)
    yield Check("ListRepairs names only groups that exist, and no node outside them", engine.repairs)
    yield Check("DraftConfig accounts for a new node", engine.draft)
    yield Check("Diagnose runs every check, and finds a rule with an empty selector", engine.diagnose)
    yield Check("DraftRules taints the pool of a node, and nothing else", engine.rules)
    for method, what, status, request in _REFUSALS:
        yield Check(f"{method} refuses {what}", partial(service.expect_refusal, status, method, **request))


class _Engine:
    def __init__(self, service: Service, scheduler_name: str) -> None:
        self._service, self._objects = service, _what_if_objects(scheduler_name)

    def _what_if(self, method: str, **request: Any) -> Any:
        return self._service.call(method, what_if={"objects": self._objects}, **request)

    def groups(self) -> None:
        groups = self._service.call("ListNodeGroups").node_groups
        expect_equal(
            "the list of ids", [group.id for group in groups], sorted({group.id for group in groups})
        )
        for group in groups:
            expect(
                0 <= group.min_size <= group.max_size,
                f"{group.id} has bounds {group.min_size} to {group.max_size}",
            )

    def template(self) -> None:
        groups = [group for group in self._service.call("ListNodeGroups").node_groups if group.has_template]
        if not groups:
            raise CheckSkipped("no group has a template")
        group = max(groups, key=lambda group: group.template_devices)
        reply = self._service.call("GetTemplate", node_group=group.id)
        expect_equal("the kind", dict(reply.node).get("kind"), "Node")
        devices = sum(len(dict(slice_["spec"]).get("devices", ())) for slice_ in reply.resource_slices)
        expect_equal("the number of devices", devices, group.template_devices)

    def devices(self) -> None:
        devices = [
            device for node in self._what_if("ListDevices", driver=DRIVER).nodes for device in node.devices
        ]
        states = [pb.DeviceState.Name(device.state).removeprefix("DEVICE_STATE_") for device in devices]
        expect_equal("the list of states", states, ["IN_USE", "FREE", "TAINTED"])
        expect_equal("the taint's source", [taint.rule for taint in devices[-1].taints], [NAME])

    def forgets(self) -> None:
        self._what_if("ListDevices", driver=DRIVER)
        expect_equal("the number of nodes", len(self._service.call("ListDevices", driver=DRIVER).nodes), 0)

    def plan(self) -> None:
        pods = {pod.pod: pod for pod in self._what_if("Plan").pods}
        small, large = (pods.get(f"{NAME}/{name}", pb.PodPlan()) for name in ("small", "large"))
        expect_equal("the small pod's node", small.node, NAME)
        # A group without a template leaves it open.
        refused = large.verdict in (pb.VERDICT_CANNOT_FIT, pb.VERDICT_UNKNOWN)
        expect(refused, f"the large pod has {pb.Verdict.Name(large.verdict)}")

    def drain(self) -> None:
        nodes = self._what_if("CheckDrain", nodes=[NAME]).nodes
        found = [(node.removable, [pod.pod for pod in node.pods]) for node in nodes]
        expect_equal("the verdict, with the pods,", found, [(False, [f"{NAME}/running"])])

    def gang(self) -> None:
        reply = self._what_if("PlaceGang", kind="Job", name=NAME, namespace=NAME, flavor=NAME)
        domains = [(list(domain.values), domain.count) for domain in reply.domains]
        expect_equal("the placement", (reply.fits, domains), (True, [(["true"], 1)]))

    def preview(self) -> None:
        reply = self._what_if("PreviewRules", rules=[rule(f"{NAME}-evict", "a", "NoExecute")])
        expect_equal(
            "the list of evictions", [eviction.pod for eviction in reply.evictions], [f"{NAME}/running"]
        )

    def explain(self) -> None:
        reply = self._what_if("ExplainPod", name="large", namespace=NAME)
        obstacles = [obstacle for group in reply.groups for obstacle in group.on_nodes]
        expect(any(o.reason.rule == NAME and o.remedy for o in obstacles), "no obstacle names the rule")

    def draft(self) -> None:
        reply = self._what_if("DraftConfig")
        expect("nodeGroups" in reply.config, "the draft has no nodeGroups")
        remarks = [*reply.warnings, *(note.text for note in reply.notes)]
        expect(any(NAME in remark or " more" in remark for remark in remarks), "no note or warning names it")

    def diagnose(self) -> None:
        wide = manifest(
            "DeviceTaintRule", spec={"deviceSelector": {}, "taint": {"key": NAME, "effect": "NoSchedule"}}
        )
        reply = self._service.call("Diagnose", what_if={"objects": [wide]})
        expect_equal("the list of checks", [result.check for result in reply.checks], pb.Check.values()[1:])
        found = [f.severity for f in reply.findings if f.subject == NAME and f.fix]
        expect_equal("the rule's severity", found, [pb.SEVERITY_ERROR])

    def rules(self) -> None:
        rules = list(self._what_if("DraftRules", selector=f"{_LABEL}=true", key=_LABEL).rules)
        selectors = [dict(each["spec"]["deviceSelector"]) for each in rules]
        expect_equal("the list of selectors", selectors, [{"driver": DRIVER, "pool": NAME}])

    def explain_node(self) -> None:
        reply = self._what_if("ExplainNode", name=NAME)
        expect_equal("the group and the number of pods", (reply.node_group, reply.workload_pods), ("", 1))

    def repairs(self) -> None:
        groups = {group.id for group in self._service.call("ListNodeGroups").node_groups}
        listed = self._what_if("ListRepairs").repairs
        strays = [each.node for each in listed if each.node == NAME or each.node_group not in groups]
        expect_equal("the list of nodes outside the groups", strays, [])

    def decisions(self) -> None:
        times = [each.time.ToNanoseconds() for each in self._service.call("ListDecisions").decisions]
        expect_equal("the list of times", times, sorted(times))
