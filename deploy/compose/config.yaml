# yaml-language-server: $schema=../config.schema.json
backend: {kind: simulated}
nodeGroups:
  - id: gpu
    maxSize: 5
    hourlyPrice: 8.0
    node:
      metadata:
        labels: {pool: gpu}
      status:
        capacity: {cpu: "32", memory: 256Gi, pods: "110"}
    resourceSlices:
      - spec:
          driver: gpu.example.com
          devices: [{name: gpu-0}, {name: gpu-1}, {name: gpu-2}, {name: gpu-3}]
    simulated: {initialSize: 1}
  - id: cpu
    minSize: 1
    maxSize: 5
    hourlyPrice: 0.4
    node:
      metadata:
        labels: {pool: cpu}
      status:
        capacity: {cpu: "8", memory: 32Gi, pods: "110"}
    simulated: {initialSize: 1}
