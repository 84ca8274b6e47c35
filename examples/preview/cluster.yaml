# Two nodes of two GPUs, three of which are in use.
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
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata: {name: gpu.example.com}
spec:
  selectors: [{cel: {expression: device.driver == "gpu.example.com"}}]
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
  resourceClaims: [{name: gpu, resourceClaimName: serve-1}]
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaim
metadata: {name: serve-1}
spec:
  devices:
    requests: [{name: gpu, exactly: {deviceClassName: gpu.example.com}}]
status:
  allocation:
    devices:
      results: [{request: gpu, driver: gpu.example.com, pool: gpu-a, device: gpu-0}]
---
apiVersion: v1
kind: Pod
metadata:
  name: serve-2
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: serve, controller: true}]
spec:
  nodeName: gpu-a
  containers: [{name: main, image: example.com/serve}]
  resourceClaims: [{name: gpu, resourceClaimName: serve-2}]
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaim
metadata: {name: serve-2}
spec:
  devices:
    requests: [{name: gpu, exactly: {deviceClassName: gpu.example.com}}]
status:
  allocation:
    devices:
      results: [{request: gpu, driver: gpu.example.com, pool: gpu-a, device: gpu-1}]
---
apiVersion: v1
kind: Pod
metadata:
  name: serve-3
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: serve, controller: true}]
spec:
  nodeName: gpu-b
  containers: [{name: main, image: example.com/serve}]
  resourceClaims: [{name: gpu, resourceClaimName: serve-3}]
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaim
metadata: {name: serve-3}
spec:
  devices:
    requests: [{name: gpu, exactly: {deviceClassName: gpu.example.com}}]
status:
  allocation:
    devices:
      results: [{request: gpu, driver: gpu.example.com, pool: gpu-b, device: gpu-0}]
