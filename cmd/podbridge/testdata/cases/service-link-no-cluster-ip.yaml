# check, or translate --to any. Right: a finding that the Service has no cluster IP yet, since a kubelet expands both variables.
apiVersion: v1
kind: Pod
metadata: {name: p}
spec:
  containers:
  - name: app
    image: example.com/app:1
    resources: {limits: {cpu: 500m, memory: 1Gi}}
    args: ["--db=$(DB_SERVICE_HOST):$(DB_SERVICE_PORT)"]
---
apiVersion: v1
kind: Service
metadata: {name: db}
spec: {ports: [{port: 5432}]}
