{{- if and .Values.clients (not .Values.networkPolicy.enabled) (ne .Values.mesh "istio") }}
{{- fail "clients: holds nobody while networkPolicy.enabled is false" }}
{{- end }}
{{- if .Values.networkPolicy.enabled }}
{{- $labelled := include "postern.labelledNamespaces" . | fromJsonArray }}
{{- $clients := .Values.clients | default dict }}
{{- if hasKey $clients .Release.Namespace }}
{{- fail (printf "clients.%s: a pod here could take the gateway's labels, and its way out; install the gateway in a namespace of its own" .Release.Namespace) }}
{{- end }}
{{- range $namespace := concat (keys $clients | sortAlpha) $labelled }}
{{- if and (hasKey $clients $namespace) (has $namespace $labelled) }}
{{- fail (printf "clients.%s: is in networkPolicy.clientNamespaces too; keep one" $namespace) }}
{{- end }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ printf "%s-clients" $.Release.Name | quote }}
  namespace: {{ toJson $namespace }}
spec:
  # This makes the gateway these pods' only way out.
  {{- if hasKey $clients $namespace }}
  podSelector: {}
  {{- else }}
  podSelector:
    matchLabels:
      postern/client: {{ $.Release.Name | quote }}
  {{- end }}
  policyTypes: [Egress]
  egress:
    {{- include "postern.basicEgress" $ | nindent 4 }}
    - to:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: {{ $.Release.Namespace | quote }}
          podSelector:
            matchLabels:
              {{- include "postern.selector" $ | nindent 14 }}
      ports:
        {{- include "postern.clientPorts" $ | trim | nindent 8 }}
    {{- range concat ($.Values.networkPolicy.clientEgress | default list) (dig $namespace "egress" list $clients) }}
    - {{ toJson . }}
    {{- end }}
{{- end }}
{{- end }}
