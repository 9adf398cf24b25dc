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
            - name: POSTERN_DATABASE_URL
              $patch: delete
            - name: POSTERN_DATABASE_URL_FILE
              value: /run/postern/postgres/url
            - name: POSTERN_MASTER_KEY_FILE
              value: /run/postern/postgres/master-key
          volumeMounts:
            - name: postern-postgres
              mountPath: /run/postern/postgres
              readOnly: true
      volumes:
        - name: postern-postgres
          secret:
            secretName: postern
            items:
              - key: database-url
                path: url
              - key: master-key
                path: master-key
  jobTemplate: {spec: {template: *pod}}
