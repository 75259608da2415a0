# Right: the container ends with reason StartError and exit code 128, and the pod is Failed.
apiVersion: v1
kind: Pod
metadata: {name: command-not-found}
spec:
  restartPolicy: Never
  containers:
  - {name: app, image: "busybox:1.37", command: [/opt/no-such-program]}
