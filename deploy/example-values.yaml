# A trial without a cloud: the simulated back end registers Nodes that have no machine behind them.
image:
  repository: example.com/taintwise
config:
  backend: {kind: simulated}
  nodeGroups:
    - id: gpu
      maxSize: 10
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
