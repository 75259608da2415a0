# Right: the app's env is read when the app starts, so it holds the value written while the init container ran; Succeeded.
apiVersion: v1
kind: ConfigMap
metadata: {name: env-after-init}
data: {STAGE: early}
---
apiVersion: v1
kind: Pod
metadata: {name: env-after-init}
spec:
  restartPolicy: Never
  initContainers:
  - {name: prepare, image: "busybox:1.37", command: [sleep, "25"]}
  containers:
  - name: app
    image: busybox:1.37
    envFrom: [{configMapRef: {name: env-after-init}}]
    command: [sh, -c, 'echo "STAGE=$STAGE"; test "$STAGE" = late']
