backend: {kind: simulated}
nodeGroups:
  - id: gpu
    minSize: 0
    maxSize: 10
    hourlyPrice: 8.0
    node:
      metadata:
        labels: {pool: gpu}
      spec:
        taints:
          - {key: nvidia.com/gpu, effect: NoSchedule}
      status:
        capacity: {cpu: "32", memory: 256Gi, pods: "110"}
    resourceSlices:
      - spec:
          driver: gpu.example.com
          devices:
            - {name: gpu-0, attributes: {model: {string: a100}}}
            - {name: gpu-1, attributes: {model: {string: a100}}}
            - {name: gpu-2, attributes: {model: {string: a100}}}
            - {name: gpu-3, attributes: {model: {string: a100}}}
  - id: cpu
    minSize: 1
    maxSize: 20
    hourlyPrice: 0.4
    node:
      metadata:
        labels: {pool: cpu}
      status:
        capacity: {cpu: "8", memory: 32Gi, pods: "110"}
    simulated: {initialSize: 1}
