{{- $scaling := .Values.autoscaling | default dict }}
{{- if $scaling.enabled }}
{{- if gt (int $scaling.minReplicas) (int $scaling.maxReplicas) }}
{{- fail "autoscaling.minReplicas: is above maxReplicas" }}
{{- end }}
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  {{- include "postern.metadata" . | nindent 2 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ .Release.Name | quote }}}
  minReplicas: {{ $scaling.minReplicas }}
  maxReplicas: {{ $scaling.maxReplicas }}
  metrics:
    # Not the whole pod's, since a mesh's proxy may have no request.
    - type: ContainerResource
      containerResource:
        container: postern
        name: cpu
        target: {type: Utilization, averageUtilization: {{ $scaling.targetCPUUtilizationPercentage }}}
    {{- $isServed := or (.Capabilities.APIVersions.Has "custom.metrics.k8s.io/v1beta1") (.Capabilities.APIVersions.Has "custom.metrics.k8s.io/v1beta2") }}
    {{- if eq (toString $scaling.customMetrics) "auto" | ternary $isServed $scaling.customMetrics }}
    {{- $slots := get (.Values.settings | default dict) "POSTERN_CONCURRENCY" | default 3 | toString | trim | atoi }}
    - type: Pods
      pods:
        metric: {name: postern_slots_in_use}
        target: {type: AverageValue, averageValue: {{ mul $slots (required "autoscaling.targetSlotsPercentage: is needed" $scaling.targetSlotsPercentage) 10 }}m}
    {{- if .Values.postgres }}
    # The backlog's size would also count retries that are not due, which no replica can hasten.
    - type: Pods
      pods:
        metric: {name: postern_oldest_due_seconds}
        target: {type: AverageValue, averageValue: {{ required "autoscaling.targetLateSeconds: is needed" $scaling.targetLateSeconds | quote }}}
    {{- end }}
    {{- end }}
{{- end }}
