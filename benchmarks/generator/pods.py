"""Pods of about 6 KB. Siblings differ wherever real ones do: names, volumes, addresses, times and ids."""

from functools import lru_cache

import msgspec

from benchmarks.generator import nodes
from benchmarks.generator.layout import Host
from benchmarks.generator.meta import digest, field_set, manage, manifest, owner, time_at
from benchmarks.generator.workloads import SIDECAR_MILLICORES, Replica, Workload
from taintwise_simulator.objects.meta import Manifest
from taintwise_simulator.objects.node import HOSTNAME_LABEL
from taintwise_simulator.objects.pod import MIRROR_ANNOTATION

OWNER_VERSIONS = {"DaemonSet": "apps/v1", "ReplicaSet": "apps/v1", "Job": "batch/v1", "Node": "v1"}
_CONDITIONS = ("PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled")
_TOLERATIONS = [
    {"key": nodes.GPU_TAINT, "operator": "Exists", "effect": "NoSchedule"},
    *(
        {"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300}
        for key in ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")
    ),
]
_SIDECAR = {
    "name": "proxy",
    "image": "images.example.com/mesh/proxy:1.28",
    "resources": {
        "limits": {"memory": "128Mi"},
        "requests": {"cpu": f"{SIDECAR_MILLICORES}m", "memory": "128Mi"},
    },
    "imagePullPolicy": "IfNotPresent",
}
_TOKEN = {
    "sources": [
        {"serviceAccountToken": {"expirationSeconds": 3607, "path": "token"}},
        {"configMap": {"name": "kube-root-ca.crt", "items": [{"key": "ca.crt", "path": "ca.crt"}]}},
    ],
    "defaultMode": 420,
}


def pod_name(replica: Replica) -> str:
    return f"{replica.workload.name}-{digest(str(replica.ordinal))[:5]}{replica.ordinal:x}"


def pod_key(replica: Replica) -> str:
    return f"{replica.workload.namespace}/{pod_name(replica)}"


def claim_name(replica: Replica) -> str:
    return f"{pod_name(replica)}-gpu"


def pod(replica: Replica) -> Manifest:
    workload, name = replica.workload, pod_name(replica)
    status = _running(replica, replica.host) if replica.host else _unschedulable(replica)
    if workload.seats:
        status["resourceClaimStatuses"] = [{"name": "gpu", "resourceClaimName": claim_name(replica)}]
    obj = manifest("v1", "Pod", _metadata(replica, name), replica.ordinal, spec=_spec(replica), status=status)
    return manage(obj, controller=_template_fields(workload), kubelet=_status_fields(bool(replica.host)))


@lru_cache(maxsize=256)
def template(workload: Workload) -> Manifest:
    labels = {"app": workload.name, "team": workload.namespace, "revision": digest(workload.name)[:10]}
    spec = {
        "containers": [_container(workload), *([_SIDECAR] if workload.kind == "ReplicaSet" else [])],
        "restartPolicy": "Never" if workload.kind == "Job" else "Always",
        "terminationGracePeriodSeconds": 30,
        "dnsPolicy": "ClusterFirst",
        "schedulerName": "default-scheduler",
        "tolerations": _TOLERATIONS,
        "enableServiceLinks": True,
        **_placement(workload),
    }
    if workload.seats:
        spec["resourceClaims"] = [{"name": "gpu", "resourceClaimTemplateName": workload.name}]
    return {"metadata": {"labels": labels}, "spec": spec}


def _container(workload: Workload) -> Manifest:
    memory = {"memory": f"{workload.mebibytes}Mi"}
    resources = {"limits": memory, "requests": {"cpu": f"{workload.millicores}m", **memory}}
    return {
        "name": "main",
        "image": f"images.example.com/{workload.namespace}/{workload.name}:{digest(workload.name)[:7]}",
        "ports": [{"name": "metrics", "containerPort": 9090, "protocol": "TCP"}],
        "env": [{"name": name, "value": digest(name + workload.name)[:16]} for name in ("RUN_ID", "BUCKET")],
        "resources": resources | ({"claims": [{"name": "gpu"}]} if workload.seats else {}),
        "terminationMessagePath": "/dev/termination-log",
        "terminationMessagePolicy": "File",
        "imagePullPolicy": "IfNotPresent",
    }


def _placement(workload: Workload) -> Manifest:
    siblings, placement = {"labelSelector": {"matchLabels": {"app": workload.name}}}, Manifest()
    if workload.group:
        placement["nodeSelector"] = {nodes.POOL_LABEL: workload.group}
    elif workload.seats and not (workload.mig or workload.product):
        placement["nodeSelector"] = {nodes.MIG_LABEL: "false"}
    if workload.spread:
        spread = {"maxSkew": 1, "topologyKey": nodes.BLOCK_LABEL, "whenUnsatisfiable": "DoNotSchedule"}
        placement["topologySpreadConstraints"] = [spread | siblings]
    if workload.apart:
        terms = [siblings | {"topologyKey": HOSTNAME_LABEL}]
        placement["affinity"] = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}}
    return placement


def _metadata(replica: Replica, name: str) -> Manifest:
    workload, host = replica.workload, replica.host
    labels, annotations = template(workload)["metadata"]["labels"], {"prometheus.io/scrape": "true"}
    if workload.kind == "Job":
        index = {"batch.kubernetes.io/job-completion-index": str(replica.ordinal)}
        labels, annotations = labels | index, annotations | index
    if host:
        annotations["cni.example.com/podIP"] = f"{_address(replica)}/32"
    if workload.kind == "Node":
        annotations[MIRROR_ANNOTATION] = digest(name)[:32]
    owner_name = host.name if host and workload.kind == "Node" else workload.name
    return {
        "name": name,
        "generateName": f"{workload.name}-",
        "namespace": workload.namespace,
        "generation": 1,
        "labels": labels,
        "annotations": annotations,
        "ownerReferences": [owner(OWNER_VERSIONS[workload.kind], workload.kind, owner_name)],
    }


def _spec(replica: Replica) -> Manifest:
    workload, host = replica.workload, replica.host
    spec: Manifest = template(workload)["spec"] | {"priority": 0, "preemptionPolicy": "PreemptLowerPriority"}
    if workload.kind != "Node":
        spec["serviceAccountName"] = spec["serviceAccount"] = "default"
        spec["volumes"] = [{"name": _mount(replica)["name"], "projected": _TOKEN}]
        spec["containers"] = [each | {"volumeMounts": [_mount(replica)]} for each in spec["containers"]]
    if host:
        spec["nodeName"] = host.name
    if host and workload.kind == "DaemonSet":
        term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [host.name]}]}
        required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}
        spec["affinity"] = {"nodeAffinity": required}
    return spec


def _mount(replica: Replica) -> Manifest:
    name = f"kube-api-access-{digest(str(-replica.ordinal))[:5]}"
    return {"name": name, "readOnly": True, "mountPath": "/var/run/secrets/kubernetes.io/serviceaccount"}


def _address(replica: Replica) -> str:
    return f"100.{64 + (replica.ordinal >> 16) % 64}.{replica.ordinal >> 8 & 255}.{replica.ordinal & 255}"


def _unschedulable(replica: Replica) -> Manifest:
    condition = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
    condition |= {"lastTransitionTime": time_at(replica.ordinal), "message": "no node is available"}
    return {"phase": "Pending", "conditions": [condition], "qosClass": "Burstable"}


def _container_status(replica: Replica, container: Manifest, started: str) -> Manifest:
    return {
        "name": container["name"],
        "state": {"running": {"startedAt": started}},
        "ready": True,
        "restartCount": 0,
        "image": container["image"],
        "imageID": f"{container['image']}@sha256:{digest(container['image'])}",
        "containerID": f"containerd://{digest(container['name'] + str(replica.ordinal))}",
        "started": True,
        "allocatedResources": container["resources"]["requests"],
        "resources": {name: container["resources"][name] for name in ("limits", "requests")},
        "volumeMounts": [_mount(replica) | {"recursiveReadOnly": "Disabled"}],
    }


def _running(replica: Replica, host: Host) -> Manifest:
    containers, started = template(replica.workload)["spec"]["containers"], time_at(replica.ordinal + 9)
    return {
        "phase": "Running",
        "conditions": [
            {"type": type_, "status": "True", "lastProbeTime": None, "lastTransitionTime": started}
            for type_ in _CONDITIONS
        ],
        "hostIP": nodes.address(host),
        "podIP": _address(replica),
        "podIPs": [{"ip": _address(replica)}],
        "startTime": time_at(replica.ordinal),
        "containerStatuses": [_container_status(replica, each, started) for each in containers],
        "qosClass": "Burstable",
    }


@lru_cache(maxsize=256)
def _template_fields(workload: Workload) -> msgspec.Raw:
    metadata = {"generateName": "", "ownerReferences": [owner("", workload.kind, workload.name)]}
    return field_set(template(workload) | {"metadata": template(workload)["metadata"] | metadata})


@lru_cache
def _status_fields(is_running: bool) -> msgspec.Raw:
    times = {"lastProbeTime": "", "lastTransitionTime": "", "status": ""}
    conditions = [{"type": type_, **times} for type_ in (_CONDITIONS if is_running else _CONDITIONS[-1:])]
    others = ("containerStatuses", "hostIP", "phase", "podIP", "podIPs", "startTime") if is_running else ()
    return field_set({"status": {"conditions": conditions, **dict.fromkeys(others)}})
