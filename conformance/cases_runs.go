package conformance

import (
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/status"
)

func testRunContainer(s *session) {
	runtime := ability[backend.Runtime](s)
	p := s.dutyPod("runs", exits("app", 3))
	p.Spec.RestartPolicy = v1.RestartPolicyAlways
	first := backend.Run{Container: "app"}
	wantKind("RunContainer before Create", runtime.RunContainer(s.ctx(), p.plan(), first))
	s.wantGone(p, "after a RunContainer that came before Create")

	s.create(p)
	p.unstarted = false
	if s.fresh(p); len(p.workload.Observation.Containers) > 0 {
		failf("a runtime leaves out a container that has had no run, but after Create it reports %s", compact(p.workload.Observation.Containers))
	}
	ok("RunContainer", runtime.RunContainer(s.ctx(), p.plan(), first))
	s.play(p, p.scripts...)
	s.wantNoRestart(p, first)

	// The next run is made from the plan as it is then.
	p.Spec.Containers[0].Command = sleeps.command()
	s.wantNextRun(p, first)
	if last := p.observed("app").Last; last == nil || last.Code == nil || *last.Code != 3 {
		failf("the run before exited with 3, and Last is %s", compact(last))
	}
}

func testStartContainer(s *session) {
	ability[backend.ContainerStarter](s)
	stopper := ability[backend.ContainerStopper](s)
	p := s.dutyPod("starts", sleeps)
	p.Spec.RestartPolicy = v1.RestartPolicyAlways
	s.startOrSkip(p)
	first := p.run("app")
	ok("StartContainer for the run that goes on", p.startRun(s.ctx(), first))
	s.wantSameRun(p, first, "after StartContainer for the run that goes on")
	if p.leaves(podbridge.DutyRestarts) {
		ok("StopContainer", stopper.StopContainer(s.ctx(), p.id, first, stopSoon))
		s.wantNoRestart(p, first)
		s.wantNextRun(p, first)
	}
}

// wantNoRestart waits for the run's end. It fails the case if the container then starts by
// itself, or because the same run is asked for again.
func (s *session) wantNoRestart(p *testPod, run backend.Run) {
	s.await(p, "its container to be reported as exited, with no restart", func() bool { return p.observed("app").State == status.Exited })
	ended := p.observed("app")
	ok("a second start of a run that has ended", p.startRun(s.ctx(), run))
	time.Sleep(hostInterval)
	s.fresh(p)
	if now := p.observed("app"); now.State != status.Exited || p.run("app") != run || now.ID != ended.ID {
		failf("a second start: the container has run again, though its restartCount was to stay %d: %s", run.Restarts, compact(now))
	}
}

// wantNextRun starts the run after one that has ended. Late calls must then leave it alone.
func (s *session) wantNextRun(p *testPod, ended backend.Run) {
	next := backend.Run{Container: ended.Container, Restarts: ended.Restarts + 1}
	ok("starting the next run", p.startRun(s.ctx(), next))
	s.play(p, sleeps)
	s.await(p, "the next run, with the command of the latest plan", p.running)
	s.wantSameRun(p, next, "after the next run was started")

	id, held := p.observed("app").ID, s.held(p)
	p.node = s.newNode(s.cluster, s.name)
	ok("a second start of a run", p.startRun(s.ctx(), next))
	ok("a late start of the run before", p.startRun(s.ctx(), ended))
	ok("a late StopContainer", p.node.Backend.(backend.ContainerStopper).StopContainer(s.ctx(), p.id, ended, stopSoon))
	s.wantSameRun(p, next, "after late calls for the run before")
	if now := p.observed("app").ID; now != id || s.held(p) > held {
		failf("a second start of a run made another container: its containerID was %q, and is %q", id, now)
	}
}

func testStartError(s *session) {
	ability[backend.Runtime](s)
	if s.Play != nil {
		skipf("the harness has Play, so no command is really started")
	}
	p := s.pod("start-error", sleeps)
	p.Spec.Containers[0].Command = []string{"/opt/no-such-program"}
	s.create(p)
	s.await(p, "it to fail", p.finished)
	if end := p.app().State.Terminated; end == nil || end.Reason != "StartError" || end.ExitCode != 128 {
		failf("a command that can't start has the reason StartError and the exitCode 128, but the status is %s", compact(p.app()))
	}
}
