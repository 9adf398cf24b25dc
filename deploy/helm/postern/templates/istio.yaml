{{- if eq .Values.mesh "istio" }}
# A 502 or 504 tells of a receiver, not of the gateway. A retry would deliver
# twice, and an ejection would let one broken receiver stop every tenant.
{{- if not (.Values.tls).secretName }}
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata:
  {{- include "postern.metadata" . | nindent 2 }}
spec:
  hosts: [{{ .Release.Name | quote }}]
  http:
    {{- range empty (.Values.portal).url | ternary (list 8470) (list 8470 8472) }}
    - match: [{port: {{ . }}}]
      retries: {attempts: 0}
      route:
        - destination:
            host: {{ $.Release.Name | quote }}
            port: {number: {{ . }}}
    {{- end }}
---
{{- end }}
apiVersion: networking.istio.io/v1
kind: DestinationRule
metadata:
  {{- include "postern.metadata" . | nindent 2 }}
spec:
  host: {{ .Release.Name | quote }}
  trafficPolicy:
    outlierDetection:
      consecutive5xxErrors: 0
      consecutiveGatewayErrors: 0
{{- if .Values.clients }}
---
apiVersion: security.istio.io/v1
kind: AuthorizationPolicy
metadata:
  {{- include "postern.metadata" . | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "postern.selector" . | nindent 6 }}
  action: ALLOW
  rules:
    - from:
        {{- range $namespace, $client := .Values.clients }}
        {{- with $client.serviceAccounts }}
        - source:
            principals:
              {{- range . }}
              - {{ printf "*/ns/%s/sa/%s" $namespace . | quote }}
              {{- end }}
        {{- else }}
        - source: {namespaces: [{{ toJson $namespace }}]}
        {{- end }}
        {{- end }}
        {{- with .Values.networkPolicy.clientNamespaces }}
        - source: {namespaces: {{ toJson . }}}
        {{- end }}
      to:
        - operation: {ports: {{ include "postern.ports" . | splitList "," | toJson }}}
    # A scraper or an ingress controller may be outside the mesh. The NetworkPolicy says who it is.
    - to:
        - operation: {ports: ["9470"{{ if (.Values.portal).url }}, "8472"{{ end }}]}
{{- end }}
{{- end }}
