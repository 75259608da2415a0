package conformance

import (
	"context"
	"errors"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
)

func testExitCodes(s *session) {
	if s.cannot(ExitCodes) {
		p := s.pod("exit", exits("app", 3))
		findings := s.create(p)
		if !slices.ContainsFunc(findings, func(f podbridge.Finding) bool { return f.Code == podbridge.CodeUnobservable }) {
			failf("the back end cannot report exit codes, and no finding of code Unobservable says so: %v", findings)
		}
		s.play(p, p.scripts...)
		s.await(p, "it to start", func() bool { return p.Status.Phase != v1.PodPending })
		if p.Status.Phase == v1.PodSucceeded {
			failf("a pod that exited with 3 has succeeded")
		}
		return
	}
	succeeds, fails := s.pod("succeeds", exits("app", 0)), s.pod("fails", exits("app", 3))
	s.wantEnd(succeeds, v1.PodSucceeded)
	s.wantEnd(fails, v1.PodFailed)
	s.wantListed(s.node, succeeds, fails)
}

// wantEnd runs a pod up to its first failure, and checks the phase and the exit codes.
func (s *session) wantEnd(p *testPod, phase v1.PodPhase) {
	scripts := p.scripts
	if i := slices.IndexFunc(scripts, func(script Script) bool { return script.ExitCode != 0 }); i >= 0 {
		scripts = scripts[:i+1]
	}
	s.create(p)
	s.play(p, scripts...)
	s.await(p, "it to finish", p.finished)
	if p.Status.Phase != phase {
		failf("pod %s is %s; want %s: %s", p.id, p.Status.Phase, phase, compact(p.Status))
	}
	for _, script := range scripts {
		c := containerStatus(p.Status, script.Container)
		if end := c.State.Terminated; end == nil || int(end.ExitCode) != script.ExitCode || c.RestartCount != 0 {
			failf("container %s ran once and exited with %d, and its status is %s", script.Container, script.ExitCode, compact(c))
		}
	}
}

func testInitContainers(s *session) {
	if s.cannot(InitContainers) {
		p := s.pod("init", exits("first", 0), sleeps)
		findings, err := s.Create(s.ctx(), p.plan())
		if err != nil {
			wantKind("Create of a pod with an init container", err, podbridge.ErrRefused)
		}
		if !slices.ContainsFunc(findings, func(f podbridge.Finding) bool { return leafOf(f.Field) == "spec.initContainers" }) {
			failf("the back end cannot run init containers as a kubelet does, and no finding about them says so: %v", findings)
		}
		return
	}
	s.wantEnd(s.pod("init", exits("first", 0), exits("second", 0), exits("app", 0)), v1.PodSucceeded)

	hangs := s.pod("init-hangs", Script{Container: "first"}, Script{Container: "second"}, sleeps)
	s.create(hangs)
	s.play(hangs, hangs.scripts[0])
	s.await(hangs, "its first init container to run", func() bool { return containerStatus(hangs.Status, "first").State.Running != nil })
	s.wantHeldBack(hangs, "still runs")

	fails := s.pod("init-fails", exits("first", 2), sleeps)
	s.wantEnd(fails, v1.PodFailed)
	s.wantHeldBack(fails, "failed")
}

// wantHeldBack fails the case if any container but the first runs.
func (s *session) wantHeldBack(p *testPod, why string) {
	s.fresh(p) // This advances the workload, and the next look sees what came of it.
	st := s.fresh(p)
	for _, script := range p.scripts[1:] {
		if containerStatus(st, script.Container).State.Running != nil {
			failf("container %s runs, though the container before it %s", script.Container, why)
		}
	}
}

// optional returns the back end as an I, and whether the case should go on. If the harness
// says that the back end lacks the ability, try must give ErrUnsupported.
func optional[I any](s *session, ability Ability, try func(I) error) (I, bool) {
	impl, implemented := s.Backend.(I)
	switch {
	case !implemented && !s.cannot(ability):
		failf("the back end lacks the interface for %s, and Harness.Cannot does not list that", ability)
	case implemented && s.cannot(ability):
		wantKind(string(ability)+", which Harness.Cannot lists,", try(impl), podbridge.ErrUnsupported)
	}
	return impl, !s.cannot(ability)
}

func testStop(s *session) {
	p := s.start(s.pod("stop", sleeps))
	stop := func(b backend.Stopper) error { return b.Stop(s.ctx(), p.id, backend.DeleteOptions{}) }
	stopper, can := optional(s, Stop, stop)
	if !can {
		return
	}
	for _, call := range []string{"Stop", "a second Stop"} {
		ok(call, stop(stopper))
		if st := s.fresh(p); !p.finished() || p.app().State.Running != nil {
			failf("the pod has not finished after %s: %s", call, compact(st))
		}
	}
	s.createAgain(p)
}

func testWatch(s *session) {
	watcher := ability[backend.Watcher](s)
	mark, err := watcher.WaitForChange(s.ctx(), "")
	ok("WaitForChange with no mark", err)
	s.start(s.pod("watch", sleeps))
	// The change came between two calls, and must not be lost.
	ctx := s.ctx()
	mark, err = watcher.WaitForChange(ctx, mark)
	ok("WaitForChange after a change", errors.Join(err, ctx.Err()))

	ctx, cancel := context.WithCancel(ctx)
	cancel()
	s.wantCancelled("WaitForChange", func() error { _, err := watcher.WaitForChange(ctx, mark); return err })
}
