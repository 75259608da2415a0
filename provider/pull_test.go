package provider_test

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/plan"
	"github.com/podbridge/podbridge/provider"
	"github.com/podbridge/podbridge/status"
)

func withProxy(pod *v1.Pod) {
	pod.Spec.Containers = append(pod.Spec.Containers, v1.Container{Name: "proxy", Image: "proxy:1"})
}

func failToPullProxy(ctx context.Context, _ types.UID) error {
	backend.TraceOf(ctx).OnPull(backend.Pull{Container: "proxy", Image: "proxy:1", Stage: backend.PullFailed, Message: "no such tag"})
	return &podbridge.Error{Kind: podbridge.ErrTransient, Reason: "ErrImagePull", Message: "no such tag"}
}

func (r *rig) waitingReasons(name string) (reasons []string) {
	for _, c := range r.status(name).ContainerStatuses {
		if c.State.Waiting != nil {
			reasons = append(reasons, c.State.Waiting.Reason)
		}
	}
	return reasons
}

func TestFailedPullShowsAndBacksOffAsOnAKubelet(t *testing.T) {
	for _, op := range []string{"Create", "Advance"} {
		t.Run(op, func(t *testing.T) {
			bubble(t, func(t *testing.T, r *rig) {
				r.fake.born = func(w *backend.Workload) {
					w.NeedsAdvance = true
					w.Observation.Containers = []status.Container{{Name: "main", State: status.Waiting}, {Name: "proxy", State: status.Waiting}}
				}
				r.fake.hookBefore(failToPullProxy, op)
				r.cfg.PollInterval = time.Second // It has no part in the delays.
				r.withAbilities().start()
				r.create(newPod("a", withProxy))
				for _, delay := range []time.Duration{10, 20, 40, 80, 160, 300, 300, 300} {
					require.Equal(t, []string{"ContainerCreating", "ErrImagePull"}, r.waitingReasons("a"))
					pass(delay*time.Second - time.Millisecond)
					require.Equal(t, []string{"ContainerCreating", "ImagePullBackOff"}, r.waitingReasons("a"))
					assert.Equal(t, `Back-off pulling image "proxy:1": ErrImagePull: no such tag`, r.status("a").ContainerStatuses[1].State.Waiting.Message)
					pass(time.Millisecond)
				}
				events := slices.DeleteFunc(r.takeEvents(), func(e provider.Event) bool { return e.Reason != "BackOff" })
				require.Len(t, events, 8)
				assert.Equal(t, "spec.containers{proxy}", events[0].FieldPath())

				r.fake.hookBefore(nil, op)
				pass(5 * time.Minute)
				r.is("a", v1.PodRunning, "")
			})
		})
	}
}

// checksUsers is a fake that needs an image's user to carry out runAsNonRoot.
type checksUsers struct{ *fake }

func (f checksUsers) Create(ctx context.Context, p *plan.Plan) ([]podbridge.Finding, error) {
	var findings []podbridge.Finding
	for _, c := range p.Containers {
		if c.Security.NonRoot.Set() && p.Track().ImageFacts(c).Assumed {
			findings = append(findings, podbridge.Finding{Field: c.Image.Field.String(), Code: podbridge.CodeMissingReference, Severity: podbridge.Refused})
		}
	}
	if len(findings) > 0 {
		return podbridge.Policy{}.Apply(findings)
	}
	return f.fake.Create(ctx, p)
}

// registry is a source that knows every image, unless it is away.
type registry struct {
	provider.Source
	away    atomic.Bool
	lookUps atomic.Int64
}

func (s *registry) Image(context.Context, *plan.Container) (plan.ImageFacts, error) {
	s.lookUps.Add(1)
	if s.away.Load() {
		return plan.ImageFacts{}, errors.New("connection refused")
	}
	return plan.ImageFacts{User: "1000"}, nil
}

func TestFactsAboutImagesAreFetchedWhenAskedFor(t *testing.T) {
	nonRootProxy := func(pod *v1.Pod) {
		withProxy(pod)
		pod.Spec.Containers[1].SecurityContext = &v1.SecurityContext{RunAsNonRoot: ptr.To(true)}
	}
	bubble(t, func(t *testing.T, r *rig) {
		src := &registry{Source: provider.StaticSource(plan.Sources{})}
		r.backend, r.cfg.Source = checksUsers{r.fake}, src
		r.start()
		r.create(newPod("plain"))
		assert.Zero(t, src.lookUps.Load())
		r.create(newPod("a", nonRootProxy))
		r.is("a", v1.PodRunning, "")
		assert.EqualValues(t, 1, src.lookUps.Load())
		assert.Empty(t, r.takeEvents())

		src.away.Store(true)
		r.create(newPod("b", nonRootProxy))
		assert.Equal(t, []string{"ContainerCreating", "ErrImagePull"}, r.waitingReasons("b"))
		pass(2 * startTimeout)
		r.is("b", v1.PodPending, "ErrImagePull")
		assert.Equal(t, `looking up the image "proxy:1": connection refused`, r.status("b").Message)
		assert.Less(t, src.lookUps.Load(), int64(15))
		src.away.Store(false)
		pass(5 * time.Minute)
		r.is("b", v1.PodRunning, "")
	})
}
