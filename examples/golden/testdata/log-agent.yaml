# ECI takes no hostPath volume by default. The golden file pins the refusal.
apiVersion: v1
kind: Pod
metadata: {name: log-agent}
spec:
  containers:
    - name: agent
      image: example.com/agent:1
      volumeMounts: [{name: logs, mountPath: /logs}]
  volumes:
    - {name: logs, hostPath: {path: /var/log}}
