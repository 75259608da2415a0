# check. The shape of most third-party charts. Right: it runs on Docker, Nomad and ECI with no waiver. On ECI that takes the launcher.
apiVersion: v1
kind: Pod
metadata: {name: hardened}
spec:
  securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
  volumes: [{name: scratch, emptyDir: {}}]
  initContainers:
  - name: prepare
    image: example.com/app:1
    securityContext: &confined {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
    volumeMounts: [{name: scratch, mountPath: /scratch}]
  containers:
  - name: app
    image: example.com/app:1
    securityContext: *confined
    volumeMounts: [{name: scratch, mountPath: /tmp, subPath: tmp}, {name: scratch, mountPath: /var/log/app, subPath: log}]
    livenessProbe: {httpGet: {path: /healthz, port: 8080}}
    readinessProbe: {grpc: {port: 9090}}
    lifecycle: {preStop: {sleep: {seconds: 5}}}
