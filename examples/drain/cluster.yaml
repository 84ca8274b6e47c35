# Three nodes of two GPUs. One GPU is free on gpu-b, and those of gpu-c are tainted.
apiVersion: v1
kind: Node
metadata:
  name: gpu-a
  labels: {kubernetes.io/hostname: gpu-a}
status:
  allocatable: {cpu: "32", memory: 256Gi, pods: "110"}
  conditions: [{type: Ready, status: "True", lastTransitionTime: "2026-01-01T00:00:00Z"}]
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: gpu-a}
spec:
  driver: gpu.example.com
  nodeName: gpu-a
  pool: {name: gpu-a, generation: 1, resourceSliceCount: 1}
  devices: [{name: gpu-0}, {name: gpu-1}]
---
apiVersion: v1
kind: Node
metadata:
  name: gpu-b
  labels: {kubernetes.io/hostname: gpu-b}
status:
  allocatable: {cpu: "32", memory: 256Gi, pods: "110"}
  conditions: [{type: Ready, status: "True", lastTransitionTime: "2026-01-01T00:00:00Z"}]
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: gpu-b}
spec:
  driver: gpu.example.com
  nodeName: gpu-b
  pool: {name: gpu-b, generation: 1, resourceSliceCount: 1}
  devices: [{name: gpu-0}, {name: gpu-1}]
---
apiVersion: v1
kind: Node
metadata:
  name: gpu-c
  labels: {kubernetes.io/hostname: gpu-c}
status:
  allocatable: {cpu: "32", memory: 256Gi, pods: "110"}
  conditions: [{type: Ready, status: "True", lastTransitionTime: "2026-01-01T00:00:00Z"}]
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: gpu-c}
spec:
  driver: gpu.example.com
  nodeName: gpu-c
  pool: {name: gpu-c, generation: 1, resourceSliceCount: 1}
  devices: [{name: gpu-0}, {name: gpu-1}]
---
apiVersion: resource.k8s.io/v1alpha3
kind: DeviceTaintRule
metadata: {name: firmware}
spec:
  deviceSelector: {driver: gpu.example.com, pool: gpu-c}
  taint: {key: example.com/firmware, effect: NoSchedule}
---
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata: {name: gpu.example.com}
spec:
  selectors: [{cel: {expression: device.driver == "gpu.example.com"}}]
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: one-gpu}
spec:
  spec:
    devices:
      requests: [{name: gpu, exactly: {deviceClassName: gpu.example.com}}]
---
apiVersion: apps/v1
kind: ReplicaSet
metadata: {name: serve, uid: 0c1d7a52}
spec: {replicas: 3}
---
apiVersion: v1
kind: Pod
metadata:
  name: serve-1
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: serve, controller: true}]
spec:
  nodeName: gpu-a
  containers: [{name: main, image: example.com/serve}]
  resourceClaims: [{name: gpu, resourceClaimTemplateName: one-gpu}]
---
apiVersion: v1
kind: Pod
metadata:
  name: serve-2
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: serve, controller: true}]
spec:
  nodeName: gpu-a
  containers: [{name: main, image: example.com/serve}]
  resourceClaims: [{name: gpu, resourceClaimTemplateName: one-gpu}]
---
apiVersion: v1
kind: Pod
metadata:
  name: serve-3
  labels: {example.com/checkpoint: none}
  annotations: {cluster-autoscaler.kubernetes.io/safe-to-evict: "true"}
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: serve, controller: true}]
spec:
  nodeName: gpu-b
  containers: [{name: main, image: example.com/serve}]
  resourceClaims: [{name: gpu, resourceClaimTemplateName: one-gpu}]
---
apiVersion: v1
kind: Pod
metadata: {name: shell, namespace: scratch}
spec:
  nodeName: gpu-c
  containers: [{name: main, image: example.com/shell}]
