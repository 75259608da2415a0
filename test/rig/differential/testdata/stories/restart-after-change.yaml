# Right: a container that restarts gets the env of that moment, a fresh root, and its emptyDir as it left it.
apiVersion: v1
kind: ConfigMap
metadata: {name: settings}
data: {level: old}
---
apiVersion: v1
kind: Secret
metadata: {name: login}
stringData: {word: first-word}
---
apiVersion: v1
kind: Pod
metadata: {name: restart-after-change}
spec:
  restartPolicy: OnFailure
  volumes:
  - {name: settings, configMap: {name: settings}}
  - {name: login, secret: {secretName: login}}
  - {name: notes, emptyDir: {}}
  containers:
  - name: app
    image: busybox:1.37
    env:
    - {name: LEVEL, valueFrom: {configMapKeyRef: {name: settings, key: level}}}
    - {name: WORD, valueFrom: {secretKeyRef: {name: login, key: word}}}
    volumeMounts:
    - {name: settings, mountPath: /settings}
    - {name: login, mountPath: /login}
    - {name: notes, mountPath: /notes}
    command:
    - sh
    - -c
    - |
      echo "env $LEVEL $WORD, marks" `ls /notes/mark /mark 2>/dev/null` >/dev/termination-log
      test -e /notes/mark && exec sleep 20
      touch /notes/mark /mark
      until grep -q new /settings/level && grep -q second /login/word; do sleep 2; done
      exit 3
