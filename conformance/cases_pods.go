package conformance

import (
	"math"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/plan"
	"github.com/podbridge/podbridge/status"
)

// The cases of this file give pods to package provider, and check what a user would see.

func testAdoption(s *session) {
	p := s.pod("adopted", sleeps)
	s.runOnHost(p)
	s.play(p, sleeps)
	s.await(p, "it to run", p.running)
	was, held := p.app(), s.held(p)

	p.node = s.newNode(s.cluster, s.name)
	s.runOnHost(p)
	time.Sleep(hostInterval)
	s.await(p, "a new host to report it as running", p.running)
	if is := p.app(); is.ContainerID != was.ContainerID || is.RestartCount != was.RestartCount || s.held(p) > held {
		failf("a new host ran the pod again:\nbefore: %s\nafter:  %s", compact(was), compact(is))
	}

	ok("the provider's DeletePod", s.host.DeletePod(s.ctx(), p.Pod))
	s.eventually("the pod's deletion", func() error { return catch(func() { s.wantGone(p, "after DeletePod") }) })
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
	passes := s.pod("init", exits("first", 0), exits("second", 0), exits("app", 0))
	s.runOnHost(passes)
	s.wantEnd(passes, v1.PodSucceeded)

	hangs := s.pod("init-hangs", Script{Container: "first"}, Script{Container: "second"}, sleeps)
	s.runOnHost(hangs)
	s.playFirst(hangs)
	s.wantHeldBack(hangs, "still runs")

	fails := s.pod("init-fails", exits("first", 2), sleeps)
	s.runOnHost(fails)
	s.wantEnd(fails, v1.PodFailed)
	s.wantHeldBack(fails, "failed")
}

// playFirst waits until the pod's first container runs.
func (s *session) playFirst(p *testPod) {
	first := p.scripts[0]
	s.play(p, first)
	s.await(p, "its first container to run", func() bool { return containerStatus(p.Status, first.Container).State.Running != nil })
}

// wantHeldBack fails the case if any container but the first runs.
func (s *session) wantHeldBack(p *testPod, why string) {
	time.Sleep(hostInterval)
	ok("observing", s.observe(p))
	for _, script := range p.scripts[1:] {
		if p.observed(script.Container).State == status.Running {
			failf("container %s runs, though the container before it %s", script.Container, why)
		}
	}
}

// quick returns an exec probe that is run every second, and that a slow back end does not fail.
func (s *session) quick(failures int32, argv ...string) *v1.Probe {
	probe := execProbe(argv...)
	probe.PeriodSeconds, probe.FailureThreshold, probe.TimeoutSeconds = 1, failures, int32(math.Ceil(s.Timeout.Seconds()))
	return probe
}

// needsExitCodes skips a case that can't be judged without them.
func (s *session) needsExitCodes() {
	if s.cannot(ExitCodes) {
		skipf("the back end cannot report exit codes")
	}
}

func testSidecar(s *session) {
	s.needsExitCodes()
	withSidecar := func(name string, app Script) *testPod {
		p := s.dutyPod(name, Script{Container: "sidecar"}, app)
		p.Spec.InitContainers[0].RestartPolicy = ptr.To(v1.ContainerRestartPolicyAlways)
		return p
	}
	job := withSidecar("sidecar", exits("app", 0))
	s.runOnHostOrSkip(job, podbridge.DutyOrder)
	s.play(job, job.scripts...)
	s.await(job, "it to finish, and its sidecar to be stopped", func() bool {
		return job.Status.Phase == v1.PodFailed || job.finished() && job.observed("sidecar").State != status.Running
	})
	if job.Status.Phase != v1.PodSucceeded {
		failf("a pod whose app exited with 0 beside a sidecar is %s: %s", job.Status.Phase, compact(job.Status))
	}

	slow := withSidecar("sidecar-slow", sleeps)
	slow.Spec.InitContainers[0].StartupProbe = s.quick(1000, "false")
	if s.tryOnHost(slow) == "" && slow.leaves(podbridge.DutyStartup) {
		s.playFirst(slow)
		s.wantHeldBack(slow, "has not passed its startup probe")
	}
}

func testRestarts(s *session) {
	s.needsExitCodes()
	p := s.dutyPod("restarts", exits("app", 3))
	p.Spec.RestartPolicy = v1.RestartPolicyOnFailure
	s.runOnHostOrSkip(p, podbridge.DutyRestarts)
	s.play(p, p.scripts...)
	s.await(p, "a restartCount above 0, with the exitCode 3 in lastState", func() bool {
		last := p.app().LastTerminationState.Terminated
		return p.app().RestartCount > 0 && last != nil && last.ExitCode == 3
	})
}

func testProbes(s *session) {
	s.needsExitCodes()
	ready := s.dutyPod("ready", sleeps)
	ready.Spec.Containers[0].ReadinessProbe = s.quick(1, "echo", "hello")
	s.runOnHostOrSkip(ready, podbridge.DutyReadiness)
	s.play(ready, sleeps)
	s.await(ready, "it to pass its readinessProbe", func() bool { return ready.app().Ready })

	dead := s.dutyPod("dead", sleeps)
	dead.Spec.Containers[0].LivenessProbe = s.quick(1, "false")
	if s.tryOnHost(dead) == "" && dead.leaves(podbridge.DutyLiveness) {
		s.play(dead, sleeps)
		s.await(dead, "it to be stopped for its livenessProbe", dead.finished)
	}
}

func testHooks(s *session) {
	p := s.dutyPod("hooks", Script{Container: "first"}, sleeps)
	p.Spec.Containers, p.Spec.InitContainers = slices.Concat(p.Spec.InitContainers, p.Spec.Containers), nil
	p.Spec.Containers[0].Lifecycle = &v1.Lifecycle{PostStart: &v1.LifecycleHandler{Exec: echoProbe().Exec}}
	s.runOnHostOrSkip(p, podbridge.DutyHooks, podbridge.DutyOrder)
	s.play(p, p.scripts...)
	s.await(p, "both containers to run after a postStart hook", func() bool {
		return p.running() && containerStatus(p.Status, "first").State.Running != nil
	})
}

// updatable runs a pod whose workload leaves the duty to the host, or skips the case.
func (s *session) updatable(name string, duty podbridge.Duties) *testPod {
	if !is[backend.Runtime](s.Backend) {
		ability[backend.Updater](s)
	}
	p := s.dutyPod(name, sleeps)
	p.Spec.RestartPolicy = v1.RestartPolicyAlways
	s.runOnHostOrSkip(p, duty)
	s.play(p, sleeps)
	s.await(p, "it to run", p.running)
	return p
}

// wantIdleUpdate fails the case if an Update with the plan that is in force changes anything.
func (s *session) wantIdleUpdate(p *testPod) {
	updater, can := s.Backend.(backend.Updater)
	if !can || is[backend.Runtime](s.Backend) {
		return
	}
	const call = "an Update that changes nothing"
	run, held := p.run("app"), s.held(p)
	ok(call, updater.Update(s.ctx(), p.plan()))
	s.wantSameRun(p, run, "after "+call)
	if now := s.held(p); now > held {
		failf("the server holds %d things for the pod after %s; want %d", now, call, held)
	}
}

func testUpdateImage(s *session) {
	p := s.updatable("image", podbridge.DutyImages)
	s.wantIdleUpdate(p)

	// Harness.Prepare may give images other names.
	changed := &v1.Pod{ObjectMeta: p.ObjectMeta, Spec: v1.PodSpec{Containers: []v1.Container{{Name: "app", Image: "busybox:1"}}}}
	if s.Prepare != nil {
		s.Prepare(changed, &plan.Options{})
	}
	first, image := p.run("app"), changed.Spec.Containers[0].Image
	if image == p.Spec.Containers[0].Image {
		skipf("Harness.Prepare gives every container the same image")
	}
	p.Spec.Containers[0].Image = image
	ok("the provider's UpdatePod", s.host.UpdatePod(s.ctx(), p.Pod))
	s.await(p, "a new run of the image "+image, func() bool { return p.observed("app").Image == image })
	s.play(p, sleeps)
	s.await(p, "a new run of the image "+image, func() bool {
		return p.running() && p.observed("app").State == status.Running && p.app().RestartCount > first.Restarts
	})
	s.wantIdleUpdate(p)
}

func testEphemeralContainer(s *session) {
	p := s.updatable("ephemeral", podbridge.DutyEphemeral)
	run, app := p.run("app"), p.Spec.Containers[0]
	p.Spec.EphemeralContainers = []v1.EphemeralContainer{{EphemeralContainerCommon: v1.EphemeralContainerCommon{
		Name: "debugger", Image: app.Image, ImagePullPolicy: app.ImagePullPolicy, Command: app.Command,
	}}}
	ok("the provider's UpdatePod", s.host.UpdatePod(s.ctx(), p.Pod))
	const what = "its ephemeral container to run"
	s.await(p, what, func() bool { return p.observed("debugger").Name != "" })
	s.play(p, Script{Container: "debugger"})
	s.await(p, what, func() bool { return p.observed("debugger").State == status.Running })
	s.wantSameRun(p, run, "after an ephemeral container was added")
	s.wantIdleUpdate(p)
}
