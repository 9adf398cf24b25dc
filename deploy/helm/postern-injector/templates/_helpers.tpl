{{- define "injector.selector" -}}
app.kubernetes.io/name: postern-injector
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "injector.metadata" -}}
name: {{ .Release.Name | quote }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "injector.selector" . | nindent 2 }}
{{- end }}

{{- define "injector.host" -}}
{{ .Release.Name }}.{{ .Release.Namespace }}.svc
{{- end }}

{{/* The text of the policy file. It has no default, since an upgrade that forgot it would then lift every rule. */}}
{{- define "injector.policy" -}}
{{- if not .Values.policy }}
{{- fail "policy: is needed; give --set-file policy=FILE, with {} in the file for only the built-in rules" }}
{{- end -}}
{{ if kindIs "string" .Values.policy }}{{ .Values.policy }}{{ else }}{{ toYaml .Values.policy }}{{ end }}
{{- end }}

{{/* The file that describes the sidecars. */}}
{{- define "injector.config" -}}
{{- $settings := dict }}
{{- range $name, $value := (.Values.sidecar).settings }}
{{- $isSecret := regexMatch "(?i)(_KEY|_MASTER_KEYS|_TOKEN|_SECRET|PASSWORD|_INBOX_URL|^OTEL_.*_HEADERS)$" $name }}
{{- $isURL := regexMatch "(?i)_(URL|PROXY|ENDPOINT|KEYS)$" $name }}
{{- if or $isSecret (and $isURL (regexMatch "(?i)[@?]|password *=" (toString $value))) }}
{{- fail (printf "sidecar.settings.%s: whoever can read a pod would read this secret; use the gateway for that" $name) }}
{{- end }}
{{- /* Printed as text, a million would be 1e+06. */}}
{{- $_ := set $settings $name (kindIs "string" $value | ternary $value (toJson $value)) }}
{{- end }}
{{- $pullSecrets := list }}
{{- range .Values.imagePullSecrets }}
{{- $pullSecrets = append $pullSecrets .name }}
{{- end }}
{{- $config := pick .Values "image" "allow" "noProxy" "mesh" "trustedImages" }}
{{- $_ := set $config "imagePullSecrets" $pullSecrets }}
{{- $_ := set $config "settings" $settings }}
{{- $_ := set $config "resources" (.Values.sidecar).resources }}
{{- $_ := set $config "policyURL" (printf "https://%s:8444/policy" (include "injector.host" .)) }}
{{- toYaml $config }}
{{- end }}

{{/* Where the injector and its check may run. */}}
{{- define "injector.placement" -}}
enableServiceLinks: false
imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
{{- range $key := list "nodeSelector" "tolerations" "priorityClassName" }}
{{- with get $.Values $key }}
{{ $key }}: {{ toJson . }}
{{- end }}
{{- end }}
{{- end }}

{{/* What the injector's container and its check's have in common. */}}
{{- define "injector.container" -}}
image: {{ toJson .Values.image }}
resources: {{ toJson .Values.resources }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  readOnlyRootFilesystem: true
  allowPrivilegeEscalation: false
  capabilities:
    drop: [ALL]
  seccompProfile:
    type: RuntimeDefault
{{- end }}
