{{- $policy := .Values.networkPolicy }}
{{- if $policy.enabled }}
{{- if and (or .Values.postgres .Values.redis) (not $policy.gatewayEgress) }}
{{- fail "networkPolicy.gatewayEgress: needs a rule that reaches PostgreSQL and Redis; values.yaml has an example" }}
{{- end }}
{{- $tokens := .Values.serviceAccountTokens | default dict }}
{{- if and $tokens.enabled (contains "//kubernetes.default" $tokens.issuer) (not $policy.apiServerEgress) (not $policy.ciliumAPIServer) }}
{{- fail "networkPolicy.apiServerEgress: needs a rule that reaches the API server; values.yaml has an example" }}
{{- end }}
{{- if and (.Values.portal).url (not $policy.portalIngress) }}
{{- fail "networkPolicy.portalIngress: needs to name who may call the portal; values.yaml has an example" }}
{{- end }}
{{- $labelled := include "postern.labelledNamespaces" . | fromJsonArray }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "postern.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "postern.selector" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        {{- with .Values.clients }}
        - namespaceSelector:
            matchExpressions:
              - {key: kubernetes.io/metadata.name, operator: In, values: {{ keys . | sortAlpha | toJson }}}
        {{- end }}
        {{- if $labelled }}
        - namespaceSelector:
            matchExpressions:
              - {key: kubernetes.io/metadata.name, operator: In, values: {{ toJson $labelled }}}
          podSelector:
            matchLabels:
              postern/client: {{ .Release.Name | quote }}
        {{- end }}
      ports:
        {{- include "postern.clientPorts" . | trim | nindent 8 }}
    - from: {{ toJson $policy.scrapers }}
      ports:
        - port: 9470
        {{- include "postern.meshPort" . | nindent 8 }}
    {{- if (.Values.portal).url }}
    - from: {{ toJson $policy.portalIngress }}
      ports:
        - port: 8472
        {{- include "postern.meshPort" . | nindent 8 }}
    {{- end }}
  egress:
    {{- include "postern.basicEgress" . | nindent 4 }}
    # A second fence around the usual inner ranges. Postern's own table is finer.
    - to:
        - ipBlock:
            cidr: 0.0.0.0/0
            except: [10.0.0.0/8, 100.64.0.0/10, 168.63.129.16/32, 169.254.0.0/16, 172.16.0.0/12, 192.168.0.0/16, 198.18.0.0/15, 240.0.0.0/4]
        - ipBlock: {cidr: "2000::/3"}
        - ipBlock: {cidr: "64:ff9b::/96"}
      ports:
        {{- include "postern.receiverPorts" . | nindent 8 }}
    {{- range concat ($policy.gatewayEgress | default list) ($policy.apiServerEgress | default list) }}
    - {{ toJson . }}
    {{- end }}
{{- if $policy.ciliumAPIServer }}
---
apiVersion: cilium.io/v2
kind: CiliumNetworkPolicy
metadata:
  {{- include "postern.metadata" . | nindent 2 }}
spec:
  endpointSelector:
    matchLabels:
      {{- include "postern.selector" . | nindent 6 }}
  egress:
    - toEntities: [kube-apiserver]
{{- end }}
{{- end }}
