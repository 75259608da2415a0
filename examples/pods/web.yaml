# A web server with a page from a ConfigMap and a token from a Secret.
apiVersion: v1
kind: Pod
metadata:
  name: web
spec:
  containers:
    - name: nginx
      image: nginx:1.27
      ports:
        - name: http
          containerPort: 80
      env:
        - name: API_TOKEN
          valueFrom:
            secretKeyRef: {name: web, key: token}
      resources:
        limits: {cpu: "1", memory: 2Gi}
      readinessProbe:
        httpGet: {path: /, port: http}
      volumeMounts:
        - name: site
          mountPath: /usr/share/nginx/html
  volumes:
    - name: site
      configMap: {name: site}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: site
data:
  index.html: |
    <h1>Hello from podbridge</h1>
---
apiVersion: v1
kind: Secret
metadata:
  name: web
stringData:
  token: not-a-real-token
