"""Minimal Cluster API objects, and a small stand-in for its controllers."""

import secrets
from contextlib import suppress

from tests.support import infrastructure
from tests.support.kube_api import ApiError, path_of
from tests.support.live import schemaless_crd
from tests.support.programs import eventually

GROUP, INFRA_GROUP = "cluster.x-k8s.io", "infrastructure.cluster.x-k8s.io"
MIN, MAX = (f"{GROUP}/cluster-api-autoscaler-node-group-{end}-size" for end in ("min", "max"))
CAPACITY = "capacity.cluster-autoscaler.kubernetes.io/"
MARK, REVISION = f"{GROUP}/delete-machine", "machinedeployment.clusters.x-k8s.io/revision"
GPU = "MachineDeployment/default/gpu"
KINDS = ("MachineDeployment", "MachineSet", "MachinePool", "Machine")
_SCALE = {"scale": {"specReplicasPath": ".spec.replicas", "statusReplicasPath": ".status.replicas"}}


def crd(group, kind, version):
    definition = schemaless_crd(group, kind, f"{kind.lower()}s", version, scope="Namespaced")
    definition["spec"]["versions"][0]["subresources"] = _SCALE if kind in KINDS[:3] else {}
    return definition


def install(api, *definitions):
    def is_served(spec):
        version = f"{spec['group']}/{spec['versions'][-1]['name']}"
        with suppress(ApiError):
            listed = [resource["kind"] for resource in api.request("GET", f"/apis/{version}")["resources"]]
            return spec["names"]["kind"] in listed and not api.list(
                spec["names"]["kind"], api_version=version
            )

    api.create(*definitions)
    for definition in definitions:
        eventually(lambda spec=definition["spec"]: is_served(spec), "a CRD to be served")


class ClusterApi:
    def __init__(self, api, version="v1beta2"):
        self.api, self.version = api, version
        self.where = {"api_version": f"{GROUP}/{version}"}

    def install(self):
        template = crd(INFRA_GROUP, "TestMachineTemplate", self.version)
        install(self.api, template, *(crd(GROUP, kind, self.version) for kind in KINDS))
        return self

    def clear(self):
        for machine in self.list("Machine"):
            self.patch("Machine", machine["metadata"]["name"], {"metadata": {"finalizers": None}})
        for kind in KINDS:
            self.api.delete(kind, **self.where)
        self.api.delete("TestMachineTemplate", api_version=f"{INFRA_GROUP}/{self.version}")

    def create(self, kind, name, metadata, **fields):
        head = {"apiVersion": self.where["api_version"], "kind": kind}
        return self.api.create({**head, "metadata": {"name": name, **metadata}, **fields})

    def get(self, kind, name):
        return self.api.get(kind, name, **self.where)

    def list(self, kind):
        return self.api.list(kind, **self.where)

    def patch(self, kind, name, merge_patch):
        return self.api.patch(kind, name, merge_patch, **self.where)

    def annotate(self, kind, name, annotations):
        return self.patch(kind, name, {"metadata": {"annotations": annotations}})

    def scalable(self, name="gpu", replicas=0, annotations=None, kind="MachineDeployment", cluster="work"):
        """An annotation whose value is None is left out."""
        notes = {MIN: "0", MAX: "10", f"{CAPACITY}cpu": "32", f"{CAPACITY}memory": "256Gi"} | (
            annotations or {}
        )
        kept = {key: value for key, value in notes.items() if value is not None}
        api = {"apiGroup": INFRA_GROUP}
        api = api if self.version == "v1beta2" else {"apiVersion": f"{INFRA_GROUP}/{self.version}"}
        machine = {
            "clusterName": cluster,
            "bootstrap": {"dataSecretName": "none"},
            "infrastructureRef": {**api, "kind": "TestMachineTemplate", "name": name},
        }
        labels = {"pool": name, f"{GROUP}/cluster-name": cluster}
        template = {"metadata": {"labels": labels}, "spec": machine}
        spec = {"replicas": replicas, "clusterName": cluster, "template": template}
        return self.create(
            kind, name, {"annotations": kept}, spec=spec | {"selector": {"matchLabels": labels}}
        )

    def machine_set(self, deployment, revision=1, replicas=0):
        metadata = {"annotations": {REVISION: str(revision)}, "ownerReferences": [_owner(deployment)]}
        name = f"{deployment['metadata']['name']}-r{revision}"
        return self.create("MachineSet", name, metadata, spec=deployment["spec"] | {"replicas": replicas})

    def machine(self, machine_set, name, *, booted=True, status=None):
        metadata = {"ownerReferences": [_owner(machine_set)]}
        self.create("Machine", name, metadata, spec={}, status=status or {})
        if booted:
            self.boot(name)

    def running(self, *machines, name="gpu", **options):
        """A MachineDeployment at rest, with these Machines and their Nodes. Returns its MachineSet."""
        machine_set = self.machine_set(self.scalable(name, len(machines), **options), replicas=len(machines))
        for machine in machines:
            self.machine(machine_set, machine)
        return machine_set

    def boot(self, name):
        provider_id = f"test://zone-a/{name}"
        infrastructure.boot(self.api, name, provider_id)
        self.patch(
            "Machine", name, {"spec": {"providerID": provider_id}, "status": {"nodeRef": {"name": name}}}
        )

    def replicas(self, name="gpu", kind="MachineDeployment"):
        return self.get(kind, name)["spec"]["replicas"]

    def machines(self):
        return sorted(machine["metadata"]["name"] for machine in self.list("Machine"))

    def marked(self):
        return [
            m["metadata"]["name"]
            for m in self.list("Machine")
            if MARK in m["metadata"].get("annotations", {})
        ]

    def reconcile(self, boot=True):
        """One pass. Unless a Machine is marked it removes the first by name, so a missing mark shows."""
        for deployment in self.list("MachineDeployment"):
            sets = self._owned("MachineSet", deployment) or [self.machine_set(deployment)]
            if sets[-1]["spec"]["replicas"] != (replicas := deployment["spec"]["replicas"]):
                self.patch("MachineSet", sets[-1]["metadata"]["name"], {"spec": {"replicas": replicas}})
        for machine_set in self.list("MachineSet"):
            self._scale(machine_set)
        for machine in self.list("Machine") if boot else ():
            if not machine["status"]:
                self.boot(machine["metadata"]["name"])

    def _scale(self, machine_set):
        found = [machine["metadata"] for machine in self._owned("Machine", machine_set)]
        found.sort(
            key=lambda m: ("deletionTimestamp" not in m, MARK not in m.get("annotations", {}), m["name"])
        )
        surplus = len(found) - machine_set["spec"]["replicas"]
        for metadata in found[: max(0, surplus)]:
            self.api.request("DELETE", path_of("Machine", metadata["name"], **self.where))
            infrastructure.shut_down(self.api, metadata["name"])
        for _ in range(-surplus):
            self.machine(
                machine_set, f"{machine_set['metadata']['name']}-{secrets.token_hex(3)}", booted=False
            )

    def _owned(self, kind, owner):
        return [obj for obj in self.list(kind) if _owner(owner) in obj["metadata"].get("ownerReferences", ())]


def _owner(obj):
    metadata = obj["metadata"]
    return {
        "apiVersion": obj["apiVersion"],
        "kind": obj["kind"],
        "name": metadata["name"],
        "uid": metadata["uid"],
    }
