package conformance

import (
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
	s.create(succeeds)
	s.create(fails)
	s.wantEnd(succeeds, v1.PodSucceeded)
	s.wantEnd(fails, v1.PodFailed)
	s.wantListed(s.node, succeeds, fails)
}

// wantEnd plays a pod up to its first failure, and checks the phase and the exit codes.
func (s *session) wantEnd(p *testPod, phase v1.PodPhase) {
	scripts := p.scripts
	if i := slices.IndexFunc(scripts, func(script Script) bool { return script.ExitCode != 0 }); i >= 0 {
		scripts = scripts[:i+1]
	}
	s.play(p, scripts...)
	s.await(p, "it to finish", p.finished)
	if p.Status.Phase != phase {
		failf("pod %s is %s; want %s: %s", p.id, p.Status.Phase, phase, compact(p.Status))
	}
	for _, script := range scripts {
		c := containerStatus(p.Status, script.Container)
		if end := c.State.Terminated; end == nil || int(end.ExitCode) != script.ExitCode || c.RestartCount != 0 {
			failf("container %s ran once and exited with %d, and its status has another exitCode or restartCount: %s", script.Container, script.ExitCode, compact(c))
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
