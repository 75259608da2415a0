package engineclient_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/docker/docker/api/types/image"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/docker/dockertest"
	"github.com/podbridge/podbridge/provider"
	"github.com/podbridge/podbridge/test/rig/lab"
)

// imageID returns "" for an image that the engine lacks.
func (r *rig) imageID(name string) string {
	inspected, _ := r.api().ImageInspect(r.t.Context(), name)
	return inspected.ID
}

// runOnce has the node run an image, and deletes the pod.
func (r *rig) runOnce(image string) {
	s := r.pod("containers: [{name: x, image: '" + image + "', imagePullPolicy: Always, command: ['true']}]").create()
	require.NoError(r.t, r.Delete(r.t.Context(), s.id, backend.DeleteOptions{}))
}

func TestOnlyTheImagesThatTheNodePulledAreItsOwn(t *testing.T) {
	r, ctx := onDocker(t), t.Context()
	preloaded, err := r.api().ImagePull(ctx, "preloaded:1", image.PullOptions{})
	require.NoError(t, err)
	_, err = io.Copy(io.Discard, preloaded)
	require.NoError(t, errors.Join(err, preloaded.Close()))
	r.server.SetImage("unused:1", dockertest.Image{Size: 7})
	for _, name := range []string{"preloaded:1", "unused:1", "kept:1", "busybox:1.37"} {
		r.runOnce(name)
	}
	require.NoError(t, r.api().ImageTag(ctx, r.imageID("kept:1"), "mine:1"))
	r.pod("containers: [{name: x, image: 'ended:1', command: ['true']}]").create().untilExit("x", 0)
	other := newRig(t, r.cfg, r.server)
	other.runOnce("others:1")

	r.restartHost()
	pulled, err := r.PulledImages(ctx)
	require.NoError(t, err)
	assert.ElementsMatch(t, []backend.Image{{ID: r.imageID("unused:1"), Bytes: 7}, {ID: r.imageID("ended:1"), InUse: true}}, pulled)

	lost := backend.WithLease(ctx, func() error { return errors.New("lost") })
	require.Error(t, r.RemoveImage(lost, r.imageID("unused:1")))
	require.NotEmpty(t, r.imageID("unused:1"))
	for _, name := range []string{"preloaded:1", "unused:1", "kept:1", "busybox:1.37", "ended:1", "others:1"} {
		assert.Equal(t, name == "ended:1", r.RemoveImage(ctx, r.imageID(name)) != nil, name)
		assert.Equal(t, name == "unused:1", r.imageID(name) == "", name)
	}
}

func TestAHostThatDiesAfterAPullLeavesTheImagePrivate(t *testing.T) {
	const private = "images.example.com/private:1"
	var dying, dead atomic.Bool
	r := standIn(t, dockertest.Options{}, intercept(func(w http.ResponseWriter, r *http.Request, _ http.Handler) bool {
		if strings.HasSuffix(r.URL.Path, "/tag") && dying.Swap(false) {
			dead.Store(true)
		}
		if dead.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		return dead.Load()
	}))
	r.server.SetImage(private, dockertest.Image{Cmd: []string{"false"}, Username: "robot", Password: "right"})
	try := func(secrets string) error {
		r.restartHost()
		return r.pod("imagePullSecrets: ["+secrets+"], containers: [{name: x, image: '"+private+"'}]", loginSecret("login", "images.example.com", "right")).tryCreate()
	}
	dying.Store(true)
	require.Error(t, try("{name: login}"))
	dead.Store(false)
	require.NotEmpty(t, r.imageID(private))
	for range 2 {
		assert.Equal(t, "ErrImagePull", reason(t, try("")))
	}
	assert.NoError(t, try("{name: login}"))
	assert.NotContains(t, strings.Join(r.server.Volumes(), " "), "podbridge-pull-")
}

// TestFullDisk fills the lab's disk, so nothing else can use the lab meanwhile.
func TestFullDisk(t *testing.T) {
	l, r := lab.Require(t), onlyReal(t)
	names := map[string]string{}
	for _, role := range []string{"unused", "used", "preloaded"} {
		layer := t.TempDir()
		require.NoError(t, os.WriteFile(filepath.Join(layer, role), []byte(r.cfg.Node), 0o644))
		names[role] = "registry.lab/" + role + ":" + r.cfg.Node
		l.PushImage(t, names[role], lab.Image{Layers: []string{lab.BusyboxLayer(), layer}})
		if role != "preloaded" {
			_, err := r.api().ImageRemove(t.Context(), names[role], image.RemoveOptions{})
			require.NoError(t, err)
		}
		t.Cleanup(func() {
			ctx := context.WithoutCancel(t.Context())
			if left, err := r.api().ImageInspect(ctx, names[role]); err == nil {
				_, err = r.api().ImageRemove(ctx, left.ID, image.RemoveOptions{Force: true})
				assert.NoError(t, err)
			}
		})
	}
	// These are pulled, and then fail runAsNonRoot. That spares the guest two containers.
	first := r.pod(fmt.Sprintf("securityContext: {runAsNonRoot: true}, containers: [{name: x, image: '%s'}, {name: w, image: '%s', imagePullPolicy: Always}]",
		names["unused"], names["preloaded"]))
	require.NoError(t, first.makeSandbox())
	for _, name := range []string{"x", "w"} {
		require.ErrorContains(t, first.run(name, 0), "runAsNonRoot")
	}
	unused := r.imageID(names["unused"])
	space, err := r.DiskSpace(t.Context())
	require.NoError(t, err)
	// fillTo leaves the given percentage of the disk free.
	fillTo := func(free int64) {
		l.Sh(t, fmt.Sprintf(`fallocate -l $(($(df -Pk /var/lib/docker | awk 'END { print $4 }') - %d))KiB /var/filler-%d`, space.Capacity*free/100>>10, free))
	}
	t.Cleanup(func() { l.Sh(t, "rm -f /var/filler-*") })

	r.restartHost()
	p, err := provider.New(r.Client, provider.Config{PollInterval: 2 * time.Second})
	require.NoError(t, err)
	hog := r.pod(fmt.Sprintf("volumes: [{name: work}], containers: [{name: x, image: '%s', %s, %s}]", names["used"], work, sleeps))
	var running sync.WaitGroup
	running.Go(func() { assert.NoError(t, p.Run(t.Context())) })
	t.Cleanup(running.Wait)
	await := func(what string, done func() bool) {
		require.Eventually(t, done, lab.Patience, 2*time.Second, what)
		t.Log(what)
	}
	statusOf := func(s *subject) *v1.PodStatus {
		st, err := p.GetPodStatus(t.Context(), s.pod.Namespace, s.pod.Name)
		require.NoError(t, err)
		return st
	}
	require.NoError(t, p.CreatePod(t.Context(), hog.pod))
	await("the pod runs", func() bool { return statusOf(hog).Phase == v1.PodRunning })
	require.NotEmpty(t, r.imageID(unused))

	fillTo(13)
	await("the unused image is gone", func() bool { return r.imageID(unused) == "" })
	assert.NotEmpty(t, r.imageID(names["used"]))
	assert.Equal(t, v1.PodRunning, statusOf(hog).Phase)

	_, code := hog.sh(fmt.Sprint("fallocate -l ", space.Capacity/20, " /work/data"))
	require.Zero(t, code)
	await("the pod is evicted", func() bool { return statusOf(hog).Phase == v1.PodFailed })
	assert.Equal(t, provider.ReasonEvicted, statusOf(hog).Reason)
	await("its data is gone", func() bool { return hog.held(hog.id) == 0 })
	conditions, err := p.NodeConditions(t.Context())
	require.NoError(t, err)
	assert.Equal(t, "DiskPressure True", fmt.Sprint(conditions[2].Type, " ", conditions[2].Status))
	assert.NotEmpty(t, r.imageID(names["preloaded"]))
}
