apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  template: &pod
    spec:
      initContainers:
        - name: postern
          securityContext:
            # Linkerd captures nothing from its proxy's own user.
            runAsUser: 2102
  jobTemplate: {spec: {template: *pod}}
