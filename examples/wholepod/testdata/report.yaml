apiVersion: v1
kind: Pod
metadata: {name: report}
spec:
  restartPolicy: Never
  containers:
    - name: report
      image: example.com/report:1
      command: [report, --for=$(TEAM)]
      env:
        - {name: TEAM, value: shop}
        - {name: PASSWORD, valueFrom: {secretKeyRef: {name: login, key: password}}}
      resources:
        limits: {memory: 1Gi}
---
apiVersion: v1
kind: Secret
metadata: {name: login}
stringData: {password: not-a-real-one}
