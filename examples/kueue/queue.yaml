# A queue whose Workloads wait until taintwise has their nodes.
apiVersion: kueue.x-k8s.io/v1beta2
kind: Topology
metadata: {name: racks}
spec:
  levels: [{nodeLabel: example.com/rack}, {nodeLabel: kubernetes.io/hostname}]
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata: {name: gpu}
spec:
  nodeLabels: {pool: gpu}
  topologyName: racks
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ProvisioningRequestConfig
metadata: {name: taintwise}
spec:
  # Set no managedResources: Kueue does not count claims among them.
  provisioningClassName: atomic.taintwise.dev
  podSetUpdates:
    # Keeps the pods in the rack that was booked.
    nodeSelector: [{key: example.com/rack, valueFromProvisioningClassDetail: example.com/rack}]
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: AdmissionCheck
metadata: {name: taintwise}
spec:
  controllerName: kueue.x-k8s.io/provisioning-request
  parameters: {apiGroup: kueue.x-k8s.io, kind: ProvisioningRequestConfig, name: taintwise}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata: {name: training}
spec:
  namespaceSelector: {}
  admissionChecksStrategy:
    admissionChecks: [{name: taintwise}]
  resourceGroups:
    - coveredResources: [cpu, example.com/gpu]
      flavors:
        - name: gpu
          resources: [{name: cpu, nominalQuota: 320}, {name: example.com/gpu, nominalQuota: 40}]
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata: {name: training, namespace: default}
spec: {clusterQueue: training}
