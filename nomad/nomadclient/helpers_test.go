package nomadclient_test

import (
	"cmp"
	"context"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/yaml"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/nomad/nomadclient"
	"github.com/podbridge/podbridge/plan"
	"github.com/podbridge/podbridge/status"
)

// patience is how long a test waits for a real agent on a busy machine.
const patience = 5 * time.Minute

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(100 * time.Millisecond) {
		require.False(t, time.Now().After(deadline), "gave up waiting for %s", what)
	}
}

// A host is a client and the node that it serves, which is the test's own.
type host struct {
	*nomadclient.Client
	cfg nomadclient.Config
	// pause is added between two reads of a pod.
	pause time.Duration
}

func newHost(t *testing.T, cfg nomadclient.Config) host {
	t.Helper()
	cfg.Cluster, cfg.Node = "test", cmp.Or(cfg.Node, strings.ToLower(t.Name()))
	client, err := nomadclient.New(cfg)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, client.Close()) })
	return host{Client: client, cfg: cfg}
}

// A pod is one that a test made, with the status that it has reached.
type pod struct {
	*v1.Pod
	host host
	plan *plan.Plan
	id   podbridge.Identity
}

func parsePod(t *testing.T, name, spec string) *v1.Pod {
	t.Helper()
	p := &v1.Pod{}
	p.Name, p.UID = name, types.UID("uid-"+name)
	require.NoError(t, yaml.UnmarshalStrict([]byte(spec), &p.Spec))
	return p
}

// secret returns Sources with the Secret "s".
func secret(data map[string]string) plan.Options {
	s := &v1.Secret{StringData: data}
	s.Name = "s"
	return plan.Options{Sources: plan.Sources{Secrets: []*v1.Secret{s}}}
}

func (h host) plan(t *testing.T, p *v1.Pod, opts plan.Options) *pod {
	t.Helper()
	opts.Node.Cluster, opts.Node.Name = h.cfg.Cluster, h.cfg.Node
	planned, err := plan.New(p, opts)
	require.NoError(t, err)
	return &pod{Pod: p, host: h, plan: planned, id: planned.Identity}
}

// start creates a pod, which the end of the test deletes.
func (h host) start(t *testing.T, p *v1.Pod, opts plan.Options) *pod {
	t.Helper()
	started := h.plan(t, p, opts)
	_, err := h.Create(t.Context(), started.plan)
	require.NoError(t, err)
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		require.NoError(t, h.Delete(ctx, started.id, backend.DeleteOptions{GracePeriod: ptr.To(time.Duration(0))}))
	})
	return started
}

func (h host) run(t *testing.T, spec string) *pod {
	t.Helper()
	return h.start(t, parsePod(t, "pod", spec), plan.Options{})
}

// await does a provider's work until the pod's status is as wanted.
func (p *pod) await(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(100*time.Millisecond + p.host.pause) {
		w, err := p.host.Get(t.Context(), p.id)
		require.NoError(t, err)
		require.False(t, w.Incomplete)
		if w.NeedsAdvance {
			require.NoError(t, p.host.Advance(t.Context(), p.id))
		}
		if p.Status = status.Compute(p.Pod, w.Observation, time.Now()); done() {
			return
		}
		p.startNext(t, w.Observation)
		if over := w.Observation.Outcome != status.Active; over || time.Now().After(deadline) {
			text, _ := yaml.Marshal(p.Status)
			t.Fatalf("the pod is not %s:\n%s", what, text)
		}
	}
}

// startNext starts the first container that waits for the host, if the one before is through.
func (p *pod) startNext(t *testing.T, seen status.Observation) {
	t.Helper()
	through := true
	for _, c := range p.plan.AllContainers() {
		i := slices.IndexFunc(seen.Containers, func(s status.Container) bool { return s.Name == c.Name })
		if i < 0 {
			if through && seen.Outcome == status.Active {
				require.NoError(t, p.host.StartContainer(t.Context(), p.id, backend.Run{Container: c.Name}))
			}
			return
		}
		s := seen.Containers[i]
		through = s.State == status.Running && (!c.Init || c.Sidecar.Value) || s.State == status.Exited && ptr.Deref(s.Exit.Code, 1) == 0
	}
}

func (p *pod) awaitPhase(t *testing.T, phase v1.PodPhase) {
	t.Helper()
	p.await(t, string(phase), func() bool { return p.Status.Phase == phase })
}

func (p *pod) container(name string) v1.ContainerStatus {
	for _, list := range [][]v1.ContainerStatus{p.Status.InitContainerStatuses, p.Status.ContainerStatuses} {
		for _, c := range list {
			if c.Name == name {
				return c
			}
		}
	}
	return v1.ContainerStatus{}
}

func (p *pod) waitsFor(name, reason string) bool {
	waiting := p.container(name).State.Waiting
	return waiting != nil && waiting.Reason == reason
}

func (p *pod) exit(t *testing.T, name string) v1.ContainerStateTerminated {
	t.Helper()
	require.NotNil(t, p.container(name).State.Terminated, "%s has not ended: %v", name, p.container(name))
	return *p.container(name).State.Terminated
}

func (p *pod) logs(t *testing.T, container string, opts backend.LogOptions) string {
	t.Helper()
	log, err := p.host.Logs(t.Context(), p.id, container, opts)
	require.NoError(t, err)
	defer log.Close()
	text, err := io.ReadAll(log)
	require.NoError(t, err)
	return string(text)
}

// awaitLog waits for text, which reaches Nomad's files a moment after it is written.
func (p *pod) awaitLog(t *testing.T, container, text string) {
	t.Helper()
	eventually(t, "the log to hold "+text, func() bool { return strings.Contains(p.logs(t, container, backend.LogOptions{}), text) })
}
