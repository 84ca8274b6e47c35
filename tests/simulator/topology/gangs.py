"""Builders for the placement tests."""

from taintwise_simulator.topology.place import place
from tests.support.engine import cluster_of
from tests.support.manifests import ROOM, claim_template, device_class, manifest, node, pod_spec

BLOCK, RACK, HOST = "example.com/block", "example.com/rack", "kubernetes.io/hostname"
IN_A_RACK = {"required-topology": RACK}


def kueue(kind, name, metadata=None, **fields):
    return manifest(kind, name, metadata, apiVersion="kueue.x-k8s.io/v1beta2", **fields)


def topology(*levels, name="dc"):
    return kueue("Topology", name, spec={"levels": [{"nodeLabel": level} for level in levels]})


def flavor(name="gpu", **spec):
    return kueue("ResourceFlavor", name, spec={"topologyName": "dc", "nodeLabels": {"pool": "gpu"}, **spec})


def labels(rack, block="b1"):
    return {"pool": "gpu", BLOCK: block, RACK: rack}


def host(name, rack="r1", cpu=4, block="b1", **fields):
    return node(name, **{"labels": labels(rack, block), "room": ROOM | {"cpu": str(cpu)}, **fields})


def template(asks=IN_A_RACK, cpu="1", meta=None, **spec):
    """`asks` are Kueue's annotations without their prefix."""
    annotations = {f"kueue.x-k8s.io/podset-{key}": value for key, value in asks.items()}
    return {"metadata": {"annotations": annotations, **(meta or {})}, "spec": pod_spec(cpu=cpu, **spec)}


def job(count, asks=IN_A_RACK, namespace="default", **spec):
    body = {"parallelism": count, "template": template(asks, **spec)}
    return manifest("Job", "train", {"namespace": namespace}, spec=body)


def pod_set(name, count, asks=IN_A_RACK, **spec):
    return {"name": name, "count": count, "template": template(asks, **spec)}


def workload(*pod_sets, name="train", **fields):
    return kueue("Workload", name, {"namespace": "default"}, spec={"podSets": list(pod_sets)}, **fields)


def placed(gang, *objects, levels=(BLOCK, RACK, HOST), in_flavor=None, groups=()):
    """The objects may take the place of the Topology `dc` and the ResourceFlavor `gpu`."""
    base = (topology(*levels), flavor(), device_class(), claim_template())
    return place(cluster_of(*base, gang, *objects, groups=groups), gang["kind"], "train", flavor=in_flavor)


def counts(answer):
    """Of a placement, a PodSet, or Kueue's answer."""
    return {"/".join(domain.values): domain.count for domain in answer.domains}
