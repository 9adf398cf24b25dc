{{- $opaque := eq .Values.mesh "linkerd" }}
{{- $annotations := (.Values.service).annotations | default dict | deepCopy }}
{{- if $opaque }}
{{- /* Linkerd then sees no status, so it neither retries nor ejects on one. */}}
{{- $_ := set $annotations "config.linkerd.io/opaque-ports" (include "postern.ports" .) }}
{{- end }}
apiVersion: v1
kind: Service
metadata:
  {{- include "postern.metadata" . | nindent 2 }}
  {{- with $annotations }}
  annotations: {{ toJson . }}
  {{- end }}
spec:
  selector:
    {{- include "postern.selector" . | nindent 4 }}
  ports:
    - {name: api, port: 8470, appProtocol: {{ ternary "linkerd.io/opaque" (include "postern.scheme" .) $opaque }}}
    {{- if .Values.forwardProxy }}
    # As HTTP, a mesh would route these requests by the receiver's name.
    - {name: proxy, port: 8471, appProtocol: {{ ternary "linkerd.io/opaque" "tcp" $opaque }}}
    {{- end }}
    {{- if (.Values.portal).url }}
    - {name: portal, port: 8472, appProtocol: {{ include "postern.scheme" . }}}
    {{- end }}
