package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAPodInThePodNetworkHasServicesAndDNS(t *testing.T) {
	for backend, network := range map[string]string{"docker": `"NetworkMode":"podbridge"`, "nomad": `"Mode":"cni/podbridge"`} {
		outside := invoke(pod("", ""), "translate", "--to", backend, "-").stdout
		assert.Contains(t, outside, "install the pod network", backend)
		assert.Contains(t, outside, `"spec.dnsPolicy"`, backend)

		inside := invoke(pod("", ""), "translate", "--to", backend, "--pod-network", "-")
		assert.Equal(t, exitOK, inside.code, inside.stderr)
		assert.Contains(t, inside.stdout, network)
		assert.Contains(t, inside.stdout, placeholderDNS, backend)
		assert.NotContains(t, inside.stdout, "install the pod network", backend)
		assert.NotContains(t, inside.stdout, `"spec.dnsPolicy"`, backend)
	}
	assert.Contains(t, invoke(pod("", ""), "check", "--pod-network", "-o", "json", "-").stdout, `"spec.dnsPolicy"`, "the other back ends stay outside")
}

func TestThePodNetworkIsNotAssumedOfANodeThatStaysOutside(t *testing.T) {
	for want, args := range map[string][]string{
		"docker.network":             {"check", "--config", exampleConfig},
		"needs --to docker or nomad": {"translate", "--to", "eci"},
	} {
		got := invoke(pod("", ""), append(args, "--pod-network", "-")...)
		assert.Equal(t, exitTrouble, got.code)
		assert.Contains(t, got.stderr, want)
	}
	got := invoke(pod("", ""), "translate", "--to", "nomad", "--config", exampleConfig, "--pod-network", "-")
	assert.Contains(t, got.stdout, "10.96.0.10", "the node's own clusterDNS wins")
}
