"""Small builders of manifests that a real API server accepts."""

from tests.support.kube_api import API_VERSIONS

DRIVER = "gpu.example.com"
ROOM = {"cpu": "32", "memory": "256Gi", "pods": "110"}
LONG_AGO = "2026-01-01T00:00:00Z"


def manifest(kind, name, metadata=None, **fields):
    version = API_VERSIONS.get(kind, "v1")
    return {"apiVersion": version, "kind": kind, "metadata": {"name": name, **(metadata or {})}, **fields}


def taint(key, effect="NoSchedule", value=None):
    return {"key": key, "effect": effect} | ({"value": value} if value else {})


def node(
    name,
    *,
    group=None,
    labels=None,
    taints=(),
    room=ROOM,
    ready="True",
    since=LONG_AGO,
    conditions=None,
    **spec,
):
    labels = {"kubernetes.io/hostname": name, **(labels or {})}
    labels |= {"taintwise.dev/node-group": group} if group else {}
    statuses = {"Ready": ready, **(conditions or {})}
    conditions = [
        {"type": type_, "status": status, "lastTransitionTime": since} for type_, status in statuses.items()
    ]
    return manifest(
        "Node",
        name,
        {"labels": labels, "creationTimestamp": since},
        spec={"providerID": f"test://{name}", "taints": list(taints), **spec},
        status={"capacity": dict(room), "allocatable": dict(room), "conditions": conditions},
    )


def gpus(count, *, taints=(), tainted=None, uuid_prefix=None, model="a100"):
    """`taints` go on the first `tainted` devices, or on all."""
    devices = [{"name": f"gpu-{i}", "attributes": {"model": {"string": model}}} for i in range(count)]
    for index, device in enumerate(devices):
        if uuid_prefix:
            device["attributes"]["uuid"] = {"string": f"GPU-{uuid_prefix}-{index}"}
        if taints and (tainted is None or index < tainted):
            device["taints"] = list(taints)
    return devices


def resource_slice(node_name, devices, *, driver=DRIVER, name=None, generation=1, slice_count=1):
    pool = {"name": node_name, "generation": generation, "resourceSliceCount": slice_count}
    spec = {"driver": driver, "nodeName": node_name, "pool": pool, "devices": devices}
    return manifest("ResourceSlice", name or f"{node_name}-{driver}", spec=spec)


def rule(name, key="example.com/freeze", effect="NoSchedule", **selector):
    return manifest("DeviceTaintRule", name, spec={"deviceSelector": selector, "taint": taint(key, effect)})


def readiness_rule(**spec):
    conditions = [{"type": "FabricReady", "requiredStatus": "True"}]
    usual = {"conditions": conditions, "enforcementMode": "continuous", "nodeSelector": {}}
    return manifest(
        "NodeReadinessRule", "fabric", spec={**usual, "taint": taint("readiness.k8s.io/fabric"), **spec}
    )


def device_class(name=DRIVER, driver=DRIVER, **spec):
    selectors = [{"cel": {"expression": f"device.driver == '{driver}'"}}]
    return manifest("DeviceClass", name, spec={"selectors": selectors, **spec})


def claim_template(name="one-gpu", *, count=1, class_name=DRIVER, **request):
    requests = [{"name": "gpu", "exactly": {"deviceClassName": class_name, "count": count, **request}}]
    spec = {"spec": {"devices": {"requests": requests}}}
    return manifest("ResourceClaimTemplate", name, {"namespace": "default"}, spec=spec)


def pod_spec(*, cpu="100m", claim=None, **spec):
    """`claim` names a claim template. Without a kubelet, only a pod with no grace period ever goes away."""
    container = {"name": "main", "image": "example.com/app", "resources": {"requests": {"cpu": cpu}}}
    if claim:
        container["resources"]["claims"] = [{"name": "gpu"}]
        spec["resourceClaims"] = [{"name": "gpu", "resourceClaimTemplateName": claim}]
    return {"containers": [container], "terminationGracePeriodSeconds": 0, **spec}


def pod(name, metadata=None, **spec):
    return manifest("Pod", name, {"namespace": "default", **(metadata or {})}, spec=pod_spec(**spec))


def workload(kind, name, replicas=None, **spec):
    """A Deployment, ReplicaSet or DaemonSet whose pods carry the label `app: name`."""
    template = {"metadata": {"labels": {"app": name}}, "spec": pod_spec(**spec)}
    body = {"selector": {"matchLabels": {"app": name}}, "template": template}
    body |= {} if replicas is None else {"replicas": replicas}
    return manifest(kind, name, {"namespace": "default"}, spec=body)


def group(id_="gpu", *, devices=8, taints=(), room=ROOM, labels=None, **entry):
    """An entry of the configuration's `nodeGroups`. `devices` is a count of GPUs, or a list of devices."""
    devices = gpus(devices) if isinstance(devices, int) else devices
    declared = {
        "metadata": {"labels": {"pool": id_.replace("/", "-")} if labels is None else labels},
        "spec": {"taints": list(taints)},
        "status": {"capacity": dict(room), "allocatable": dict(room)},
    }
    slices = [{"spec": {"driver": DRIVER, "devices": devices}}] if devices else []
    return {"id": id_, "minSize": 0, "maxSize": 10, "node": declared, "resourceSlices": slices, **entry}
