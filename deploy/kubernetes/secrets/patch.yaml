apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  template: &pod
    spec:
      initContainers:
        - name: postern
          # A patch replaces this list whole.
          envFrom:
            - configMapRef:
                name: postern
            - secretRef:
                name: postern-settings
  jobTemplate: {spec: {template: *pod}}
