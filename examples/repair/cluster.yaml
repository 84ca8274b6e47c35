# The only node has one dead GPU, and a pod on the other.
apiVersion: v1
kind: Node
metadata:
  name: gpu-a
  labels: {kubernetes.io/hostname: gpu-a, taintwise.dev/node-group: gpu}
status:
  allocatable: {cpu: "32", memory: 256Gi, pods: "110"}
  conditions: [{type: Ready, status: "True", lastTransitionTime: "2026-01-01T00:00:00Z"}]
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: gpu-a}
spec:
  driver: gpu.nvidia.com
  nodeName: gpu-a
  pool: {name: gpu-a, generation: 1, resourceSliceCount: 1}
  devices:
    - name: gpu-0
      taints: [{key: gpu.nvidia.com/xid, value: "79", effect: NoSchedule, timeAdded: "2026-01-02T00:00:00Z"}]
    - name: gpu-1
---
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata: {name: gpu.nvidia.com}
spec:
  selectors: [{cel: {expression: device.driver == "gpu.nvidia.com"}}]
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaim
metadata: {name: inference}
spec:
  devices:
    requests: [{name: gpu, exactly: {deviceClassName: gpu.nvidia.com}}]
status:
  reservedFor: [{resource: pods, name: inference, uid: inference}]
  allocation:
    devices:
      results: [{request: gpu, driver: gpu.nvidia.com, pool: gpu-a, device: gpu-1}]
---
apiVersion: v1
kind: Pod
metadata:
  name: inference
  uid: inference
  annotations: {cluster-autoscaler.kubernetes.io/safe-to-evict: "true"}
spec:
  nodeName: gpu-a
  resourceClaims: [{name: gpu, resourceClaimName: inference}]
  containers: [{name: main, image: example.com/inference, resources: {claims: [{name: gpu}]}}]
status: {phase: Running}
