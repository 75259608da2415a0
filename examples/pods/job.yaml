# A Job whose init container leaves a file for the main one.
apiVersion: batch/v1
kind: Job
metadata:
  name: report
spec:
  template:
    spec:
      restartPolicy: Never
      initContainers:
        - name: fetch
          image: busybox:1.37
          command: [sh, -c, "date > /work/input"]
          resources:
            limits: {cpu: 500m, memory: 1Gi}
          volumeMounts:
            - {name: work, mountPath: /work}
      containers:
        - name: print
          image: busybox:1.37
          command: [cat, $(INPUT)]
          env:
            - {name: INPUT, value: /work/input}
          resources:
            limits: {cpu: 500m, memory: 1Gi}
          volumeMounts:
            - {name: work, mountPath: /work}
      volumes:
        - name: work
          emptyDir: {}
