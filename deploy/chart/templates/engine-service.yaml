{{- if .Values.engine.enabled }}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "taintwise.name" . }}-engine
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "taintwise.labels" . | nindent 4 }}
spec:
  selector:
    {{- include "taintwise.selector" . | nindent 4 }}
  ports:
    - {name: grpc, port: 8090, targetPort: 8090}
{{- end }}
