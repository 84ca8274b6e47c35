{{/*
The flags that `taintwise serve --autoscaler-dir` writes. The autoscaler's image has no shell that could read
that file, so they are worked out again here, and tests/deploy compares the two.
*/}}
{{- define "taintwise.autoscalerFlags" -}}
{{- $config := .Values.config }}
{{- $version := .Values.autoscaler.version }}
- --cloud-provider=externalgrpc
- --cloud-config=/run/taintwise/cloud-config.yaml
- --expander=grpc,least-waste
- --grpc-expander-url=127.0.0.1:8088
- --grpc-expander-cert=/run/taintwise/tls.crt
- --node-info-cache-expire-time=0s
- --balancing-ignore-label=taintwise.dev/template
- --balancing-ignore-label=taintwise.dev/node-group
- --kubeconfig=/run/taintwise/kubeconfig
- --force-ds
- --leader-elect-lease-duration=90s
- --leader-elect-renew-deadline=60s
{{- if semverCompare "<1.35.0" $version }}
- --enable-dynamic-resource-allocation
{{- end }}
{{- if semverCompare "<1.36.0" $version }}
- --feature-gates=DRADeviceTaints=true
{{- end }}
{{- range ($config.taints).startup }}
- {{ printf "--startup-taint=%s" . | quote }}
{{- end }}
{{- range ($config.taints).status }}
- {{ printf "--status-taint=%s" . | quote }}
{{- end }}
{{- if semverCompare ">=1.36.0" $version }}
{{- range ($config.taints).startupPrefixes }}
- {{ printf "--startup-taint-prefix=%s" . | quote }}
{{- end }}
{{- end }}
{{- with $config.bypassedSchedulerNames }}
- {{ printf "--bypassed-scheduler-names=%s" (join "," .) | quote }}
{{- end }}
{{- $drain := $config.drain | default dict }}
{{- range list
  (list "expendable-pods-priority-cutoff" $config.expendablePodsPriorityCutoff "-10")
  (list "new-pod-scale-up-delay" $config.newPodScaleUpDelay "0s")
  (list "skip-nodes-with-custom-controller-pods" $drain.skipNodesWithCustomControllerPods "true")
  (list "skip-nodes-with-system-pods" $drain.skipNodesWithSystemPods "true")
  (list "skip-nodes-with-local-storage" $drain.skipNodesWithLocalStorage "true")
  (list "blocking-system-pod-distruption-timeout" $drain.blockingSystemPodDisruptionTimeout "1h")
  (list "min-replica-count" $drain.minReplicaCount "0")
  (list "max-node-provision-time" $config.maxNodeProvisionTime "15m")
  (list "max-node-startup-time" (semverCompare ">=1.35.0" $version | ternary $config.maxNodeStartupTime "15m") "15m")
}}
{{- /* Through JSON, since Helm would print a large number with an exponent. */}}
{{- $value := index . 1 | toJson | trimAll "\"" }}
{{- if not (has $value (list "null" (index . 2))) }}
- {{ printf "--%s=%s" (index . 0) $value | quote }}
{{- end }}
{{- end }}
{{- $limits := $config.limits | default dict }}
{{- range list
  (list "max-nodes-total" $limits.maxNodesTotal "")
  (list "max-nodes-per-scaleup" $limits.maxNodesPerScaleup "")
  (list "cores-total" $limits.coresTotal "0:")
  (list "memory-total" $limits.memoryTotal "0:")
}}
{{- $value := index . 1 }}
{{- if $value }}
- {{ printf "--%s=%s" (index . 0) (kindIs "string" $value | ternary $value (print (index . 2) (toJson $value))) | quote }}
{{- end }}
{{- end }}
{{- range $limits.gpuTotal }}
- {{ printf "--gpu-total=%s" . | quote }}
{{- end }}
{{- end }}
