# The virtual kubelets' --config: the registry, the node's Nomad client, and what that allows. scripts/cluster fills in the datacenter.
registryMirrors: {"*": ["http://127.0.0.1:30500"]}
nomad: {datacenters: ["DATACENTER"], allowPrivileged: true, allowVolumes: true, allowCapabilities: [all]}
