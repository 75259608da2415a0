package engineclient_test

import (
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge/internal/engine/layout"
	"github.com/podbridge/podbridge/provider"
)

// host runs the pod through package provider, and returns a function that waits for a status.
func (s *subject) host() (until func(what string, done func(v1.PodStatus) bool) v1.PodStatus) {
	t := s.t
	p, err := provider.New(s.Client, provider.Config{Source: provider.StaticSource(s.sources), PollInterval: 20 * time.Millisecond, BackOff: 10 * time.Millisecond})
	require.NoError(t, err)
	var running sync.WaitGroup
	running.Go(func() { assert.NoError(t, p.Run(t.Context())) })
	t.Cleanup(running.Wait)
	require.NoError(t, p.CreatePod(t.Context(), s.pod))
	return func(what string, done func(v1.PodStatus) bool) v1.PodStatus {
		t.Helper()
		for deadline := time.Now().Add(time.Minute); ; time.Sleep(10 * time.Millisecond) {
			st, err := p.GetPodStatus(t.Context(), s.pod.Namespace, s.pod.Name)
			require.NoError(t, err)
			if len(st.ContainerStatuses) > 0 && done(*st) {
				return *st
			}
			require.True(t, time.Now().Before(deadline), "waiting until %s: %+v", what, st)
		}
	}
}

func runsAfter(restarts int32) func(v1.PodStatus) bool {
	return func(st v1.PodStatus) bool {
		return slices.ContainsFunc(st.ContainerStatuses, func(c v1.ContainerStatus) bool { return c.Name == "x" && c.Ready && c.RestartCount == restarts })
	}
}

func hasFailed(st v1.PodStatus) bool { return st.Phase == v1.PodFailed }

func TestAReboot(t *testing.T) {
	for _, policy := range []string{"Always", "Never"} {
		s := onDocker(t).pod("restartPolicy: "+policy+`, volumes: [{name: work, emptyDir: {medium: Memory}}, {name: s, secret: {secretName: s}}],
			initContainers: [{name: init, `+work+", "+script("echo init >> /work/runs")+`}],
			containers: [{name: x, `+sleeps+", volumeMounts: [{name: work, mountPath: /work}, {name: s, mountPath: /s}]}]",
			"kind: Secret, metadata: {name: s}, stringData: {key: hunter2}")
		until := s.host()
		until("it runs", runsAfter(0))
		s.server.Reboot()
		if policy == "Never" {
			assert.EqualValues(t, 255, until("it has failed", hasFailed).ContainerStatuses[0].State.Terminated.ExitCode)
			continue
		}
		until("it runs again", runsAfter(1))
		got, _ := s.sh("cat /work/runs; cat /s/key")
		assert.Equal(t, "init\nhunter2", got, "the memory was lost, and filled again")
	}
}

func TestARemovedContainer(t *testing.T) {
	for policy, want := range map[string]func(v1.PodStatus) bool{"Always": runsAfter(1), "Never": hasFailed} {
		s := onDocker(t).pod("restartPolicy: " + policy + ", " + oneSleeper)
		until := s.host()
		until("it runs", runsAfter(0))
		require.NoError(t, s.api().ContainerRemove(t.Context(), s.container("x").ID, container.RemoveOptions{Force: true}))
		until("its policy has applied", want)
		assert.Equal(t, policy == "Always", len(s.server.Containers(map[string]string{layout.Container: "x"})) > 0)
	}
}

func TestTheHostActsOnAnEarlierReleasesLivenessProbe(t *testing.T) {
	s := onDocker(t).pod("containers: [{name: x, " + sleeps + ", livenessProbe: {exec: {command: [cat, /fine]}, periodSeconds: 1, failureThreshold: 1}}, {name: w, " + sleeps + "}]")
	s.makeAsReleased(released{
		members: "app:always:liveness:x,app:always::w", health: &container.HealthConfig{Test: []string{"CMD", "cat", "/fine"}},
		host: container.HostConfig{RestartPolicy: container.RestartPolicy{Name: container.RestartPolicyUnlessStopped}},
	})
	s.host()("it has been restarted", func(st v1.PodStatus) bool {
		return st.ContainerStatuses[0].Ready && st.ContainerStatuses[1].RestartCount > 0
	})
}
