# translate --to docker, and --to nomad. Right: the name is sent as net.ipv4.ip_unprivileged_port_start, as on eci.
apiVersion: v1
kind: Pod
metadata: {name: p}
spec:
  securityContext: {sysctls: [{name: net/ipv4/ip_unprivileged_port_start, value: "80"}]}
  containers:
  - name: app
    image: example.com/app:1
    resources: {limits: {cpu: 500m, memory: 1Gi}}
