{{- define "taintwise.autoscalerRules" }}
- {apiGroups: [""], resources: [nodes], verbs: [get, list, watch, update]}
- {apiGroups: [""], resources: [pods], verbs: [get, list, watch]}
- {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
- {apiGroups: [""], resources: [events], verbs: [create, patch]}
- apiGroups: [""]
  resources: [namespaces, services, replicationcontrollers, persistentvolumes, persistentvolumeclaims]
  verbs: [list, watch]
- {apiGroups: [apps], resources: [daemonsets, replicasets, statefulsets], verbs: [list, watch]}
- {apiGroups: [batch], resources: [jobs], verbs: [list, watch]}
- {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
- apiGroups: [storage.k8s.io]
  resources: [storageclasses, csinodes, csidrivers, csistoragecapacities, volumeattachments]
  verbs: [list, watch]
- {apiGroups: [resource.k8s.io], resources: [resourceslices, resourceclaims, deviceclasses], verbs: [list, watch]}
{{- end }}

{{/* Its lease and its status, in the release's namespace. */}}
{{- define "taintwise.leaderRules" }}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [cluster-autoscaler], verbs: [get, update]}
- {apiGroups: [""], resources: [configmaps], verbs: [create, list, watch]}
- {apiGroups: [""], resources: [configmaps], resourceNames: [cluster-autoscaler-status], verbs: [get, update, delete]}
{{- end }}

{{/* What taintwise reads beyond the autoscaler's kinds. */}}
{{- define "taintwise.readRules" }}
- {apiGroups: [resource.k8s.io], resources: [resourceclaimtemplates, devicetaintrules], verbs: [list, watch]}
- {apiGroups: [apps], resources: [deployments], verbs: [list, watch]}
- {apiGroups: [scheduling.k8s.io], resources: [priorityclasses, podgroups], verbs: [list, watch]}
- {apiGroups: [readiness.node.x-k8s.io], resources: [nodereadinessrules], verbs: [list, watch]}
- {apiGroups: [jobset.x-k8s.io], resources: [jobsets], verbs: [list, watch]}
- {apiGroups: [kueue.x-k8s.io], resources: [topologies, resourceflavors, workloads], verbs: [list, watch]}
- {apiGroups: [""], resources: [podtemplates], verbs: [list]}
- {apiGroups: [batch], resources: [cronjobs], verbs: [list]}
- {apiGroups: [autoscaling.x-k8s.io], resources: [provisioningrequests], verbs: [list]}
- {apiGroups: [leaderworkerset.x-k8s.io], resources: [leaderworkersets], verbs: [list]}
- {apiGroups: [workload.codeflare.dev], resources: [appwrappers], verbs: [list]}
- {apiGroups: [ray.io], resources: [rayclusters, rayjobs, rayservices], verbs: [list]}
- apiGroups: [kubeflow.org]
  resources: [mpijobs, pytorchjobs, tfjobs, jaxjobs, xgboostjobs, paddlejobs]
  verbs: [list]
- {apiGroups: [trainer.kubeflow.org], resources: [trainjobs, trainingruntimes, clustertrainingruntimes], verbs: [list]}
{{- end }}

{{/* The ConfigMaps are named after the groups, which a back end discovers, so they cannot be listed here. */}}
{{- define "taintwise.stateRules" }}
- {apiGroups: [""], resources: [configmaps], verbs: [list, watch, create, update]}
{{- end }}

{{- define "taintwise.protectionRules" }}
- {apiGroups: [""], resources: [nodes], verbs: [patch]}
{{- end }}

{{- define "taintwise.provisioningRules" }}
- {apiGroups: [autoscaling.x-k8s.io], resources: [provisioningrequests], verbs: [list, watch]}
- {apiGroups: [autoscaling.x-k8s.io], resources: [provisioningrequests/status], verbs: [patch]}
- {apiGroups: [""], resources: [podtemplates], verbs: [list, watch]}
- {apiGroups: [""], resources: [nodes], verbs: [patch]}
{{- end }}

{{- define "taintwise.repairRules" }}
- {apiGroups: [""], resources: [nodes], verbs: [patch]}
- {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
{{- end }}

{{/* Not empty if repair is on for any group. */}}
{{- define "taintwise.repairs" }}
{{- if (.Values.config.repair).enabled }}on{{ end }}
{{- range .Values.config.nodeGroups }}{{ if (.repair).enabled }}on{{ end }}{{ end }}
{{- end }}

{{- define "taintwise.simulatedRules" }}
- {apiGroups: [""], resources: [nodes], verbs: [create, patch, delete]}
- {apiGroups: [""], resources: [pods], verbs: [delete]}
- {apiGroups: [""], resources: [nodes/status, pods/status], verbs: [patch]}
- {apiGroups: [storage.k8s.io], resources: [csinodes], verbs: [create, delete]}
- {apiGroups: [resource.k8s.io], resources: [resourceslices], verbs: [create, patch, delete]}
{{- end }}

{{- define "taintwise.clusterApiRules" }}
{{- $group := .Values.config.backend.apiGroup | default "cluster.x-k8s.io" | quote }}
- {apiGroups: [{{ $group }}], resources: [machinedeployments, machinesets], verbs: [get, list, watch]}
- {apiGroups: [{{ $group }}], resources: [machinedeployments/scale, machinesets/scale], verbs: [patch]}
- {apiGroups: [{{ $group }}], resources: [machines], verbs: [get, list, watch, patch]}
{{- if include "taintwise.repairs" . }}
- {apiGroups: [{{ $group }}], resources: [machines], verbs: [delete]}
{{- end }}
- {apiGroups: [{{ $group }}], resources: [machinepools], verbs: [list, watch]}
{{- with .Values.rbac.infrastructureGroups }}
- {apiGroups: {{ toJson . }}, resources: ["*"], verbs: [get]}
{{- end }}
{{- end }}

{{/* A role and its binding. Takes the root, a name's ending, a namespace (empty: the cluster) and the rules. */}}
{{- define "taintwise.grant" }}
{{- $root := index . 0 }}
{{- $name := printf "%s:%s" (include "taintwise.wideName" $root) (index . 1) }}
{{- $namespace := index . 2 }}
{{- $role := ternary "ClusterRole" "Role" (empty $namespace) }}
{{- $metadata := dict "name" $name "labels" (include "taintwise.labels" $root | fromYaml) }}
{{- if $namespace }}{{ $_ := set $metadata "namespace" $namespace }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $role }}
metadata: {{ toJson $metadata }}
rules:
  {{- index . 3 | trim | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $role }}Binding
metadata: {{ toJson $metadata }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $role }}, name: {{ quote $name }}}
subjects:
  - kind: ServiceAccount
    name: {{ include "taintwise.serviceAccount" $root }}
    namespace: {{ $root.Release.Namespace | quote }}
{{- end }}
