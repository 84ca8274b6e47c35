from tests.support.manifests import DRIVER, manifest


def holding(pod, device, *, allocated_tolerations=None, **request):
    """The pod, and a claim of the same name that holds a device of its node for it."""
    name, node = pod["metadata"]["name"], pod["spec"]["nodeName"]
    result = {"request": "gpu", "driver": DRIVER, "pool": node, "device": device}
    result["tolerations"] = (
        request.get("tolerations") if allocated_tolerations is None else allocated_tolerations
    )
    here = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
    claim = manifest(
        "ResourceClaim",
        name,
        {"namespace": "default"},
        spec={"devices": {"requests": [{"name": "gpu", "exactly": {"deviceClassName": DRIVER, **request}}]}},
        status={
            "allocation": {"devices": {"results": [result]}, "nodeSelector": {"nodeSelectorTerms": [here]}},
            "reservedFor": [{"resource": "pods", "name": name, "uid": pod["metadata"].get("uid", "")}],
        },
    )
    return pod | {
        "spec": pod["spec"] | {"resourceClaims": [{"name": "gpu", "resourceClaimName": name}]}
    }, claim
