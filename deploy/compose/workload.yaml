# The only GPU node is under repair. An autoscaler that knows no DeviceTaintRules sees four free GPUs on it.
apiVersion: resource.k8s.io/v1alpha3
kind: DeviceTaintRule
metadata: {name: repair}
spec:
  deviceSelector: {pool: gpu-0}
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
        - {name: gpu, exactly: {deviceClassName: gpu.example.com}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: trainer}
spec:
  replicas: 4
  selector:
    matchLabels: {app: trainer}
  template:
    metadata:
      labels: {app: trainer}
    spec:
      containers:
        - name: main
          image: example.com/trainer  # never pulled: there is no kubelet
          resources:
            requests: {cpu: "4"}
            claims: [{name: gpu}]
      resourceClaims:
        - {name: gpu, resourceClaimTemplateName: one-gpu}
