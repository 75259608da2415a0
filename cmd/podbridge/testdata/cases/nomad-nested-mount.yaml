# translate --to nomad. Right: the outer volume holds the mount point conf.d, as on a kubelet and on docker, or a finding.
apiVersion: v1
kind: Pod
metadata: {name: p}
spec:
  volumes: [{name: a, configMap: {name: a}}, {name: b, configMap: {name: b}}]
  containers:
  - name: app
    image: example.com/app:1
    resources: {limits: {cpu: 500m, memory: 1Gi}}
    volumeMounts: [{name: a, mountPath: /etc/app}, {name: b, mountPath: /etc/app/conf.d}]
---
apiVersion: v1
kind: ConfigMap
metadata: {name: a}
data: {x: "1"}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: b}
data: {z: "2"}
