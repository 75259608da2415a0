# A node agent. It needs the node's own processes and files, so a back end that
# has no node to offer refuses it, and says which fields are the reason.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: agent
spec:
  selector:
    matchLabels: {app: agent}
  template:
    metadata:
      labels: {app: agent}
    spec:
      hostPID: true
      containers:
        - name: agent
          image: example.com/agent:1.0
          resources:
            limits: {cpu: "1", memory: 2Gi}
          volumeMounts:
            - {name: logs, mountPath: /host/log}
      volumes:
        - name: logs
          hostPath: {path: /var/log}
