"""A whole cluster, from a size and a seed."""

from collections import Counter
from collections.abc import Iterator
from random import Random

from benchmarks.generator import claims, devices, layout, nodes, pods, workloads
from benchmarks.generator.layout import Group, Host
from benchmarks.generator.meta import field_set, manage, manifest, owner
from benchmarks.generator.workloads import Workload
from taintwise_simulator.objects.meta import Manifest
from taintwise_simulator.objects.node import HOSTNAME_LABEL

SMALLEST_SIZE, FULL_SIZE = 50, 5000
KUEUE = "kueue.x-k8s.io/v1beta2"
GANG = Workload("Job", workloads.NAMESPACES[0], "gang", 4000, 16384, seats=1)
_FULL_GANG = 1024


class Generated:
    """The layout is held in memory. The objects are made when they are asked for."""

    def __init__(self, size: int, seed: int, *, uneven: bool = False) -> None:
        random = Random(seed)
        self.size, self.seed, self.uneven = size, seed, uneven
        self.groups = layout.make_groups(size, random)
        self.hosts = layout.make_hosts(size, self.groups, random)
        self.rules = layout.make_rules(self.hosts, random)
        self.running = workloads.running_pods(self.hosts, random, uneven=uneven)
        self.pending = workloads.pending_pods(self.hosts, self.groups, random)
        self.gang_size = size * _FULL_GANG // FULL_SIZE

    def config(self) -> Manifest:
        return {"nodeGroups": [self._entry(group) for group in self.groups]}

    def objects(self) -> Iterator[Manifest]:
        """An owner's kind comes before the kinds that it owns."""
        replicas = sorted((*self.running, *self.pending), key=lambda replica: replica.workload.name)
        sizes = Counter(replica.workload for replica in replicas)
        yield from (manifest("v1", "Namespace", {"name": name}) for name in workloads.NAMESPACES)
        yield from map(claims.device_class, ("gpu", "mig"))
        yield from self._rules()
        yield from map(nodes.node, self.hosts)
        yield from (slice_ for host in self.hosts for slice_ in devices.slices(host))
        yield from self._gang()
        yield from (claims.claim_template(workload) for workload in (*sizes, GANG) if workload.seats)
        yield from (_controller("Deployment", w, n) for w, n in sizes.items() if w.kind == "ReplicaSet")
        yield from (_controller(w.kind, w, n) for w, n in sizes.items() if w.kind != "Node")
        yield from map(pods.pod, replicas)
        yield from (claims.claim(replica) for replica in replicas if replica.workload.seats)

    def _entry(self, group: Group) -> Manifest:
        model = Host(f"ip-10-0-0-1.{group.id}", group, 0)
        node = nodes.node(model)
        return {
            "id": group.id,
            "minSize": 0,
            "maxSize": self.size * 2,
            "hourlyPrice": group.price,
            "node": {
                "metadata": {"name": model.name, "labels": nodes.labels(model)},
                "spec": {"taints": node["spec"]["taints"]},
                "status": {part: node["status"][part] for part in ("capacity", "allocatable")},
            },
            "resourceSlices": [{"spec": slice_["spec"]} for slice_ in devices.slices(model)],
        }

    def _rules(self) -> Iterator[Manifest]:
        for rule in self.rules:
            device = {} if rule.gpu is None else {"device": f"gpu-{rule.gpu}"}
            yield claims.rule(rule.name, pool=rule.host.name, **device)
        # These name no pool, so every device is tried against them. Each reaches one that nobody asks for.
        for number in range(layout.WIDE_RULES):
            yield claims.rule(f"withdrawn-{number}", device=f"gpu-{number}-mig-7g80gb-0")

    def _gang(self) -> Iterator[Manifest]:
        levels = [{"nodeLabel": label} for label in (nodes.BLOCK_LABEL, nodes.RACK_LABEL, HOSTNAME_LABEL)]
        yield manifest(KUEUE, "Topology", {"name": "fabric"}, spec={"levels": levels})
        flavor = {"topologyName": "fabric", "nodeLabels": {nodes.MIG_LABEL: "false"}}
        yield manifest(KUEUE, "ResourceFlavor", {"name": "whole-gpus"}, spec=flavor)
        job = _controller("Job", GANG, self.gang_size)
        template, asked = (
            job["spec"]["template"],
            {"kueue.x-k8s.io/podset-required-topology": nodes.BLOCK_LABEL},
        )
        job["spec"]["template"] = template | {"metadata": template["metadata"] | {"annotations": asked}}
        job["spec"]["suspend"] = True
        yield job


def _controller(kind: str, workload: Workload, replicas: int) -> Manifest:
    template = pods.template(workload)
    metadata: Manifest = {"name": workload.name, "namespace": workload.namespace, **template["metadata"]}
    spec: Manifest = {"selector": {"matchLabels": {"app": workload.name}}, "template": template}
    if kind == "Job":
        spec |= {"parallelism": replicas, "completions": replicas, "manualSelector": True}
    elif kind != "DaemonSet":
        spec["replicas"] = replicas
    if kind == "ReplicaSet":
        metadata["ownerReferences"] = [owner("apps/v1", "Deployment", workload.name)]
    obj = manifest(pods.OWNER_VERSIONS[workload.kind], kind, metadata, spec=spec, status={})
    return manage(obj, controller=field_set({"metadata": metadata, "spec": spec}))
