# The kubelet's --config. The driver fills in the variables.
node: {apiServer: "${API_SERVER}"}
registryMirrors: {"*": ["http://${REGISTRY}"]}
nomad: {allowPrivileged: true, allowVolumes: true, allowCapabilities: [all]}
