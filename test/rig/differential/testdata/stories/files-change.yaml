# Right: a running container's files follow their ConfigMap and Secret, while its env and a subPath mount do not.
apiVersion: v1
kind: ConfigMap
metadata: {name: settings}
data: {level: old, removed: old}
---
apiVersion: v1
kind: Secret
metadata: {name: login}
stringData: {word: first-word}
---
apiVersion: v1
kind: Pod
metadata: {name: files-change}
spec:
  restartPolicy: Never
  volumes:
  - {name: settings, configMap: {name: settings}}
  - {name: login, secret: {secretName: login}}
  containers:
  - name: app
    image: busybox:1.37
    env: [{name: LEVEL, valueFrom: {configMapKeyRef: {name: settings, key: level}}}]
    volumeMounts:
    - {name: settings, mountPath: /settings}
    - {name: settings, mountPath: /level, subPath: level}
    - {name: login, mountPath: /login}
    command:
    - sh
    - -c
    - |
      until grep -q new /settings/level && grep -q second /login/word; do sleep 2; done
      sleep 5
      echo "env $LEVEL, subPath `cat /level`, word `cat /login/word`, files" `ls /settings` >/dev/termination-log
