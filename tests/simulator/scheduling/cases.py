"""Short ways to ask the simulator."""

from taintwise_simulator.objects.pod import Pod
from taintwise_simulator.scheduling.simulation import Simulation
from tests.support.engine import cluster_of, decode
from tests.support.manifests import DRIVER, device_class, manifest, node, pod, resource_slice

IN_DEFAULT = {"namespace": "default"}


def simulate(*objects, **options):
    return Simulation(cluster_of(*objects, **options))


def outcome(judgement):
    """FITS, or the codes of the reasons."""
    return sorted({str(reason.code) for reason in judgement.reasons}) or "FITS"


def judged(manifest_of_pod, *objects, on="n", **options):
    return simulate(*objects, **options).judge(decode(manifest_of_pod), on)


def pod_in(simulation, name):
    return simulation.cluster.snapshot.of(Pod)[f"default/{name}"]


def request(name="gpu", *expressions, **fields):
    return {"name": name, "exactly": alternative(None, *expressions, **fields)}


def alternative(name, *expressions, **fields):
    selectors = [{"cel": {"expression": expression}} for expression in expressions]
    return {"name": name, "deviceClassName": DRIVER, "selectors": selectors, **fields}


def claim(name, *requests, constraints=(), metadata=None):
    devices = {"requests": list(requests), "constraints": list(constraints)}
    return manifest("ResourceClaim", name, IN_DEFAULT | (metadata or {}), spec={"devices": devices})


def allocated(name, *devices, on="n", users=(), **result):
    """A claim that holds these devices of a node."""
    results = [{"request": "gpu", "driver": DRIVER, "pool": on, "device": d, **result} for d in devices]
    here = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [on]}]}
    status = {
        "allocation": {"devices": {"results": results}, "nodeSelector": {"nodeSelectorTerms": [here]}},
        "reservedFor": [{"resource": "pods", "name": user} for user in users],
    }
    return claim(name, request(count=len(devices))) | {"status": status}


def pod_claiming(name, *claims, **spec):
    return pod(name, resourceClaims=[{"name": claim, "resourceClaimName": claim} for claim in claims], **spec)


def judged_claim(devices, *requests, others=(), constraints=(), **options):
    """One claim on a node with these devices. With None for the devices, `others` has the slices."""
    slices = [] if devices is None else [resource_slice("n", devices)]
    objects = (node("n"), device_class(), claim("c", *requests, constraints=constraints), *slices, *others)
    return judged(pod_claiming("p", "c"), *objects, **options)


def required(kind, key, app, **term):
    term = {"topologyKey": key, "labelSelector": {"matchLabels": {"app": app}}, **term}
    return {kind: {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}


def spread(key, app, **fields):
    selector = {"matchLabels": {"app": app}}
    return [
        {
            "topologyKey": key,
            "maxSkew": 1,
            "whenUnsatisfiable": "DoNotSchedule",
            "labelSelector": selector,
            **fields,
        }
    ]


def labelled(app, **metadata):
    return {"labels": {"app": app}, **metadata}
