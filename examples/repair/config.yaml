repair: {enabled: true, after: 10m}
nodeGroups:
  - id: gpu
    minSize: 0
    maxSize: 4
    simulated: {bootTime: 2s}
    repair: {after: 3s}
    node:
      status: {allocatable: {cpu: "32", memory: 256Gi, pods: "110"}}
    resourceSlices:
      - spec: {driver: gpu.nvidia.com, devices: [{name: gpu-0}, {name: gpu-1}]}
