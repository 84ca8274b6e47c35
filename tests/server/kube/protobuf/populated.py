"""Manifests that set every modelled field that an API server of 1.34 takes, and some that we do not model."""

from tests.support.manifests import DRIVER, LONG_AGO, manifest

METADATA = {
    "labels": {"pool": "gpu", "empty": ""},
    "annotations": {"example.com/note": "naïve ✓"},
    "ownerReferences": [
        {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "owner", "uid": "u-1", "controller": True}
    ],
}
TAINT = {"key": "example.com/xid", "value": "79", "effect": "NoExecute", "timeAdded": LONG_AGO}
CONDITION = {"type": "Ready", "status": "True", "reason": "Fine", "lastTransitionTime": LONG_AGO}
NODE_SELECTOR = {
    "nodeSelectorTerms": [
        {
            "matchExpressions": [{"key": "pool", "operator": "In", "values": ["gpu", "tpu"]}],
            "matchFields": [{"key": "metadata.name", "operator": "NotIn", "values": ["old"]}],
        }
    ]
}
LABEL_SELECTOR = {
    "matchLabels": {"app": "train"},
    "matchExpressions": [{"key": "tier", "operator": "NotIn", "values": ["test"]}],
}
RESOURCES = {
    "requests": {"cpu": "500m", "memory": "1Gi", "example.com/gpu": "1"},
    "limits": {"cpu": "2", "memory": "2Gi", "example.com/gpu": "1"},
}


def node(name):
    status = {
        "capacity": {"cpu": "32", "memory": "256Gi", "pods": "110"},
        "allocatable": {"cpu": "31500m", "memory": "250Gi", "pods": "110"},
        "conditions": [CONDITION],
    }
    spec = {"providerID": f"test://{name}", "unschedulable": True, "taints": [TAINT]}
    return manifest("Node", name, METADATA, spec=spec, status=status)


def _slice(name, **spec):
    pool = {"name": "pool", "generation": 3, "resourceSliceCount": 2}
    return manifest("ResourceSlice", name, METADATA, spec={"driver": DRIVER, "pool": pool, **spec})


def local_slice(name):
    counters = {"memory": {"value": "40Gi"}}
    stepped = {"default": "2", "validRange": {"min": "2", "max": "8", "step": "2"}}
    device = {
        "name": "gpu-0",
        "attributes": {
            "index": {"int": 0},
            "offset": {"int": -5},
            "mig": {"bool": False},
            "model": {"string": "a100"},
            "blank": {"string": ""},
            "driverVersion": {"version": "1.2.3"},
        },
        "capacity": {
            "memory": {"value": "80Gi", "requestPolicy": {"default": "1Gi", "validValues": ["1Gi", "2Gi"]}},
            "lanes": {"value": "8", "requestPolicy": stepped},
        },
        "consumesCounters": [{"counterSet": "board", "counters": counters}],
        "taints": [TAINT],
        "allowMultipleAllocations": True,
        "bindsToNode": True,
        "bindingConditions": ["Attached"],
        "bindingFailureConditions": ["Failed"],
    }
    return _slice(
        name, nodeName="n", devices=[device], sharedCounters=[{"name": "board", "counters": counters}]
    )


def selected_slice(name):
    return _slice(name, nodeSelector=NODE_SELECTOR, devices=[{"name": "nic"}])


def global_slice(name):
    return _slice(name, allNodes=True, devices=[{"name": "nic"}])


def per_device_slice(name):
    places = [{"nodeName": "n"}, {"nodeSelector": NODE_SELECTOR}, {"allNodes": True}]
    devices = [{"name": f"nic-{index}", **place} for index, place in enumerate(places)]
    return _slice(name, perDeviceNodeSelection=True, devices=devices)


def _placement():
    required = "requiredDuringSchedulingIgnoredDuringExecution"
    term = {
        "topologyKey": "zone",
        "labelSelector": LABEL_SELECTOR,
        "namespaces": ["other"],
        "namespaceSelector": {},
        "matchLabelKeys": ["hash"],
        "mismatchLabelKeys": ["tenant"],
    }
    spread = {
        "maxSkew": 2,
        "topologyKey": "zone",
        "whenUnsatisfiable": "DoNotSchedule",
        "labelSelector": LABEL_SELECTOR,
        "minDomains": 3,
        "nodeAffinityPolicy": "Ignore",
        "nodeTaintsPolicy": "Honor",
        "matchLabelKeys": ["hash"],
    }
    toleration = {
        "key": "k",
        "operator": "Equal",
        "value": "v",
        "effect": "NoExecute",
        "tolerationSeconds": 0,
    }
    return {
        "nodeSelector": {"pool": "gpu"},
        "affinity": {
            "nodeAffinity": {required: NODE_SELECTOR},
            "podAffinity": {required: [term]},
            "podAntiAffinity": {required: [{**term, "topologyKey": "rack"}]},
        },
        "topologySpreadConstraints": [spread],
        "tolerations": [toleration],
    }


def pod(name):
    port = {"containerPort": 80, "hostPort": 80, "hostIP": "127.0.0.1", "protocol": "UDP"}
    scratch = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    spec = {
        **_placement(),
        "schedulerName": "other-scheduler",
        "containers": [{"name": "main", "image": "app", "resources": RESOURCES, "ports": [port]}],
        "initContainers": [{"name": "side", "image": "proxy", "restartPolicy": "Always"}],
        "resources": {"requests": {"cpu": "1", "memory": "2Gi"}, "limits": {"cpu": "4", "memory": "4Gi"}},
        "runtimeClassName": "sandbox",
        "overhead": {"cpu": "250m"},
        "volumes": [
            {"name": "host", "hostPath": {"path": "/var/log"}},
            {"name": "memory", "emptyDir": {"medium": "Memory"}},
            {"name": "disk", "emptyDir": {}},
            {"name": "data", "persistentVolumeClaim": {"claimName": "data"}},
            {"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": scratch}}},
        ],
        "resourceClaims": [
            {"name": "shared", "resourceClaimName": "nic"},
            {"name": "own", "resourceClaimTemplateName": "one-gpu"},
        ],
        "schedulingGates": [{"name": "example.com/quota"}],
        "hostNetwork": True,
        "priority": 2000001000,
        "priorityClassName": "system-node-critical",
        "serviceAccountName": "trainer",
        "restartPolicy": "Never",
        "terminationGracePeriodSeconds": 0,
    }
    return manifest("Pod", name, {"namespace": "default", **METADATA}, spec=spec)


RUNTIME_CLASS = {
    "apiVersion": "node.k8s.io/v1",
    "kind": "RuntimeClass",
    "metadata": {"name": "sandbox"},
    "handler": "sandbox",
    "overhead": {"podFixed": {"cpu": "250m"}},
}
POD_STATUS = {
    "phase": "Pending",
    "nominatedNodeName": "n",
    "conditions": [CONDITION],
    "containerStatuses": [{"name": "main", "resources": RESOURCES, "allocatedResources": {"cpu": "500m"}}],
    "initContainerStatuses": [{"name": "side"}],
    "resourceClaimStatuses": [{"name": "own", "resourceClaimName": "own-abcde"}],
    "extendedResourceClaimStatus": {
        "resourceClaimName": "extended-abcde",
        "requestMappings": [{"containerName": "main", "resourceName": "example.com/gpu", "requestName": "r"}],
    },
}
