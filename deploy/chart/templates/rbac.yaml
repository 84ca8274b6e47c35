{{- /* One role for each purpose. The two containers share the pod's service account, and so all of them. */}}
{{- if .Values.rbac.create }}
{{- $config := include "taintwise.config" . | fromJson }}
{{- $backend := $config.backend }}
{{- include "taintwise.grant" (list . "autoscaler" "" (include "taintwise.autoscalerRules" .)) }}
{{- include "taintwise.grant" (list . "leader" .Release.Namespace (include "taintwise.leaderRules" .)) }}
{{- include "taintwise.grant" (list . "read" "" (include "taintwise.readRules" .)) }}
{{- include "taintwise.grant" (list . "state" $config.stateNamespace (include "taintwise.stateRules" .)) }}
{{- if ($config.drain).protectNodes }}
{{- include "taintwise.grant" (list . "protection" "" (include "taintwise.protectionRules" .)) }}
{{- end }}
{{- if ($config.provisioning).enabled }}
{{- include "taintwise.grant" (list . "provisioning" "" (include "taintwise.provisioningRules" .)) }}
{{- end }}
{{- if include "taintwise.repairs" . }}
{{- include "taintwise.grant" (list . "repair" "" (include "taintwise.repairRules" .)) }}
{{- end }}
{{- if eq $backend.kind "simulated" }}
{{- include "taintwise.grant" (list . "simulated" "" (include "taintwise.simulatedRules" .)) }}
{{- end }}
{{- /* With a kubeconfig of its own, the back end's rights are in the management cluster. */}}
{{- if and (eq $backend.kind "cluster-api") (not $backend.kubeconfig) }}
{{- $namespaces := list }}
{{- range $backend.discovery }}{{ $namespaces = append $namespaces (.namespace | default "") }}{{ end }}
{{- range ternary (list "") (uniq $namespaces) (or (empty $namespaces) (has "" $namespaces)) }}
{{- include "taintwise.grant" (list $ "cluster-api" . (include "taintwise.clusterApiRules" $)) }}
{{- end }}
{{- end }}
{{- with .Values.rbac.extraRules }}
{{- include "taintwise.grant" (list $ "extra" "" (toYaml .)) }}
{{- end }}
{{- end }}
