{{- define "taintwise.name" -}}
{{- ternary .Release.Name (printf "%s-taintwise" .Release.Name) (contains "taintwise" .Release.Name) | trunc 56 | trimSuffix "-" -}}
{{- end }}

{{/* For objects outside the release's namespace, which another release of the same name must not share. */}}
{{- define "taintwise.wideName" -}}
{{ .Release.Namespace }}:{{ include "taintwise.name" . }}
{{- end }}

{{- define "taintwise.serviceAccount" -}}
{{ .Values.serviceAccount.name | default (include "taintwise.name" .) }}
{{- end }}

{{- define "taintwise.selector" -}}
app.kubernetes.io/name: taintwise
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "taintwise.labels" -}}
{{ include "taintwise.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "taintwise.metadata" -}}
name: {{ include "taintwise.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "taintwise.labels" . | nindent 2 }}
{{- end }}

{{/* The configuration file, as JSON. */}}
{{- define "taintwise.config" -}}
{{- $config := deepCopy .Values.config }}
{{- $version := semver .Values.autoscaler.version }}
{{- $release := printf "%d.%d" $version.Major $version.Minor }}
{{- if semverCompare "<1.34.0" .Values.autoscaler.version }}
  {{- fail "autoscaler.version is too old for the cluster view; choose 1.34.0 or later" }}
{{- end }}
{{- if not (has ($config.backend).kind (list "aws" "cluster-api" "grpc" "simulated" "none")) }}
  {{- fail "set config.backend.kind to aws, cluster-api, grpc or simulated, or to none" }}
{{- end }}
{{- /* The server refuses these too, but only once the pod runs. The kubelet would expand $(NAME) in a flag. */}}
{{- range $key, $texts := merge (pick $config "allowedSchedulerNames" "bypassedSchedulerNames") ($config.taints | default dict) }}
  {{- range $texts }}
    {{- if regexMatch `[\pC\p{Zl}\p{Zp}]|\$\(` (toString .) }}
      {{- fail (printf "%s has %q, with an invisible character or $( in it; remove that" $key .) }}
    {{- end }}
  {{- end }}
{{- end }}
{{- with $config.autoscalerVersion }}
  {{- if not (hasPrefix (printf "%s." $release) (printf "%v." . | trimPrefix "v")) }}
    {{- fail "config.autoscalerVersion contradicts autoscaler.version; remove the first" }}
  {{- end }}
{{- end }}
{{- $_ := set $config "autoscalerVersion" $release }}
{{- $_ := set $config "stateNamespace" ($config.stateNamespace | default .Release.Namespace) }}
{{- toPrettyJson $config }}
{{- end }}

{{- define "taintwise.containerSecurity" -}}
allowPrivilegeEscalation: false
readOnlyRootFilesystem: true
capabilities: {drop: [ALL]}
{{- end }}
