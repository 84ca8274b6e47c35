{{- if .Values.podMonitor.enabled }}
# Pods, not a Service: a pod is unready just when its metrics matter most.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- include "taintwise.metadata" . | nindent 2 }}
    {{- with .Values.podMonitor.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  selector:
    matchLabels:
      {{- include "taintwise.selector" . | nindent 6 }}
  podMetricsEndpoints:
    # A pod is Pending until the first sync ends.
    - {port: metrics, filterRunning: false}
    - {port: ca-metrics}
{{- end }}
{{- if .Values.prometheusRule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "taintwise.metadata" . | nindent 2 }}
    {{- with .Values.prometheusRule.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if .Values.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "taintwise.name" . }}-dashboard
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "taintwise.labels" . | nindent 4 }}
    {{- with .Values.dashboard.labels }}{{ toYaml . | nindent 4 }}{{ end }}
data:
  taintwise.json: {{ .Files.Get "files/dashboard.json" | toJson }}
{{- end }}
