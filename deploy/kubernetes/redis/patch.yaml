apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  template: &pod
    spec:
      initContainers:
        - name: postern
          env:
            - name: POSTERN_REDIS_URL_FILE
              value: /run/postern/redis/url
          volumeMounts:
            - name: postern-redis
              mountPath: /run/postern/redis
              readOnly: true
      volumes:
        - name: postern-redis
          secret:
            secretName: postern
            items:
              - key: redis-url
                path: url
  jobTemplate: {spec: {template: *pod}}
