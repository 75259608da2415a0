# check. Right: kubectl 1.34.3 create and apply take it, with no warning; read it, with a warning.
apiVersion: apps/v1
kind: Deployment
metadata: {name: w}
spec:
  selector: {matchLabels: {app: w}}
  template:
    metadata: {labels: {app: w}}
    spec:
      containers:
      - name: app
        image: example.com/app:1
        resources: {limits: {cpu: 500m, memory: 1Gi}}
        image: example.com/app:2
