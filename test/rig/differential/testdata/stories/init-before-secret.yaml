# Right: the init container runs although the app's Secret is missing; only the app waits, and it runs once the Secret exists.
apiVersion: v1
kind: Pod
metadata: {name: init-before-secret}
spec:
  restartPolicy: Never
  initContainers:
  - {name: prepare, image: "busybox:1.37", command: ["true"]}
  containers:
  - name: app
    image: busybox:1.37
    env:
    - {name: WORD, valueFrom: {secretKeyRef: {name: init-before-secret, key: word}}}
    command: [sh, -c, 'test "$WORD" = made-later']
