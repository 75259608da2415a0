# translate --to nomad. Right: CHOWN is dropped, so no cap_add, as on docker.
apiVersion: v1
kind: Pod
metadata: {name: p}
spec:
  containers:
  - name: app
    image: example.com/app:1
    resources: {limits: {cpu: 500m, memory: 1Gi}}
    securityContext: {capabilities: {add: [CHOWN], drop: [CHOWN]}}
