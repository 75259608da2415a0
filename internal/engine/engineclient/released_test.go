package engineclient_test

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/image"
	"github.com/docker/docker/api/types/mount"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/engine/layout"
)

// A released is a pod as an earlier release made it: all of its containers at once, and its
// Secret s in a plain volume on disk. The labels are spelt out, so that a change of format fails here.
type released struct {
	members, duties string
	// suffix ends the name of the container x, which runs with these settings.
	suffix string
	health *container.HealthConfig
	host   container.HostConfig
}

func (s *subject) makeAsReleased(old released) {
	t, api, name := s.t, s.api(), s.id.WorkloadName(63)
	pulled, err := api.ImagePull(t.Context(), "busybox:1.37", image.PullOptions{})
	require.NoError(t, err)
	_, err = io.Copy(io.Discard, pulled)
	require.NoError(t, errors.Join(err, pulled.Close()))
	labels := func(member, members string) map[string]string {
		labels := s.id.Labels()
		maps.Copy(labels, map[string]string{
			"podbridge.workload": layout.Key(s.id), "podbridge.container": member, "podbridge.members": members, "podbridge.grace": "1", "podbridge.duties": old.duties,
		})
		return labels
	}
	create := func(name string, labels map[string]string, health *container.HealthConfig, host *container.HostConfig) string {
		cfg := &container.Config{Image: "busybox:1.37", Entrypoint: []string{"sleep", "3600"}, Labels: labels, Healthcheck: health}
		made, err := api.ContainerCreate(t.Context(), cfg, host, nil, nil, name)
		require.NoError(t, err)
		return made.ID
	}
	sandbox := create(name, labels("", old.members), nil, &container.HostConfig{IpcMode: container.IPCModeShareable, Mounts: []mount.Mount{
		{Type: mount.TypeVolume, Source: name + "-s", Target: "/volumes/s", VolumeOptions: &mount.VolumeOptions{Labels: labels("", "")}},
	}})
	var packed bytes.Buffer
	files := tar.NewWriter(&packed)
	require.NoError(t, files.WriteHeader(&tar.Header{Name: "s/key", Mode: 0o644, Size: 3}))
	_, err = io.WriteString(files, "old")
	require.NoError(t, errors.Join(err, files.Close(), api.ContainerStart(t.Context(), sandbox, container.StartOptions{}),
		api.CopyToContainer(t.Context(), sandbox, "/volumes", &packed, container.CopyToContainerOptions{})))
	old.host.NetworkMode = container.NetworkMode("container:" + sandbox)
	create(name+"-w", labels("w", ""), nil, &old.host)
	require.NoError(t, api.ContainerStart(t.Context(), create(name+"-x"+old.suffix, labels("x", ""), old.health, &old.host), container.StartOptions{}))
}

func TestEngineCarriesOnWithAnEarlierReleasesPod(t *testing.T) {
	for name, tc := range map[string]struct {
		released
		restarts int32
		duties   string
	}{
		"run by the engine": {released{
			members: "app:always:liveness:x,app:always::w", health: &container.HealthConfig{Test: []string{"CMD", "true"}, Interval: time.Hour},
			host: container.HostConfig{RestartPolicy: container.RestartPolicy{Name: container.RestartPolicyUnlessStopped}},
		}, 0, "liveness,readiness,startup"},
		"run by the host": {released{members: "app:always:release:x,app:always::w", duties: "hooks,restarts", suffix: "_r2_up"}, 2, "hooks,restarts"},
	} {
		t.Run(name, func(t *testing.T) {
			s := anyEngine(t).pod("volumes: [{name: s, secret: {secretName: s}}], containers: [{name: x, "+sleeps+
				", volumeMounts: [{name: s, mountPath: /s}, {name: s, mountPath: /key, subPath: key}]}, {name: w, "+sleeps+"}]",
				"kind: Secret, metadata: {name: s}, stringData: {key: new}")
			s.makeAsReleased(tc.released)
			before := s.workload()
			assert.Equal(t, []any{tc.duties, false, 1}, []any{before.Duties.String(), before.Incomplete, len(before.Observation.Containers)})
			require.NoError(t, errors.Join(s.makeSandbox(), s.run("x", tc.restarts)))
			assert.Equal(t, before.Observation.Containers, s.workload().Observation.Containers, "it is adopted untouched")

			s.node.ClusterUID = "stamp"
			s.replan()
			require.NoError(t, s.run("w", 0))
			s.stop(tc.restarts)
			s.restart(tc.restarts)
			got, _ := s.sh("cat /s/key; cat /key")
			assert.Equal(t, "oldold", got, "a new run mounts the volume as it was made")
			st := s.round()
			assert.Equal(t, []any{v1.PodRunning, tc.restarts + 1}, []any{st.Phase, st.ContainerStatuses[1].RestartCount})
			previous, err := s.api().ContainerInspect(t.Context(), strings.TrimPrefix(before.Observation.Containers[0].ID, "docker://"))
			require.NoError(t, err)
			assert.True(t, previous.HostConfig.RestartPolicy.IsNone(), "the engine must not bring the old run back")

			require.NoError(t, s.Delete(t.Context(), s.id, backend.DeleteOptions{}))
			assert.Zero(t, s.held(s.id))
		})
	}
}
