# The image that you built from the Dockerfile. None is published.
image:
  repository: ""
  tag: ""  # empty: the chart's appVersion
  pullPolicy: IfNotPresent
imagePullSecrets: []

# taintwise's configuration file. `backend.kind` is required. The chart sets `autoscalerVersion` from
# `autoscaler.version`, and `stateNamespace` defaults to the release's namespace.
config: {}

# Only the replica whose autoscaler holds the lease acts.
replicas: 1

autoscaler:
  version: 1.36.1  # 1.34 or later
  image:
    repository: registry.k8s.io/autoscaling/cluster-autoscaler
    tag: ""  # empty: v and the version
    pullPolicy: IfNotPresent
  extraArgs: []  # such as --scale-down-unneeded-time=20m
  extraEnv: []  # such as HTTPS_PROXY
  resources:
    requests: {cpu: 200m, memory: 512Mi}

taintwise:
  logFormat: json
  logLevel: info
  extraArgs: []
  extraEnv: []
  extraVolumeMounts: []  # for a back end's certificates or kubeconfig
  resources:
    requests: {cpu: 200m, memory: 512Mi}

# A Service for the read-only Engine API. The provider's port never leaves the pod.
engine:
  enabled: false
  tlsSecret: ""  # a Secret with tls.crt and tls.key
  requireClientCertificate: true  # from the authority in that Secret's ca.crt
  allowPlaintext: false  # instead of tlsSecret

# These two need the Prometheus Operator.
podMonitor:
  enabled: false
  labels: {}
prometheusRule:
  enabled: false
  labels: {}
# A ConfigMap with a Grafana dashboard. The label is the one that Grafana's sidecar looks for.
dashboard:
  enabled: false
  labels: {grafana_dashboard: "1"}

serviceAccount:
  create: true
  name: ""  # empty: the release's
  annotations: {}  # with the aws back end, such as eks.amazonaws.com/role-arn

rbac:
  create: true
  # With the cluster-api back end, the API groups of your infrastructure machine templates.
  infrastructureGroups: [infrastructure.cluster.x-k8s.io]
  extraRules: []  # cluster-wide, for autoscaler features that extraArgs turns on

extraVolumes: []
podAnnotations: {}
podLabels: {}
priorityClassName: system-cluster-critical
# Outside kube-system, GKE admits that class only with a ResourceQuota for it.
resourceQuota:
  create: true
# On OpenShift, set these three to null.
podSecurityContext:
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
nodeSelector: {}
tolerations: []
affinity: {}  # empty: replicas prefer different nodes
