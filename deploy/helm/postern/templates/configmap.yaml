{{- $own := dict "POSTERN_LISTEN" "0.0.0.0:8470" "POSTERN_METRICS_LISTEN" "0.0.0.0:9470" }}
{{- if .Values.token }}
{{- $_ := set $own "POSTERN_TOKEN_FILE" "/run/postern/token" }}
{{- else if not (or (include "postern.policy" . | fromYaml).callers (hasKey (.Values.settings | default dict) "POSTERN_POLICY_FILE")) }}
{{- fail "token: can be false only if the policy has callers" }}
{{- end }}
{{- if .Values.postgres }}
{{- $_ := set $own "POSTERN_DATABASE_URL_FILE" "/run/postern/database-url" }}
{{- $_ := set $own "POSTERN_MASTER_KEY_FILE" "/run/postern/master-key" }}
{{- else }}
{{- $_ := set $own "POSTERN_DATABASE_URL" "off" }}
{{- end }}
{{- if .Values.redis }}
{{- $_ := set $own "POSTERN_REDIS_URL_FILE" "/run/postern/redis-url" }}
{{- end }}
{{- if .Values.forwardProxy }}
{{- $_ := set $own "POSTERN_PROXY_LISTEN" "0.0.0.0:8471" }}
{{- end }}
{{- with (.Values.portal).url }}
{{- if not $.Values.postgres }}
{{- fail "portal.url: the portal needs a database; set postgres=true" }}
{{- end }}
{{- $_ := set $own "POSTERN_PORTAL_LISTEN" "0.0.0.0:8472" }}
{{- $_ := set $own "POSTERN_PORTAL_URL" . }}
{{- end }}
{{- if .Values.policy }}
{{- $_ := set $own "POSTERN_POLICY_FILE" "/run/postern-policy/policy.yaml" }}
{{- end }}
{{- if (.Values.serviceAccountTokens).enabled }}
{{- $_ := set $own "POSTERN_JWT_ISSUER" (.Values.serviceAccountTokens).issuer }}
{{- $_ := set $own "POSTERN_JWT_AUDIENCE" (.Values.serviceAccountTokens).audience }}
{{- end }}
{{- if (.Values.tls).secretName }}
{{- $_ := set $own "POSTERN_TLS_CERT_FILE" "/run/postern-tls/tls.crt" }}
{{- $_ := set $own "POSTERN_TLS_KEY_FILE" "/run/postern-tls/tls.key" }}
{{- end }}
{{- if (.Values.tls).clientCertificates }}
{{- $_ := required "tls.secretName: is needed by tls.clientCertificates" (.Values.tls).secretName }}
{{- $_ := set $own "POSTERN_TLS_CLIENT_CA_FILE" "/run/postern-tls/ca.crt" }}
{{- end }}

{{- $reserved := list "POSTERN_PROXY_LISTEN" "POSTERN_PORTAL_LISTEN" "POSTERN_PORTAL_URL" "POSTERN_TOKEN" "POSTERN_DATABASE_URL" "POSTERN_MASTER_KEY" "POSTERN_REDIS_URL" }}
{{- range $group := list "settings" "secretSettings" }}
{{- range $name, $_ := get $.Values $group | default dict }}
{{- if or (hasKey $own $name) (has (trimSuffix "_FILE" $name) $reserved) }}
{{- fail (printf "%s.%s: the chart sets this from its other values; see values.yaml" $group $name) }}
{{- end }}
{{- end }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "postern.metadata" . | nindent 2 }}
data:
  {{- toYaml $own | nindent 2 }}
  {{- range $name, $value := .Values.settings }}
  {{- /* A URL may have its secret before the host or in the query, and a connection string after "password=". */}}
  {{- $isSecret := regexMatch "(?i)(_KEY|_MASTER_KEYS|_TOKEN|_SECRET|PASSWORD|_INBOX_URL|^OTEL_.*_HEADERS)$" $name }}
  {{- $isURL := regexMatch "(?i)_(URL|PROXY|ENDPOINT|KEYS)$" $name }}
  {{- if or $isSecret (and $isURL (regexMatch "(?i)[@?]|password *=" (toString $value))) }}
  {{- fail (printf "settings.%s: a ConfigMap is no place for a secret; use secretSettings" $name) }}
  {{- end }}
  {{- /* Printed as text, a million would be 1e+06. */}}
  {{ toJson $name }}: {{ kindIs "string" $value | ternary $value (toJson $value) | toJson }}
  {{- end }}
