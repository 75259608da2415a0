# translate --to nomad. Right: the image is pulled by digest (send example.com/app@sha256:...), or a finding.
apiVersion: v1
kind: Pod
metadata: {name: p}
spec:
  containers:
  - name: app
    image: example.com/app:1@sha256:aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa
    resources: {limits: {cpu: 500m, memory: 1Gi}}
