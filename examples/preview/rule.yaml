# Empties the GPUs of gpu-a.
apiVersion: resource.k8s.io/v1alpha3
kind: DeviceTaintRule
metadata: {name: firmware}
spec:
  deviceSelector: {driver: gpu.example.com, pool: gpu-a}
  taint: {key: example.com/firmware, effect: NoExecute}
