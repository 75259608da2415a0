# translate --to nomad. Right: user 1000 can write to /run (tmpfs_options mode 0777), or the finding says not.
apiVersion: v1
kind: Pod
metadata: {name: p}
spec:
  volumes: [{name: v, emptyDir: {medium: Memory}}]
  containers:
  - name: app
    image: example.com/app:1
    resources: {limits: {cpu: 500m, memory: 1Gi}}
    securityContext: {runAsUser: 1000}
    volumeMounts: [{name: v, mountPath: /run}]
