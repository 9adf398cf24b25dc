{{- if (.Values.serviceAccount).create }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "postern.serviceAccount" . | toJson }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "postern.selector" . | nindent 4 }}
  {{- with (.Values.serviceAccount).annotations }}
  annotations: {{ toJson . }}
  {{- end }}
automountServiceAccountToken: false
{{- end }}
