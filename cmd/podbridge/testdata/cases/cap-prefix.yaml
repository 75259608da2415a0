# translate --to docker. Right: a finding, since containerd adds a second CAP_ prefix and so does not grant SYS_ADMIN.
apiVersion: v1
kind: Pod
metadata: {name: p}
spec:
  containers:
  - name: app
    image: example.com/app:1
    resources: {limits: {cpu: 500m, memory: 1Gi}}
    securityContext: {capabilities: {add: [CAP_SYS_ADMIN]}}
