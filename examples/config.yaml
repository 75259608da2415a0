# Settings for `podbridge check --config` and `podbridge translate --config`.
# Every section, and every setting, is optional.
node:
  cluster: prod
  name: virtual-1
  clusterDNS: [10.96.0.10]
  apiServer: api.example.com:6443
  defaultResources: {cpu: 250m, memory: 512Mi}
policy:
  allow:
    - spec.containers[*].securityContext.seccompProfile
  refuse:
    - spec.containers[*].livenessProbe
eci:
  vSwitches: [vsw-example]
  securityGroup: sg-example
zun:
  emptyDirGiB: 1
  entrypoints:
    busybox: []
nomad:
  datacenters: [eu-1]
  mhzPerCore: 2500
docker:
  network: pods
hyper:
  defaultSize: s4
