{{/* Helm removes a value that is set to null. So a map's field is read as (.Values.map).field, which is then empty. */}}

{{- define "postern.selector" -}}
app.kubernetes.io/name: postern
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "postern.metadata" -}}
name: {{ .Release.Name | quote }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "postern.selector" . | nindent 2 }}
{{- end }}

{{/* The ports that clients call. */}}
{{- define "postern.ports" -}}
8470{{ if .Values.forwardProxy }},8471{{ end }}
{{- end }}

{{/* A caller that is in Linkerd's mesh arrives at the proxy's own port. */}}
{{- define "postern.meshPort" -}}
{{ if eq .Values.mesh "linkerd" }}- port: 4143{{ end }}
{{- end }}

{{- define "postern.clientPorts" -}}
{{- range include "postern.ports" . | splitList "," }}
- port: {{ . }}
{{- end }}
{{ include "postern.meshPort" . }}
{{- end }}

{{/* What the gateway and its clients both need: DNS and the mesh's control plane. */}}
{{- define "postern.basicEgress" -}}
- to: {{ toJson .Values.networkPolicy.dns }}
  ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
{{- if ne .Values.mesh "none" }}
{{- $istio := eq .Values.mesh "istio" }}
- to:
    - namespaceSelector:
        matchLabels:
          kubernetes.io/metadata.name: {{ .Values.meshNamespace | default (ternary "istio-system" "linkerd" $istio) | quote }}
  {{- if $istio }}
  ports: [{port: 15012}]
  {{- else }}
  # Identity, destination, policy, and the proxy in front of them.
  ports: [{port: 8080}, {port: 8086}, {port: 8090}, {port: 4143}]
  {{- end }}
{{- end }}
{{- end }}

{{/* The namespaces where a label makes a pod a client, in JSON. */}}
{{- define "postern.labelledNamespaces" -}}
{{ .Values.networkPolicy.clientNamespaces | default (empty .Values.clients | ternary (list .Release.Namespace) list) | toJson }}
{{- end }}

{{/* The ports that Postern may send to. It reads their lists as the binary does. */}}
{{- define "postern.receiverPorts" -}}
- port: 443
{{- $inPolicy := get (include "postern.policy" . | fromYaml) "allow_ports" | default list }}
{{- $lists := dict "settings.POSTERN_ALLOW_PORTS" (get (.Values.settings | default dict) "POSTERN_ALLOW_PORTS") "policy.allow_ports" (join "," $inPolicy) }}
{{- range $name, $list := $lists }}
{{- if ne (toString $list | trim | lower) "none" }}
{{- range regexSplit "[,\\s]+" (toString $list) -1 | compact }}
{{- if not (and (regexMatch "^0*[1-9][0-9]{0,4}$" .) (le (atoi .) 65535)) }}
{{- fail (printf "%s: must be port numbers, such as 8443,9443, or none" $name) }}
{{- end }}
- port: {{ atoi . }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}

{{/* The text of the policy file. */}}
{{- define "postern.policy" -}}
{{- /* Running pods would keep their old policy, and the next one would not start. */ -}}
{{- if kindIs "string" .Values.policy }}
{{- with (fromYaml .Values.policy).Error }}
{{- fail (printf "policy: must be the text of a policy file: %s" .) }}
{{- end }}
{{- end -}}
{{ if kindIs "string" .Values.policy }}{{ .Values.policy }}{{ else }}{{ .Values.policy | default dict | toYaml }}{{ end }}
{{- end }}

{{- define "postern.scheme" -}}
http{{ if (.Values.tls).secretName }}s{{ end }}
{{- end }}

{{- define "postern.serviceAccount" -}}
{{ (.Values.serviceAccount).name | default (empty (.Values.serviceAccount).create | ternary "default" .Release.Name) }}
{{- end }}

{{/* The keys of the Secret that are mounted. */}}
{{- define "postern.secretKeys" -}}
{{ if .Values.token }}token{{ end }} {{ if .Values.postgres }}database-url master-key{{ end }} {{ if .Values.redis }}redis-url{{ end }}
{{- end }}
