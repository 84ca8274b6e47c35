{{- /* Outside kube-system, GKE admits a pod of these classes only if a quota covers the class. */}}
{{- $isCritical := has .Values.priorityClassName (list "system-cluster-critical" "system-node-critical") }}
{{- if and (.Values.resourceQuota).create $isCritical (ne .Release.Namespace "kube-system") }}
apiVersion: v1
kind: ResourceQuota
metadata:
  {{- include "taintwise.metadata" . | nindent 2 }}
spec:
  # It is there to permit, not to limit, and it counts other workloads of the class too.
  hard: {pods: 1G}
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: [{{ .Values.priorityClassName }}]}
{{- end }}
