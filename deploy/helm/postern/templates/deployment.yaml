{{- $keys := include "postern.secretKeys" . | splitList " " | compact }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "postern.metadata" . | nindent 2 }}
spec:
  {{- if not (.Values.autoscaling).enabled }}
  replicas: {{ .Values.replicas }}
  {{- end }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      {{- include "postern.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "postern.podLabels" . | nindent 8 }}
      annotations:
        {{- include "postern.podAnnotations" . | nindent 8 }}
    spec:
      serviceAccountName: {{ include "postern.serviceAccount" . | toJson }}
      # Postern reads the cluster's keys with it. A mesh's proxy gets a token of its own.
      automountServiceAccountToken: {{ (.Values.serviceAccountTokens).enabled | default false }}
      {{- include "postern.placement" . | nindent 6 }}
      {{- with .Values.affinity }}
      affinity: {{ toJson . }}
      {{- end }}
      # Attempts on the wire may finish, and the longest takes 120 s.
      terminationGracePeriodSeconds: 145
      topologySpreadConstraints:
        {{- range .Values.topologySpreadConstraints }}
        {{- $selector := .labelSelector | default (dict "matchLabels" (include "postern.selector" $ | fromYaml)) }}
        - {{ set (deepCopy .) "labelSelector" $selector | toJson }}
        {{- end }}
      containers:
        - name: postern
          image: {{ toJson .Values.image }}
          envFrom:
            - configMapRef:
                name: {{ .Release.Name | quote }}
          {{- with .Values.secretSettings }}
          env:
            {{- range $name, $key := . }}
            - name: {{ toJson $name }}
              valueFrom:
                secretKeyRef: {name: {{ toJson $.Values.secretName }}, key: {{ toJson $key }}}
            {{- end }}
          {{- end }}
          ports:
            - {name: api, containerPort: 8470}
            {{- if .Values.forwardProxy }}
            - {name: proxy, containerPort: 8471}
            {{- end }}
            {{- if (.Values.portal).url }}
            - {name: portal, containerPort: 8472}
            {{- end }}
            - {name: postern-metrics, containerPort: 9470}
          startupProbe:
            httpGet: {path: /readyz, port: 9470}
            periodSeconds: 1
            failureThreshold: 120
          readinessProbe:
            httpGet: {path: /readyz, port: 9470}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: 9470}
            periodSeconds: 20
            timeoutSeconds: 5
          lifecycle:
            # Calls keep coming until every node has dropped the endpoint.
            preStop:
              sleep: {seconds: 5}
          resources: {{ toJson .Values.resources }}
          securityContext:
            {{- include "postern.securityContext" . | nindent 12 }}
          volumeMounts:
            {{- if $keys }}
            - {name: secrets, mountPath: /run/postern, readOnly: true}
            {{- end }}
            {{- if .Values.policy }}
            - {name: postern-policy, mountPath: /run/postern-policy, readOnly: true}
            {{- end }}
            {{- if (.Values.tls).secretName }}
            - {name: postern-tls, mountPath: /run/postern-tls, readOnly: true}
            {{- end }}
            {{- range .Values.volumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        {{- with $keys }}
        - name: secrets
          secret:
            secretName: {{ toJson $.Values.secretName }}
            items:
              {{- range . }}
              - {key: {{ . }}, path: {{ . }}}
              {{- end }}
        {{- end }}
        {{- if .Values.policy }}
        - name: postern-policy
          configMap:
            name: {{ printf "%s-policy" .Release.Name | quote }}
        {{- end }}
        {{- with (.Values.tls).secretName }}
        - name: postern-tls
          secret:
            secretName: {{ toJson . }}
        {{- end }}
        {{- range .Values.volumes }}
        - {{ toJson . }}
        {{- end }}
