nodeGroups:
  - id: rack-2
    minSize: 0
    maxSize: 4
    hourlyPrice: 6.0
    node:
      metadata: {labels: {pool: gpu, example.com/rack: r2}}
      status: {capacity: {cpu: "32", memory: 256Gi, pods: "110"}}
    resourceSlices:
      - spec: {driver: gpu.example.com, devices: [{name: gpu-0}, {name: gpu-1}]}
