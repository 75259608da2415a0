package main

import (
	"cmp"
	"errors"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/internal/podnet"
	"github.com/podbridge/podbridge/nomad"
	"github.com/podbridge/podbridge/settings"
	"github.com/podbridge/podbridge/translate"
)

// placeholderDNS stands in for the address that a node in the pod network finds in its cluster.
const placeholderDNS = "192.0.2.53"

// joinPodNetwork gives Docker and Nomad the settings that their clients use in the pod network.
// It takes the kubelet to run as a pod of the cluster, from where it reaches pods directly.
func joinPodNetwork(translators map[string]translator, cfg *settings.File, chosen []string) error {
	onDocker, onNomad := cfg.Docker, cfg.Nomad
	switch {
	case slices.Contains(chosen, "docker") && (onDocker.Network != "" || onDocker.Routed):
		return errors.New("--pod-network: a node with docker.network or docker.routed stays outside the pod network")
	case slices.Contains(chosen, "nomad") && (onNomad.Network != "" || onNomad.RouteToPods || cmp.Or(onNomad.Driver, nomad.DriverDocker) != nomad.DriverDocker):
		return errors.New("--pod-network: a node with nomad.network, nomad.routeToPods or another nomad.driver stays outside the pod network")
	case !slices.Contains(chosen, "docker") && !slices.Contains(chosen, "nomad"):
		return usagef("--pod-network needs --to docker or nomad")
	}
	onDocker.Network, onDocker.Routed = podnet.Name, true
	onNomad.Network = "cni/" + podnet.Name
	translators["docker"] = withClusterDNS(bind(translate.PodToContainers, onDocker))
	translators["nomad"] = withClusterDNS(func(pod *v1.Pod, opts translate.Options, reveal bool) (any, []podbridge.Finding, error) {
		forPod := onNomad
		forPod.RouteToPods = !forPod.PortForward && !pod.Spec.HostNetwork
		return bind(translate.PodToJob, forPod)(pod, opts, reveal)
	})
	return nil
}

func withClusterDNS(inner translator) translator {
	return func(pod *v1.Pod, opts translate.Options, reveal bool) (any, []podbridge.Finding, error) {
		if len(opts.Node.ClusterDNS) == 0 {
			opts.Node.ClusterDNS = []string{placeholderDNS}
		}
		return inner(pod, opts, reveal)
	}
}
