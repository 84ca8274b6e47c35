# One GPU node with a failed device, two rules, and six pods that each want a GPU.
apiVersion: v1
kind: Node
metadata:
  name: gpu-a
  creationTimestamp: "2026-01-05T09:00:00Z"
  labels: {kubernetes.io/hostname: gpu-a, pool: gpu, taintwise.dev/node-group: gpu}
spec:
  providerID: example://gpu-a
  taints:
    - {key: nvidia.com/gpu, effect: NoSchedule}
    - {key: status-taint.cluster-autoscaler.kubernetes.io/audit, effect: PreferNoSchedule}
status:
  capacity: {cpu: "32", memory: 256Gi, pods: "110"}
  conditions:
    - {type: Ready, status: "True", lastTransitionTime: "2026-01-05T09:01:00Z"}
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: gpu-a-gpu.example.com}
spec:
  driver: gpu.example.com
  nodeName: gpu-a
  pool: {name: gpu-a, generation: 1, resourceSliceCount: 1}
  devices:
    - name: gpu-0
      attributes: {model: {string: a100}, uuid: {string: GPU-5b1e0c70}}
      taints:
        - {key: gpu.nvidia.com/xid, value: "79", effect: NoSchedule}
    - name: gpu-1
      attributes: {model: {string: a100}, uuid: {string: GPU-9d42a6f1}}
    - name: gpu-2
      attributes: {model: {string: a100}, uuid: {string: GPU-17c8be32}}
    - name: gpu-3
      attributes: {model: {string: a100}, uuid: {string: GPU-e06f4d93}}
---
# It names no pool, so it reaches gpu-3 of every node, new ones too.
apiVersion: resource.k8s.io/v1
kind: DeviceTaintRule
metadata: {name: reserve-for-inference}
spec:
  deviceSelector: {driver: gpu.example.com, device: gpu-3}
  taint: {key: example.com/reserved, value: inference, effect: NoSchedule}
---
# It names a pool, so it stays on that node.
apiVersion: resource.k8s.io/v1
kind: DeviceTaintRule
metadata: {name: repair-gpu-a}
spec:
  deviceSelector: {driver: gpu.example.com, pool: gpu-a, device: gpu-1}
  taint: {key: example.com/repair, effect: NoSchedule}
---
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata: {name: gpu.example.com}
spec:
  selectors:
    - cel: {expression: device.driver == "gpu.example.com"}
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: one-gpu}
spec:
  spec:
    devices:
      requests:
        - name: gpu
          exactly: {deviceClassName: gpu.example.com}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: train}
spec:
  replicas: 6
  selector:
    matchLabels: {app: train}
  template:
    metadata:
      labels: {app: train}
    spec:
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists}
      resourceClaims:
        - {name: gpu, resourceClaimTemplateName: one-gpu}
      containers:
        - name: train
          image: example.com/train
          resources:
            requests: {cpu: "4", memory: 16Gi}
            claims: [{name: gpu}]
