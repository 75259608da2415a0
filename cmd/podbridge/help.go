package main

const mainHelp = `podbridge shows what pods become on Alibaba ECI, OpenStack Zun, Nomad, Docker
and Hyper.sh, and where they would differ from what a kubelet runs. It needs
no account and no cluster.`

const mainExamples = `  podbridge check deploy/
  podbridge translate --to eci pod.yaml
  helm template ./chart | podbridge check --to nomad -`

const translateHelp = `Print the request that a back end would get for each pod, with its findings, as
one JSON object per pod. A pod that is refused has no request. The ConfigMaps,
Secrets and claims that a pod needs must be among the inputs.
` + commonHelp

const translateExamples = `  podbridge translate --to eci pod.yaml
  podbridge translate --to nomad --config node.yaml deploy/ | jq .request.Job
  podbridge translate --to eci --allow spec.hostPID agent.yaml`

const checkHelp = `Show which back ends can run each pod, and then each cause of a refusal or a
difference once. ConfigMaps, Secrets and claims that are not among the inputs
are assumed to exist.
` + commonHelp

const checkExamples = `  podbridge check deploy/
  podbridge check --to nomad,docker --details deploy/
  kubectl get deployments -A -o yaml | podbridge check --to eci -`

const commonHelp = `
Inputs are YAML or JSON files, directories of them, or - for standard input.
Pods are taken from Pods, from Kubernetes' workloads, and from pod templates in
any other kind.

Exit codes:
  0  every pod translates
  1  a pod is refused
  2  bad usage or unreadable input; check still checks the rest`
