apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
port: 30250
clusterDNS: [198.51.100.10]
clusterDomain: cluster.local
resolvConf: ""
containerRuntimeEndpoint: unix:///run/cri.sock
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
makeIPTablesUtilChains: false
serializeImagePulls: false
# A watch has one second to start, which a busy guest misses.
configMapAndSecretChangeDetectionStrategy: Cache
# Nothing reads these measurements, and under emulation they take more than the pods do.
cgroupsPerQOS: false
enforceNodeAllocatable: []
localStorageCapacityIsolation: false
volumeStatsAggPeriod: -1s
