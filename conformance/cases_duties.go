package conformance

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/plan"
	"github.com/podbridge/podbridge/status"
)

// dutyPod returns a pod that keeps running, for which the host offers every duty.
func (s *session) dutyPod(name string) *testPod {
	p := s.pod(name, sleeps)
	p.opts.DisabledDuties = 0
	return p
}

// startOrSkip is start for a pod that asks for more than every back end can give.
func (s *session) startOrSkip(p *testPod) {
	_, err := p.node.Create(s.ctx(), p.plan())
	if podbridge.KindOf(err) == podbridge.ErrRefused {
		skipf("the back end refuses the pod: %v", err)
	}
	ok("Create "+p.id.String(), err)
	s.play(p, p.scripts[0])
	first := p.scripts[0].Container
	s.await(p, "it to run", func() bool { return containerStatus(p.Status, first).State.Running != nil })
}

// needs skips the case unless the workload leaves the duty to the host.
func (p *testPod) needs(duty podbridge.Duties) {
	if !p.workload.Duties.Has(duty) {
		skipf("the workload does not leave %q to the host", duty)
	}
}

// supported lets a call be unsupported only if the workload leaves the host no duty that needs it.
func (p *testPod) supported(call string, duties podbridge.Duties, err error) {
	if p.workload.Duties.Has(duties) {
		ok(fmt.Sprintf("%s, on a workload that leaves %q to the host", call, p.workload.Duties), err)
	}
	supported(call, err)
}

// observed returns what the back end last said of a container.
func (p *testPod) observed(name string) status.Container {
	for _, c := range p.workload.Observation.Containers {
		if c.Name == name {
			return c
		}
	}
	return status.Container{}
}

func (p *testPod) run(name string) backend.Run {
	return backend.Run{Container: name, Restarts: p.observed(name).Restarts}
}

// wantSameRun fails the case unless the run goes on.
func (s *session) wantSameRun(p *testPod, run backend.Run, when string) {
	s.wantRunning(p, when)
	if now := p.run(run.Container); now != run {
		failf("container %s has had %d restarts %s; want %d", run.Container, now.Restarts, when, run.Restarts)
	}
}

var stopSoon = backend.StopOptions{GracePeriod: time.Second}

func echoProbe() *v1.Probe {
	return &v1.Probe{ProbeHandler: v1.ProbeHandler{Exec: &v1.ExecAction{Command: []string{"echo", "hello"}}}}
}

func is[I any](b backend.Backend) bool {
	_, is := b.(I)
	return is
}

func testDuties(s *session) {
	if !is[backend.Execer](s.Backend) && !is[backend.ContainerRestarter](s.Backend) && !is[backend.Updater](s.Backend) {
		skipf("the back end has none of the abilities that this pod's duties take")
	}
	p := s.dutyPod("duties")
	p.opts.DisabledDuties |= podbridge.DutyStartup | podbridge.DutyResize
	app := &p.Spec.Containers[0]
	p.Spec.RestartPolicy, app.LivenessProbe, app.ReadinessProbe = v1.RestartPolicyAlways, echoProbe(), echoProbe()
	s.startOrSkip(p)
	duties := p.workload.Duties
	if unwanted := duties & p.opts.DisabledDuties; unwanted != 0 {
		failf("the workload leaves %q to the host, which did not offer that", unwanted)
	}
	// A new client stands for the host after its restart.
	if listed := s.wantListed(s.newNode(s.cluster, s.name), p)[0].Duties; listed != duties {
		failf("a new client lists the duties %q; want %q, as Get gave", listed, duties)
	}
	for duty, able := range map[podbridge.Duties]bool{
		podbridge.DutyProbes:   is[backend.Execer](s.Backend),
		podbridge.DutyLiveness: is[backend.ContainerStopper](s.Backend),
		podbridge.DutyRestarts: is[backend.ContainerRestarter](s.Backend),
		podbridge.DutyUpdates:  is[backend.Updater](s.Backend),
	} {
		if duties.Has(duty) && !able {
			failf("the workload leaves %q to the host, and the back end lacks an interface for that", duties&duty)
		}
	}
	if !duties.Has(podbridge.DutyProbes) {
		return
	}
	started := make(chan struct{})
	_, err := s.Backend.(backend.Execer).Exec(s.ctx(), p.id, "app", app.LivenessProbe.Exec.Command, backend.Streams{Stdout: io.Discard, Started: started})
	ok("Exec of a probe's command", err)
	select {
	case <-started:
	default:
		failf("Exec did not close Streams.Started, so a probe would have no timeout")
	}
}

func testStopContainer(s *session) {
	stopper := ability[backend.ContainerStopper](s)
	p := s.dutyPod("stop-container")
	p.Spec.Containers[0].LivenessProbe = echoProbe()
	s.startOrSkip(p)
	run := p.run("app")
	for _, call := range []string{"StopContainer", "a second StopContainer"} {
		p.supported(call, podbridge.DutyLiveness, stopper.StopContainer(s.ctx(), p.id, run, stopSoon))
		s.await(p, "it to finish after "+call+", as its restart policy is Never", p.finished)
	}
}

func testStopContainerForGood(s *session) {
	stopper := ability[backend.ContainerStopper](s)
	p := s.dutyPod("stop-for-good")
	p.Spec.RestartPolicy = v1.RestartPolicyAlways
	s.startOrSkip(p)
	run := p.run("app")
	err := stopper.StopContainer(s.ctx(), p.id, run, backend.StopOptions{GracePeriod: time.Second, Final: true})
	if podbridge.KindOf(err) == podbridge.ErrUnsupported {
		s.wantSameRun(p, run, "after a final StopContainer that is unsupported")
		return
	}
	ok("a final StopContainer", err)
	s.fresh(p) // This advances the workload, and the next look sees what came of it.
	if st := s.fresh(p); p.app().State.Running != nil || p.run("app") != run {
		failf("the container runs after a final StopContainer: %s", compact(st))
	}
}

func testRestartContainer(s *session) {
	stopper, restarter := ability[backend.ContainerStopper](s), ability[backend.ContainerRestarter](s)
	p := s.dutyPod("restart")
	p.Spec.RestartPolicy = v1.RestartPolicyAlways
	s.startOrSkip(p)
	p.needs(podbridge.DutyRestarts)
	first := p.run("app")
	ok("StopContainer", stopper.StopContainer(s.ctx(), p.id, first, stopSoon))
	s.await(p, "its run to be in AwaitsRestart", func() bool { return slices.Contains(p.workload.AwaitsRestart, first) })
	if st := s.fresh(p); p.app().State.Running != nil {
		failf("the container has started again without RestartContainer: %s", compact(st))
	}

	ok("RestartContainer", restarter.RestartContainer(s.ctx(), p.id, first))
	s.play(p, sleeps)
	s.await(p, "it to run again", p.running)
	second := backend.Run{Container: "app", Restarts: first.Restarts + 1}
	s.wantSameRun(p, second, "after RestartContainer")
	if len(p.workload.AwaitsRestart) > 0 {
		failf("AwaitsRestart holds %v after the restart", p.workload.AwaitsRestart)
	}
	ok("a late RestartContainer", restarter.RestartContainer(s.ctx(), p.id, first))
	ok("a late StopContainer", stopper.StopContainer(s.ctx(), p.id, first, stopSoon))
	s.wantSameRun(p, second, "after late calls for its first run")
}

func testRelease(s *session) {
	releaser := ability[backend.Releaser](s)
	p := s.pod("release", Script{Container: "first"}, sleeps)
	p.opts.DisabledDuties = 0
	p.Spec.Containers, p.Spec.InitContainers = slices.Concat(p.Spec.InitContainers, p.Spec.Containers), nil
	p.Spec.Containers[0].Lifecycle = &v1.Lifecycle{PostStart: &v1.LifecycleHandler{Exec: echoProbe().Exec}}
	s.startOrSkip(p)
	p.needs(podbridge.DutyHooks)
	run := p.run("first")
	s.await(p, "its first container to be in AwaitsRelease", func() bool { return p.workload.AwaitsRelease == run })
	s.wantHeldBack(p, "has not been released")

	for _, call := range []string{"Release", "a second Release"} {
		ok(call, releaser.Release(s.ctx(), p.id, run))
	}
	s.play(p, sleeps)
	s.await(p, "it to run, with nothing in AwaitsRelease", func() bool { return p.running() && p.workload.AwaitsRelease.Container == "" })
}

func testReplaceFiles(s *session) {
	replacer := ability[backend.FileReplacer](s)
	p := s.dutyPod("files")
	p.Spec.Volumes = append(p.Spec.Volumes, v1.Volume{Name: "config", VolumeSource: v1.VolumeSource{
		ConfigMap: &v1.ConfigMapVolumeSource{LocalObjectReference: v1.LocalObjectReference{Name: "config"}},
	}})
	p.Spec.Containers[0].VolumeMounts = append(p.Spec.Containers[0].VolumeMounts, v1.VolumeMount{Name: "config", MountPath: "/config"})
	source := &v1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "config"}, Data: map[string]string{"changed": "old", "removed": "old"}}
	p.opts.Sources.ConfigMaps = append(p.opts.Sources.ConfigMaps, source)
	s.startOrSkip(p)
	p.needs(podbridge.DutyFiles)
	run := p.run("app")

	source.Data = map[string]string{"changed": "{{ new }} $(new)\n", "added": "new"}
	volumes := slices.DeleteFunc(p.plan().Volumes, func(v *plan.Volume) bool { return v.Name != "config" })
	for _, call := range []string{"ReplaceFiles", "a second ReplaceFiles"} {
		s.eventually(call, func() error {
			err := replacer.ReplaceFiles(s.ctx(), p.id, volumes)
			if podbridge.KindOf(err) != podbridge.ErrTransient {
				ok(call, err)
			}
			return err
		})
	}
	s.wantSameRun(p, run, "after ReplaceFiles")
	if !s.Busybox && s.ReadFile == nil {
		skipf("ReplaceFiles returned, but the harness has neither Busybox nor ReadFile, so no file can be read")
	}
	s.eventually("the files after ReplaceFiles", func() error {
		for name, want := range source.Data {
			if text, err := s.readFile(p, "/config/"+name); err != nil || text != want {
				return fmt.Errorf("the file %s holds %q, with the error %v; want %q", name, text, err, want) //nolint:errorlint // It may be nil.
			}
		}
		if _, err := s.readFile(p, "/config/removed"); err == nil {
			return fmt.Errorf("the file of a key that was removed can still be read")
		}
		return nil
	})
}

func (s *session) readFile(p *testPod, path string) (string, error) {
	if !s.Busybox {
		return s.ReadFile(p.id, "app", path)
	}
	var out strings.Builder
	code, err := ability[backend.Execer](s).Exec(s.ctx(), p.id, "app", []string{"cat", path}, backend.Streams{Stdout: &out})
	if err == nil && code != 0 {
		err = fmt.Errorf("cat exited with %d", code)
	}
	return out.String(), err
}

// updatable starts a pod, and skips the case unless the workload leaves the duty to the host.
func (s *session) updatable(p *testPod, duty podbridge.Duties) (update func(call string)) {
	updater := ability[backend.Updater](s)
	p.Spec.RestartPolicy = v1.RestartPolicyAlways
	s.startOrSkip(p)
	p.needs(duty)
	return func(call string) { ok(call, updater.Update(s.ctx(), p.plan())) }
}

func testUpdateImage(s *session) {
	p := s.dutyPod("image")
	update := s.updatable(p, podbridge.DutyImages)
	first := p.run("app")
	update("an Update that changes nothing")
	s.wantSameRun(p, first, "after an Update that changes nothing")

	// Harness.Prepare may give images other names.
	changed := &v1.Pod{ObjectMeta: p.ObjectMeta, Spec: v1.PodSpec{Containers: []v1.Container{{Name: "app", Image: "busybox:1"}}}}
	if s.Prepare != nil {
		s.Prepare(changed, &plan.Options{})
	}
	image := changed.Spec.Containers[0].Image
	if image == p.Spec.Containers[0].Image {
		skipf("Harness.Prepare gives every container the same image")
	}
	p.Spec.Containers[0].Image = image
	update("Update with a new image")
	s.play(p, sleeps)
	s.await(p, "a new run of the image "+image, func() bool {
		return p.running() && p.observed("app").Image == image && p.run("app").Restarts > first.Restarts
	})
	second := p.run("app")
	update("a second Update")
	s.wantSameRun(p, second, "after a second Update")
}

func testResize(s *session) {
	p := s.dutyPod("resize")
	setMemory := func(amount string) {
		memory := v1.ResourceList{v1.ResourceMemory: resource.MustParse(amount)}
		p.Spec.Containers[0].Resources = v1.ResourceRequirements{Requests: memory, Limits: memory}
	}
	setMemory("64Mi")
	update := s.updatable(p, podbridge.DutyResize)
	run := p.run("app")
	setMemory("96Mi")
	update("Update with more memory")
	s.await(p, "a memory limit of 96Mi", func() bool {
		resources := p.observed("app").Resources
		return resources != nil && resources.Limits.Memory().Equal(resource.MustParse("96Mi"))
	})
	s.wantSameRun(p, run, "after a resize")
}

func testEphemeralContainer(s *session) {
	p := s.dutyPod("ephemeral")
	update := s.updatable(p, podbridge.DutyEphemeral)
	run, app := p.run("app"), p.Spec.Containers[0]
	p.Spec.EphemeralContainers = []v1.EphemeralContainer{{EphemeralContainerCommon: v1.EphemeralContainerCommon{
		Name: "debugger", Image: app.Image, ImagePullPolicy: app.ImagePullPolicy, Command: app.Command,
	}}}
	update("Update with an ephemeral container")
	s.play(p, Script{Container: "debugger"})
	s.await(p, "its ephemeral container to run", func() bool { return p.observed("debugger").State == status.Running })
	held := s.held(p)
	update("a second Update")
	if now := s.held(p); now != held {
		failf("the server holds %d things for the pod after a second Update; want %d", now, held)
	}
	s.wantSameRun(p, run, "after an ephemeral container was added")
}
