apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: four-gpus, namespace: default}
spec:
  spec:
    devices:
      requests: [{name: gpu, exactly: {deviceClassName: gpu.example.com, count: 4}}]
---
apiVersion: batch/v1
kind: Job
metadata:
  name: train
  namespace: default
  labels: {kueue.x-k8s.io/queue-name: training}
spec:
  suspend: true
  parallelism: 4
  completions: 4
  completionMode: Indexed
  template:
    metadata:
      labels: {app: train}
      annotations: {kueue.x-k8s.io/podset-required-topology: example.com/rack}
    spec:
      restartPolicy: Never
      resourceClaims: [{name: gpu, resourceClaimTemplateName: four-gpus}]
      containers:
        - name: main
          image: example.com/train
          resources:
            # Kueue counts no devices when it assigns nodes, so the CPUs must fill a node as the GPUs do.
            requests: {cpu: "30"}
            claims: [{name: gpu}]
