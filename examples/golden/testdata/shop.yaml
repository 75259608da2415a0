apiVersion: apps/v1
kind: Deployment
metadata: {name: shop, namespace: web}
spec:
  selector:
    matchLabels: {app: shop}
  template:
    metadata:
      labels: {app: shop}
    spec:
      containers:
        - name: shop
          image: example.com/shop:2.4
          args: [--port=$(PORT)]
          env:
            - {name: PORT, value: "8080"}
            - {name: DB_PASSWORD, valueFrom: {secretKeyRef: {name: db, key: password}}}
          ports: [{name: http, containerPort: 8080}]
          readinessProbe:
            httpGet: {port: http, path: /ready}
          resources:
            limits: {cpu: "1", memory: 2Gi}
---
apiVersion: v1
kind: Secret
metadata: {name: db, namespace: web}
stringData: {password: not-a-real-one}
