apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  template: &pod
    spec:
      initContainers:
        - name: postern-confine
          image: postern:local
          # Postern's user, and the users of Istio's and Linkerd's proxies. No
          # container of the application may run as one of them, or as root.
          args: [confine, "--all-but=65532,1337,2102"]
          resources:
            requests:
              cpu: 10m
              memory: 32Mi
            limits:
              memory: 128Mi
          securityContext:
            # Kubernetes gives a capability to no other user.
            runAsNonRoot: false
            runAsUser: 0
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
              add: [NET_ADMIN]
            seccompProfile:
              type: RuntimeDefault
  jobTemplate: {spec: {template: *pod}}
