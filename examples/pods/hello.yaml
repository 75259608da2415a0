# About the least that a pod can ask for. Every back end runs it.
apiVersion: v1
kind: Pod
metadata:
  name: hello
spec:
  containers:
    - name: hello
      image: busybox:1.37
      args: [sleep, "3600"]
      resources:
        limits: {cpu: "1", memory: 2Gi}
