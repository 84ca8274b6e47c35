"""Builders of ProvisioningRequests, and of the pods that consume them."""

from tests.support import manifests
from tests.support.live import schemaless_crd

CLASS = "atomic.taintwise.dev"
ON = {"enabled": True}
DEFAULT = {"namespace": "default"}
EIGHT_GPUS = manifests.claim_template("eight-gpus", count=8)


def request_crd():
    crd = schemaless_crd(
        "autoscaling.x-k8s.io", "ProvisioningRequest", "provisioningrequests", "v1", scope="Namespaced"
    )
    crd["spec"]["versions"][0]["subresources"] = {"status": {}}
    return crd


def pod_template(name, annotations=None, *, claim="eight-gpus", **spec):
    template = {
        "metadata": {"annotations": annotations or {}},
        "spec": manifests.pod_spec(claim=claim, **spec),
    }
    return manifests.manifest("PodTemplate", name, DEFAULT, template=template)


def request(name, counts, *, class_name=CLASS, parameters=None, **metadata):
    """`counts` are by the name of a PodTemplate."""
    pod_sets = [{"podTemplateRef": {"name": template}, "count": count} for template, count in counts.items()]
    spec = {"provisioningClassName": class_name, "podSets": pod_sets, "parameters": parameters or {}}
    return manifests.manifest("ProvisioningRequest", name, DEFAULT | metadata, spec=spec)


def consumer(name, request_name, *, claim="eight-gpus", **spec):
    annotations = {
        "autoscaling.x-k8s.io/consume-provisioning-request": request_name,
        "autoscaling.x-k8s.io/provisioning-class-name": CLASS,
    }
    metadata = {"annotations": annotations, "labels": {"app": request_name}}
    return manifests.pod(name, metadata, claim=claim, **spec)
