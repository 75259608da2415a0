package engineclient_test

import (
	"context"
	"os"
	"strings"
	"testing"

	"github.com/docker/docker/api/types/network"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge/backend"
)

// onlyReal is for tests of what the kernel does.
func onlyReal(t *testing.T) *rig {
	if os.Getenv(realEngine) == "" {
		t.Skip("needs a real engine: run `make e2e-containers`")
	}
	return anyEngine(t)
}

func TestEngineSharesProcessesAndKeepsItsSandbox(t *testing.T) {
	s := onlyReal(t).pod("shareProcessNamespace: true, containers: [{name: x, command: [tail, -f, /dev/null]}, {name: w, " +
		script("for n in pid net ipc; do readlink /proc/self/ns/$n; done") + "}]").create()
	s.untilExit("w", 0)
	got, _ := s.sh("for n in pid net ipc; do readlink /proc/self/ns/$n; done")
	assert.Equal(t, s.log("w", backend.LogOptions{}), got)

	started := s.workload().Sandbox
	s.sh("(sleep 1000 &); killall sleep; killall -INT sleep; kill -INT 1; kill 1")
	s.until("the orphan is reaped", func(v1.PodStatus) bool {
		got, _ := s.sh("ps -o stat")
		return !strings.Contains(got, "Z")
	})
	assert.Equal(t, started, s.workload().Sandbox)
}

func TestEngineGivesAPrivilegedContainerTheNodesCgroups(t *testing.T) {
	s := onlyReal(t).pod("volumes: [{name: work, emptyDir: {medium: Memory}}], containers: [{name: x, " + sleeps + ", " + work +
		", securityContext: {privileged: true}, resources: {limits: {memory: 64Mi}}}]").create()
	got, _ := s.sh("cat /proc/self/cgroup; df -Pk /work")
	assert.Regexp(t, `^0::/.+\n(?s:.*) 65536 `, got, "and a memory emptyDir is as large as the pod's limit")
}

func TestEngineWritesThePodsResolverFileOnANamedNetwork(t *testing.T) {
	r := anyEngine(t)
	r.cfg.Translate.Network = r.cfg.Node
	if r.server == nil {
		api := r.api()
		_, err := api.NetworkCreate(t.Context(), r.cfg.Node, network.CreateOptions{})
		require.NoError(t, err)
		t.Cleanup(func() { assert.NoError(t, api.NetworkRemove(context.WithoutCancel(t.Context()), r.cfg.Node)) })
	}
	r.restartHost()
	got, _ := r.pod("dnsPolicy: None, dnsConfig: {nameservers: [192.0.2.53], searches: [inner.test], options: [{name: timeout, value: '3'}]}, " + oneSleeper).create().sh("cat /etc/resolv.conf")
	assert.Equal(t, "search inner.test\nnameserver 192.0.2.53\noptions timeout:3\n", got)
}

func TestEngineSharesOneWritableHostsFile(t *testing.T) {
	s := anyEngine(t).pod("containers: [{name: x, " + sleeps + "}, {name: w, " + script("echo added.test >> /etc/hosts") + "}]").create()
	s.untilExit("w", 0)
	got, _ := s.sh("cat /etc/hosts")
	assert.Contains(t, got, "added.test")
}
