# Right: the termination message arrives byte for byte, although a Secret of the pod's holds the values 1 and true.
apiVersion: v1
kind: Secret
metadata: {name: message-short-secret}
stringData: {SHARD: "1", USE_TLS: "true"}
---
apiVersion: v1
kind: Pod
metadata: {name: message-short-secret}
spec:
  restartPolicy: Never
  containers:
  - name: app
    image: busybox:1.37
    envFrom: [{secretRef: {name: message-short-secret}}]
    command:
    - sh
    - -c
    - |
      printf '{"done":true,"rows":1}' > /dev/termination-log
