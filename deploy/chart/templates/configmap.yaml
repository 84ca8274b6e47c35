apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "taintwise.metadata" . | nindent 2 }}
data:
  config.json: |
    {{- include "taintwise.config" . | nindent 4 }}
