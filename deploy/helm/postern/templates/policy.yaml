{{- if .Values.policy }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ printf "%s-policy" .Release.Name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "postern.selector" . | nindent 4 }}
data:
  policy.yaml: {{ include "postern.policy" . | toJson }}
{{- end }}
