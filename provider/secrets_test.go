package provider_test

import (
	"context"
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

// quoting puts the text in every message of a workload.
func quoting(text string) func(*backend.Workload) {
	return func(w *backend.Workload) {
		w.Observation.Message = "saw " + text
		for i := range w.Observation.Containers {
			c := &w.Observation.Containers[i]
			c.Message, c.Exit.Message = "saw "+text, "saw "+text
			c.Last = &status.Exit{Code: ptr.To(int32(1)), Message: "saw " + text}
		}
	}
}

func failQuotingThePassword(context.Context, types.UID) error {
	return podbridge.Errorf(podbridge.ErrTransient, "bad request: PASSWORD=%s", password)
}

func TestMessagesAreScrubbed(t *testing.T) {
	const redacted, withheld = "saw [redacted]", "The message is withheld"
	noSecrets := provider.StaticSource(plan.Sources{})
	stuck := newHangingSource()
	stuck.hangs.Store(true)
	for name, c := range map[string]struct {
		// adoptWith is the next provider's source, if there is a next provider.
		adoptWith   provider.Source
		quote, want string
	}{
		"created here":                 {nil, password, redacted},
		"a token":                      {nil, "eyJhbGciOiJSUzI1NiJ9.eyJzdWIiOiJhIn0.c2lnbmVk", redacted},
		"adopted":                      {newHangingSource(), password, redacted},
		"adopted, its Secret deleted":  {noSecrets, password, withheld},
		"adopted, its Secret too slow": {stuck, password, withheld},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T, r *rig) {
				r.cfg.Source = newHangingSource()
				r.start()
				r.create(newPod("a", withSecret))
				r.fake.change("a", quoting(c.quote))
				r.fake.change("a", exitWith(1))
				r.fake.change("a", quoting(c.quote))
				if c.adoptWith != nil {
					r.cfg.Source = c.adoptWith
					r.start()
					unclaimed, err := r.GetPod(t.Context(), "team", "a")
					require.NoError(t, err)
					assert.NotContains(t, unclaimed.String(), c.quote)
					r.create(r.pod("a"))
				}
				pass(time.Minute)
				r.is("a", v1.PodFailed, "")
				assert.Contains(t, r.status("a").Message, c.want)
				assert.Contains(t, r.status("a").ContainerStatuses[0].State.Terminated.Message, c.want)
				for _, pod := range r.takeSent() {
					assert.NotContains(t, pod.String(), c.quote)
				}
			})
		})
	}
}

func TestEventsOfAnAdoptedPodAreScrubbed(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.cfg.Source = newHangingSource()
		r.start()
		r.create(newPod("a", withSecret))
		r.fake.hookBefore(failQuotingThePassword, "Delete")
		r.start()
		r.delete("a", 0)
		pass(time.Minute)
		events := r.takeEvents()
		require.Len(t, events, 1)
		assert.Contains(t, events[0].Message, "PASSWORD=[redacted]")
	})
}
