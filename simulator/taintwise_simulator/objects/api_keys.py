"""Every key that Kubernetes 1.33 to 1.36 has in the parts of an object that decide an answer.

The models cannot serve for this, since they leave out the fields that we do not read.
`key:Type` leads to a part or a list of them, and `key:*Type` to a map of them.
"""

from typing import NamedTuple

_OBJECT = "apiVersion kind metadata:ObjectMeta"
_REACH = "nodeName nodeSelector:NodeSelector allNodes"
_REQUEST = (
    "deviceClassName selectors:DeviceSelector allocationMode count tolerations:Toleration "
    "capacity:CapacityRequirements"
)
_CONTROLLER = "selector:LabelSelector template:PodTemplate"
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"

# By kind.
_SPECS = {
    "ResourceSlice": f"driver pool:ResourcePool {_REACH} perDeviceNodeSelection devices:Device "
    "sharedCounters:CounterSet",
    "DeviceTaintRule": "deviceSelector:DeviceTaintSelector taint:Taint",
    "DeviceClass": "selectors:DeviceSelector config extendedResourceName",
    "ResourceClaim": "devices:DeviceClaim",
    "ResourceClaimTemplate": "metadata:ObjectMeta spec:ResourceClaimSpec",
    "Node": "podCIDR podCIDRs providerID unschedulable taints:Taint configSource externalID",
    "Pod": """activeDeadlineSeconds affinity:Affinity automountServiceAccountToken containers:Container
        dnsConfig dnsPolicy enableServiceLinks ephemeralContainers hostAliases hostIPC hostNetwork hostPID
        hostUsers hostname hostnameOverride imagePullSecrets initContainers:Container nodeName nodeSelector os
        overhead preemptionPolicy priority priorityClassName readinessGates resourceClaims:PodResourceClaim
        resources:Resources restartPolicy runtimeClassName schedulerName schedulingGates schedulingGroup
        securityContext serviceAccount serviceAccountName setHostnameAsFQDN shareProcessNamespace subdomain
        terminationGracePeriodSeconds tolerations:Toleration topologySpreadConstraints:SpreadConstraint
        volumes workloadRef""",
    "PodDisruptionBudget": "selector:LabelSelector minAvailable maxUnavailable unhealthyPodEvictionPolicy",
    "PersistentVolumeClaim": """accessModes dataSource dataSourceRef resources:Resources
        selector:LabelSelector storageClassName volumeAttributesClassName volumeMode volumeName""",
    "Deployment": f"""{_CONTROLLER} replicas minReadySeconds paused progressDeadlineSeconds
        revisionHistoryLimit strategy""",
    "ReplicaSet": f"{_CONTROLLER} replicas minReadySeconds",
    "StatefulSet": f"""{_CONTROLLER} replicas minReadySeconds ordinals persistentVolumeClaimRetentionPolicy
        podManagementPolicy revisionHistoryLimit serviceName updateStrategy
        volumeClaimTemplates:PersistentVolumeClaim""",
    "DaemonSet": f"{_CONTROLLER} minReadySeconds revisionHistoryLimit updateStrategy",
    "Job": f"""{_CONTROLLER} activeDeadlineSeconds backoffLimit backoffLimitPerIndex completionMode
        completions managedBy manualSelector maxFailedIndexes parallelism podFailurePolicy
        podReplacementPolicy successPolicy suspend ttlSecondsAfterFinished""",
    "CronJob": """concurrencyPolicy failedJobsHistoryLimit jobTemplate:Job schedule startingDeadlineSeconds
        successfulJobsHistoryLimit suspend timeZone""",
}
_OTHER_KINDS = {
    "Node": f"{_OBJECT} spec:NodeSpec status:NodeStatus",
    "PriorityClass": f"{_OBJECT} value globalDefault description preemptionPolicy",
    "StorageClass": f"""{_OBJECT} allowVolumeExpansion allowedTopologies mountOptions parameters provisioner
        reclaimPolicy volumeBindingMode""",
}
_PARTS = {
    "ObjectMeta": """annotations creationTimestamp deletionGracePeriodSeconds deletionTimestamp finalizers
        generateName generation labels managedFields name namespace ownerReferences resourceVersion selfLink
        uid""",
    "LabelSelector": "matchLabels matchExpressions:Requirement",
    "NodeSelector": "nodeSelectorTerms:NodeSelectorTerm",
    "NodeSelectorTerm": "matchExpressions:Requirement matchFields:Requirement",
    "Requirement": "key operator values",
    "Taint": "key value effect timeAdded",
    "Toleration": "key operator value effect tolerationSeconds",
    "NodeStatus": """addresses allocatable capacity conditions config daemonEndpoints declaredFeatures
        features images nodeInfo phase runtimeHandlers volumesAttached volumesInUse""",
    # Devices
    "ResourcePool": "name generation resourceSliceCount",
    "Device": f"""name attributes:*DeviceAttribute capacity:*DeviceCapacity taints:Taint {_REACH}
        consumesCounters:CounterConsumption allowMultipleAllocations bindsToNode bindingConditions
        bindingFailureConditions nodeAllocatableResourceMappings""",
    "DeviceAttribute": "int bool string version ints bools strings versions",
    "DeviceCapacity": "value requestPolicy:RequestPolicy",
    "RequestPolicy": "default validValues validRange:CapacityRange",
    "CapacityRange": "min max step",
    "CounterSet": "name counters",
    "CounterConsumption": "counterSet counters",
    "DeviceTaintSelector": "driver pool device deviceClassName selectors:DeviceSelector",
    "DeviceSelector": "cel:CelSelector",
    "CelSelector": "expression",
    "DeviceClaim": "requests:DeviceRequest constraints:DeviceConstraint config",
    "DeviceRequest": "name exactly:ExactRequest firstAvailable:SubRequest",
    "ExactRequest": f"{_REQUEST} adminAccess",
    "SubRequest": f"{_REQUEST} name",
    "CapacityRequirements": "requests",
    "DeviceConstraint": "requests matchAttribute distinctAttribute",
    # Pods
    "PodTemplate": "metadata:ObjectMeta spec:PodSpec",
    "Container": """args command env envFrom image imagePullPolicy lifecycle livenessProbe name
        ports:ContainerPort readinessProbe resizePolicy resources:Resources restartPolicy restartPolicyRules
        securityContext startupProbe stdin stdinOnce terminationMessagePath terminationMessagePolicy tty
        volumeDevices volumeMounts workingDir""",
    "ContainerPort": "name containerPort hostIP hostPort protocol",
    "Resources": "limits requests claims",
    "PodResourceClaim": "name resourceClaimName resourceClaimTemplateName",
    "Affinity": "nodeAffinity:NodeAffinity podAffinity:PodAffinity podAntiAffinity:PodAffinity",
    "NodeAffinity": f"{_REQUIRED}:NodeSelector {_PREFERRED}",
    "PodAffinity": f"{_REQUIRED}:PodAffinityTerm {_PREFERRED}",
    "PodAffinityTerm": """labelSelector:LabelSelector matchLabelKeys mismatchLabelKeys namespaces
        namespaceSelector:LabelSelector topologyKey""",
    "SpreadConstraint": """labelSelector:LabelSelector matchLabelKeys maxSkew minDomains nodeAffinityPolicy
        nodeTaintsPolicy topologyKey whenUnsatisfiable""",
}


class Child(NamedTuple):
    type_name: str  # empty for a value that is not looked into
    is_map: bool


def _parse(keys: str) -> dict[str, Child]:
    parts = (key.partition(":") for key in keys.split())
    return {key: Child(child.lstrip("*"), child.startswith("*")) for key, _, child in parts}


_KINDS = {kind: f"{_OBJECT} spec:{kind}Spec status" for kind in _SPECS} | _OTHER_KINDS
_TYPES = _KINDS | {f"{kind}Spec": keys for kind, keys in _SPECS.items()} | _PARTS
KNOWN_KINDS = frozenset(_KINDS)
KEYS = {name: _parse(keys) for name, keys in _TYPES.items()}
