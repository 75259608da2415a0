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
	"github.com/podbridge/podbridge/provider"
	"github.com/podbridge/podbridge/status"
)

// dutyPod returns a pod for which the host offers every duty.
func (s *session) dutyPod(name string, scripts ...Script) *testPod {
	p := s.pod(name, scripts...)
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
	p.unstarted = true
	s.play(p, p.scripts...)
	s.await(p, "it to run", p.running)
}

// needs skips the case unless the workload leaves the duty to the host.
func (p *testPod) needs(duty podbridge.Duties) {
	if !p.leaves(duty) {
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

func execProbe(argv ...string) *v1.Probe {
	return &v1.Probe{ProbeHandler: v1.ProbeHandler{Exec: &v1.ExecAction{Command: argv}}}
}

func echoProbe() *v1.Probe { return execProbe("echo", "hello") }

func is[I any](b backend.Backend) bool {
	_, is := b.(I)
	return is
}

func testDuties(s *session) {
	// This fails if the back end declares a duty without the ability that it takes.
	_, err := provider.New(s.Backend, provider.Config{Node: plan.Node{Cluster: s.cluster, Name: s.name}})
	ok("provider.New", err)
	if !is[backend.Execer](s.Backend) && !is[backend.Delegator](s.Backend) && !is[backend.Updater](s.Backend) {
		skipf("the back end has none of the abilities that this pod's duties take")
	}
	p := s.dutyPod("duties", sleeps)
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
	if delegator, declares := s.Backend.(backend.Delegator); declares && duties&^delegator.Duties() != 0 {
		failf("the workload leaves %q to the host, which Delegator.Duties does not declare", duties&^delegator.Duties())
	}
	execer, can := s.Backend.(backend.Execer)
	if !can || !duties.Has(podbridge.DutyProbes) {
		return
	}
	started := make(chan struct{})
	_, err = execer.Exec(s.ctx(), p.id, "app", app.LivenessProbe.Exec.Command, backend.Streams{Stdout: io.Discard, Started: started})
	ok("Exec of a probe's command", err)
	select {
	case <-started:
	default:
		failf("Exec did not close Streams.Started, so a probe would have no timeout")
	}
}

func testStopContainer(s *session) {
	stopper := ability[backend.ContainerStopper](s)
	p := s.dutyPod("stop-container", sleeps)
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
	p := s.dutyPod("stop-for-good", sleeps)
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

func testReplaceFiles(s *session) {
	replacer := ability[backend.FileReplacer](s)
	p := s.dutyPod("files", sleeps)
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

func testResize(s *session) {
	updater := ability[backend.Updater](s)
	p := s.dutyPod("resize", sleeps)
	setMemory := func(amount string) {
		memory := v1.ResourceList{v1.ResourceMemory: resource.MustParse(amount)}
		p.Spec.Containers[0].Resources = v1.ResourceRequirements{Requests: memory, Limits: memory}
	}
	setMemory("64Mi")
	p.Spec.RestartPolicy = v1.RestartPolicyAlways
	s.startOrSkip(p)
	p.needs(podbridge.DutyResize)
	run := p.run("app")
	setMemory("96Mi")
	ok("Update with more memory", updater.Update(s.ctx(), p.plan()))
	s.await(p, "a memory limit of 96Mi", func() bool {
		resources := p.observed("app").Resources
		return resources != nil && resources.Limits.Memory().Equal(resource.MustParse("96Mi"))
	})
	s.wantSameRun(p, run, "after a resize")
}
