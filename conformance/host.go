package conformance

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/plan"
	"github.com/podbridge/podbridge/provider"
)

// hostInterval is the time between two of a host's lists, and its first back-off.
const hostInterval = 200 * time.Millisecond

// A host is a provider that runs one of the suite's pods.
type host struct {
	*provider.Provider
	pod  *testPod
	stop func()

	mu     sync.Mutex
	warned []string
}

// An imageSource also has the facts about images that Harness.Prepare gave.
type imageSource struct {
	provider.Source
	images map[string]plan.ImageFacts
}

func (s imageSource) Image(_ context.Context, c *plan.Container) (plan.ImageFacts, error) {
	return s.images[c.Image.Value], nil
}

// startHost gives the pod to a new provider, which takes the place of any earlier one.
func (s *session) startHost(p *testPod) {
	s.stopHost()
	h := &host{pod: p}
	source := provider.StaticSource(p.opts.Sources)
	if len(p.opts.Sources.Images) > 0 {
		source = imageSource{source, p.opts.Sources.Images}
	}
	var err error
	h.Provider, err = provider.New(p.node.Backend, provider.Config{
		Node: p.opts.Node, Policy: p.opts.Policy, DisabledDuties: p.opts.DisabledDuties, Source: source,
		OnEvent: h.note, PollInterval: hostInterval, BackOff: hostInterval,
	})
	ok("provider.New", err)
	ctx, cancel := context.WithCancel(s.t.Context())
	var running sync.WaitGroup
	running.Go(func() { _ = h.Run(ctx) }) // It fails only if it is called twice.
	h.stop = func() {
		cancel()
		running.Wait()
	}
	s.host = h
	ok("the provider's CreatePod", h.CreatePod(s.ctx(), p.Pod))
}

func (s *session) stopHost() {
	if s.host != nil {
		s.host.stop()
		s.host = nil
	}
}

// tryOnHost gives the pod to a provider, and waits until it has a workload or is refused.
func (s *session) tryOnHost(p *testPod) (refusal string) {
	s.startHost(p)
	s.eventually("the provider's Create of "+p.id.String(), func() error {
		if st := s.hostStatus(p); st.Reason == provider.ReasonRefused {
			refusal = st.Reason + ": " + st.Message
			return nil
		}
		if err := s.observe(p); err != nil || !p.workload.Incomplete {
			return err
		}
		return podbridge.Errorf(podbridge.ErrTransient, "the workload is incomplete%s", s.host.warnings())
	})
	return refusal
}

// runOnHost is tryOnHost for a pod that the back end must run.
func (s *session) runOnHost(p *testPod) {
	if refusal := s.tryOnHost(p); refusal != "" {
		failf("pod %s: %s", p.id, refusal)
	}
}

// runOnHostOrSkip is tryOnHost for a pod that not every back end can run. It skips the case
// unless the workload leaves each of the duties to the host.
func (s *session) runOnHostOrSkip(p *testPod, duties ...podbridge.Duties) {
	if refusal := s.tryOnHost(p); refusal != "" {
		skipf("the back end does not run the pod: %s", refusal)
	}
	for _, duty := range duties {
		if !p.leaves(duty) {
			// Not every back end can delete a workload that is still starting.
			s.play(p, Script{Container: p.scripts[0].Container})
		}
		p.needs(duty)
	}
}

func (s *session) hostStatus(p *testPod) v1.PodStatus {
	st, err := s.host.GetPodStatus(s.ctx(), p.Namespace, p.Name)
	ok("the provider's GetPodStatus", err)
	return *st
}

func (h *host) runs(p *testPod) bool { return h != nil && h.pod == p }

func (h *host) note(e provider.Event) {
	h.mu.Lock()
	defer h.mu.Unlock()
	text := e.Reason + ": " + e.Message
	if e.Type == v1.EventTypeWarning && e.Reason != provider.ReasonFindings && !slices.Contains(h.warned, text) {
		h.warned = append(h.warned, text)
	}
}

// warnings returns the provider's warnings, as the end of a failure's message.
func (h *host) warnings() string {
	if h == nil {
		return ""
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	return strings.Join(append([]string{""}, h.warned...), "\nwarning ")
}
