# The virtual kubelets' --config: the registry, and what the Nomad clients allow.
registryMirrors: {"*": ["http://127.0.0.1:30500"]}
nomad: {allowPrivileged: true, allowVolumes: true, allowCapabilities: [all]}
