# Pods that a back end is apt to get wrong.
apiVersion: v1
kind: ConfigMap
metadata: {name: settings}
data: {level: info, hosts: "192.0.2.9 own\n"}
---
apiVersion: v1
kind: Secret
metadata: {name: login}
stringData: {user: secret-user, run.sh: "#!/bin/sh\n"}
---
apiVersion: v1
kind: Pod
metadata: {name: capabilities}
spec:
  containers:
    - {name: app, image: "registry.lab/reporter:1", securityContext: {capabilities: {add: [CAP_SYS_ADMIN, CHOWN, NET_ADMIN], drop: [CHOWN, CAP_KILL]}}}
---
apiVersion: v1
kind: Pod
metadata: {name: privileged}
spec:
  containers:
    - {name: app, image: "registry.lab/reporter:1", securityContext: {privileged: true}}
---
apiVersion: v1
kind: Pod
metadata: {name: mount-nested}
spec:
  containers:
    - name: app
      image: registry.lab/reporter:1
      volumeMounts:
        - {name: settings, mountPath: /etc/app}
        - {name: login, mountPath: /etc/app/login}
        - {name: scratch, mountPath: /etc/app/cache/deep}
  volumes:
    - {name: settings, configMap: {name: settings}}
    - {name: login, secret: {secretName: login, defaultMode: 0555}}
    - {name: scratch, emptyDir: {}}
---
apiVersion: v1
kind: Pod
metadata: {name: mount-own-hosts}
spec:
  containers:
    - {name: app, image: "registry.lab/reporter:1", volumeMounts: [{name: settings, mountPath: /etc/hosts, subPath: hosts}]}
    - {name: other, image: "registry.lab/reporter:1"}
  volumes:
    - {name: settings, configMap: {name: settings}}
---
apiVersion: v1
kind: Pod
metadata: {name: mount-hostpath-subpath}
spec:
  containers:
    - {name: app, image: "registry.lab/reporter:1", volumeMounts: [{name: node, mountPath: /data, subPath: inner, readOnly: true}]}
  volumes:
    - {name: node, hostPath: {path: /var/lib/lab-volume}}
---
# A memory emptyDir outlives a restart, and is open to any user, whatever the image has at its path.
apiVersion: v1
kind: Pod
metadata: {name: memory-counts-tries}
spec:
  restartPolicy: OnFailure
  containers:
    - name: app
      image: registry.lab/reporter:1
      env: [{name: REPORTER_FAIL_ONCE, value: /run/tried}]
      securityContext: {runAsUser: 1000}
      volumeMounts: [{name: tries, mountPath: /run}]
  volumes:
    - {name: tries, emptyDir: {medium: Memory}}
---
apiVersion: v1
kind: Pod
metadata: {name: sysctl-slashes}
spec:
  securityContext:
    sysctls: [{name: net/ipv4/ip_unprivileged_port_start, value: "80"}, {name: kernel.shm_rmid_forced, value: "1"}]
  containers:
    - {name: app, image: "registry.lab/reporter:1"}
---
apiVersion: v1
kind: Pod
metadata: {name: sysctl-unsafe}
spec:
  securityContext:
    sysctls: [{name: kernel.msgmax, value: "10000"}]
  containers:
    - {name: app, image: "registry.lab/reporter:1"}
---
apiVersion: v1
kind: Pod
metadata: {name: other-os}
spec:
  os: {name: windows}
  containers:
    - {name: app, image: "registry.lab/reporter:1"}
---
apiVersion: v1
kind: Pod
metadata: {name: command-mistyped}
spec:
  containers:
    - {name: app, image: "registry.lab/reporter:1", command: [/bin/nope]}
---
# The digest counts, and not the tag, which exists.
apiVersion: v1
kind: Pod
metadata: {name: image-wrong-digest}
spec:
  containers:
    - {name: app, image: "registry.lab/reporter:1@sha256:aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa"}
---
apiVersion: v1
kind: Pod
metadata: {name: termination-message}
spec:
  restartPolicy: Never
  containers:
    - name: app
      image: registry.lab/reporter:1
      terminationMessagePath: /dev/termination-log
      env: [{name: REPORTER_MESSAGE, value: /dev/termination-log}, {name: REPORTER_EXIT, value: "3"}]
      securityContext: {runAsUser: 1000}
---
apiVersion: v1
kind: Pod
metadata: {name: host-network-aliases}
spec:
  hostNetwork: true
  dnsPolicy: ClusterFirstWithHostNet
  hostAliases: [{ip: 192.0.2.7, hostnames: [db, db.example.com]}]
  containers:
    - {name: app, image: "registry.lab/reporter:1"}
---
# The shape of most third-party charts.
apiVersion: v1
kind: Pod
metadata: {name: hardened}
spec:
  securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
  initContainers:
    - name: prepare
      image: registry.lab/reporter:nonroot
      securityContext: &confined {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
      volumeMounts: [{name: scratch, mountPath: /scratch}]
  containers:
    - name: app
      image: registry.lab/reporter:nonroot
      ports: [{containerPort: 8080}]
      securityContext: *confined
      readinessProbe: {httpGet: {path: /healthz, port: 8080}, timeoutSeconds: 10}
      volumeMounts: [{name: scratch, mountPath: /tmp, subPath: tmp}, {name: scratch, mountPath: /var/log/app, subPath: log}]
  volumes:
    - {name: scratch, emptyDir: {}}
