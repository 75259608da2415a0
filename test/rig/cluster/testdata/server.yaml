# A pod, a Service that leads to it, and a headless one. The test fills in the variables.
apiVersion: v1
kind: Pod
metadata: {name: $NAME, labels: {app: $NAME}}
spec:
  nodeSelector: {kubernetes.io/hostname: $NODE}
  terminationGracePeriodSeconds: 1
  containers:
  - name: peer
    image: registry.lab/peer:1
    args: [serve, $NAME]
    ports: [{containerPort: 8080, hostPort: $HOST_PORT}, {containerPort: 8080, hostPort: $HOST_PORT, protocol: UDP}]
    readinessProbe: {httpGet: {port: 8081}, timeoutSeconds: 10, failureThreshold: 100}
---
apiVersion: v1
kind: Service
metadata: {name: $NAME}
spec:
  type: NodePort
  selector: {app: $NAME}
  ports:
  - {name: tcp, port: 80, targetPort: 8080, nodePort: $NODE_PORT}
  - {name: udp, port: 80, targetPort: 8080, nodePort: $NODE_PORT, protocol: UDP}
---
apiVersion: v1
kind: Service
metadata: {name: $NAME-headless}
spec: {clusterIP: None, selector: {app: $NAME}}
