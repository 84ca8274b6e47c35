{{- $config := include "taintwise.config" . | fromJson }}
{{- $engine := .Values.engine }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "taintwise.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  # The old pod leads until the new one has read the cluster. A new pod that cannot start replaces nothing.
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      {{- include "taintwise.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "taintwise.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      annotations:
        # The rest of the configuration reloads in place.
        taintwise.dev/restart-on: {{ pick $config "backend" "stateNamespace" "autoscalerVersion" | toJson | sha256sum | quote }}
        {{- $usual := dict "cluster-autoscaler.kubernetes.io/safe-to-evict" "false" }}
        {{- merge (deepCopy .Values.podAnnotations) $usual | toYaml | nindent 8 }}
    spec:
      serviceAccountName: {{ include "taintwise.serviceAccount" . }}
      priorityClassName: {{ .Values.priorityClassName | quote }}
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      {{- if .Values.affinity }}
      affinity: {{ toJson .Values.affinity }}
      {{- else }}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    {{- include "taintwise.selector" . | nindent 20 }}
      {{- end }}
      securityContext:
        {{- $restricted := dict "runAsNonRoot" true "seccompProfile" (dict "type" "RuntimeDefault") }}
        {{- mergeOverwrite $restricted (.Values.podSecurityContext | default dict) | toYaml | nindent 8 }}
      initContainers:
        # A native sidecar: the autoscaler starts once its startup probe has passed, and stops before it does.
        - name: taintwise
          restartPolicy: Always
          {{- $repository := required "set image.repository to the image that you built from the Dockerfile" .Values.image.repository }}
          image: {{ printf "%s:%s" $repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [taintwise]
          args:
            - serve
            - --config=/etc/taintwise/config/config.json
            - --autoscaler-dir=/run/taintwise
            - --listen=127.0.0.1:8086
            - --view-listen=127.0.0.1:8087
            - --expander-listen=127.0.0.1:8088
            - --metrics-listen=0.0.0.0:8089
            - --log-format={{ .Values.taintwise.logFormat }}
            - --log-level={{ .Values.taintwise.logLevel }}
            {{- if $engine.enabled }}
            - --engine-listen=0.0.0.0:8090
            {{- if $engine.tlsSecret }}
            - --engine-cert=/etc/taintwise/engine/tls.crt
            - --engine-key=/etc/taintwise/engine/tls.key
            {{- if $engine.requireClientCertificate }}
            - --engine-client-ca=/etc/taintwise/engine/ca.crt
            {{- end }}
            {{- else if $engine.allowPlaintext }}
            - --allow-plaintext
            {{- else }}
            {{- fail "engine.enabled needs engine.tlsSecret, or else engine.allowPlaintext" }}
            {{- end }}
            {{- end }}
            {{- range .Values.taintwise.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env: {{ toJson .Values.taintwise.extraEnv }}
          ports:
            - {name: metrics, containerPort: 8089}
            {{- if $engine.enabled }}
            - {name: engine, containerPort: 8090}
            {{- end }}
          # Half an hour: a restart would only begin the first sync again.
          startupProbe:
            httpGet: {path: /startupz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 900
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /livez, port: metrics}
            timeoutSeconds: 10
            failureThreshold: 6
          resources: {{ toJson .Values.taintwise.resources }}
          securityContext:
            {{- include "taintwise.containerSecurity" . | nindent 12 }}
          volumeMounts:
            - {name: handover, mountPath: /run/taintwise}
            # Reading a kubeconfig, such as a management cluster's, takes a temporary folder.
            - {name: scratch, mountPath: /tmp}
            - {name: config, mountPath: /etc/taintwise/config, readOnly: true}
            {{- if and $engine.enabled $engine.tlsSecret }}
            - {name: engine-tls, mountPath: /etc/taintwise/engine, readOnly: true}
            {{- end }}
            {{- range .Values.taintwise.extraVolumeMounts }}
            - {{ toJson . }}
            {{- end }}
      containers:
        - name: cluster-autoscaler
          {{- with .Values.autoscaler }}
          image: {{ printf "%s:%s" .image.repository (.image.tag | default (printf "v%s" (trimPrefix "v" .version))) | quote }}
          imagePullPolicy: {{ .image.pullPolicy }}
          {{- end }}
          command: [/cluster-autoscaler]
          args:
            {{- include "taintwise.autoscalerFlags" . | trim | nindent 12 }}
            - --namespace={{ .Release.Namespace }}
            - --address=:8085
            {{- range .Values.autoscaler.extraArgs }}
            - {{ quote . }}
            {{- end }}
          {{- with .Values.autoscaler.extraEnv }}
          env: {{ toJson . }}
          {{- end }}
          ports:
            - {name: ca-metrics, containerPort: 8085}
          livenessProbe:
            httpGet: {path: /health-check, port: ca-metrics}
            timeoutSeconds: 10
          resources: {{ toJson .Values.autoscaler.resources }}
          securityContext:
            {{- include "taintwise.containerSecurity" . | nindent 12 }}
          volumeMounts:
            - {name: handover, mountPath: /run/taintwise, readOnly: true}
      volumes:
        # It outlives a restart of either container, so the certificate that the autoscaler has read stays good.
        - name: handover
          emptyDir: {medium: Memory, sizeLimit: 16Mi}
        - name: scratch
          emptyDir: {medium: Memory, sizeLimit: 16Mi}
        - name: config
          configMap: {name: {{ include "taintwise.name" . }}}
        {{- if and $engine.enabled $engine.tlsSecret }}
        - name: engine-tls
          secret: {secretName: {{ quote $engine.tlsSecret }}}
        {{- end }}
        {{- range .Values.extraVolumes }}
        - {{ toJson . }}
        {{- end }}
