# Right: the container whose image exists runs to its end, while the other waits for its image and the pod stays Pending.
apiVersion: v1
kind: Pod
metadata: {name: one-image-missing}
spec:
  restartPolicy: Never
  containers:
  - {name: absent, image: "busybox:0.0.0-no-such-tag", command: ["true"]}
  - {name: present, image: "busybox:1.37", command: [sleep, "3"]}
