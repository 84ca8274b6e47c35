provisioning: {enabled: true}
nodeGroups:
  - id: rack-1
    minSize: 0
    maxSize: 2
    hourlyPrice: 30
    node:
      metadata: {labels: {pool: gpu, example.com/rack: r1}}
      status: {capacity: {cpu: "32", memory: 256Gi, pods: "110"}}
    resourceSlices: &gpus
      - spec:
          driver: gpu.example.com
          devices: [{name: gpu-0}, {name: gpu-1}, {name: gpu-2}, {name: gpu-3}]
  - id: rack-2
    minSize: 0
    maxSize: 8
    hourlyPrice: 32
    node:
      metadata: {labels: {pool: gpu, example.com/rack: r2}}
      status: {capacity: {cpu: "32", memory: 256Gi, pods: "110"}}
    resourceSlices: *gpus
