package main

const mainHelp = `podbridge shows what pods become on Alibaba ECI, OpenStack Zun, Nomad, Docker
and Hyper.sh, and where they would differ from what a kubelet runs. It needs
no account and no cluster.

Usage:
  podbridge check [flags] FILE|DIR|-...
      Show which back ends can run each pod, and what would differ.
  podbridge translate --to BACKEND [flags] FILE|DIR|-...
      Print the request that a back end would get for each pod.

Examples:
  podbridge check deploy/
  podbridge translate --to eci pod.yaml
  helm template ./chart | podbridge check --to nomad -

Run 'podbridge COMMAND --help' for a command's flags.
`

const translateHelp = `Print the request that a back end would get for each pod, with its findings, as
one JSON object per pod. A pod that is refused has no request. The ConfigMaps,
Secrets and claims that a pod needs must be among the inputs.

Usage:
  podbridge translate --to BACKEND [flags] FILE|DIR|-...

Flags:
      --to BACKEND      eci, zun, zun-container, nomad, docker or hyper (required)
      --show-secrets    print secret values, which are otherwise redacted
` + commonHelp + `
Examples:
  podbridge translate --to eci pod.yaml
  podbridge translate --to nomad --config node.yaml deploy/ | jq .request.Job
  podbridge translate --to zun --allow 'spec.containers[*].command' pod.yaml
`

const checkHelp = `Show which back ends can run each pod, then each field that would not mean there
what it means on a kubelet. ConfigMaps, Secrets and claims that are not among
the inputs are assumed to exist.

Usage:
  podbridge check [flags] FILE|DIR|-...

Flags:
      --to BACKEND      eci, zun, zun-container, nomad, docker or hyper; repeat
                        it, or use commas (default: all but zun-container)
  -o, --output FORMAT   table or json (default: table)
      --table           print only the table of pods against back ends
      --refusals        print only the findings that refuse a pod
      --summary         print only the counts, the causes of refusals, and a
                        policy that waives them
` + commonHelp + `
Examples:
  podbridge check deploy/
  podbridge check --to nomad,docker --strict deploy/
  kubectl get deployments -A -o yaml | podbridge check --to eci -
`

const commonHelp = `      --allow PATTERN   waive the refusals of a field and all below it, such as
                        'spec.containers[*].securityContext', or those with a
                        code, such as Rounded; Restricted waives that standard's
                        fields where pods are machines; can be repeated
      --strict          refuse what is only approximated or dropped, too
      --look-up-images  read images' users and entrypoints from their registries,
                        where a back end needs them
      --config FILE     YAML or JSON with the sections node, policy, eci, zun,
                        nomad, docker, hyper and registryMirrors

Inputs are YAML or JSON files, directories of them, or - for standard input.
Pods are taken from Pods, Deployments, ReplicaSets, ReplicationControllers,
StatefulSets, DaemonSets, Jobs and CronJobs.

Exit codes:
  0  every pod translates
  1  a pod is refused
  2  bad usage or unreadable input; check still checks the rest
`
