package conformance

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/plan"
	"github.com/podbridge/podbridge/status"
)

// A session is one run of one lifecycle case. It embeds the node under test.
type session struct {
	Harness
	*node
	t    *testing.T
	pods []*testPod
	// host runs the pod that was last given to runOnHost.
	host *host
}

// A node is a back end, and whom it serves.
type node struct {
	backend.Backend
	cluster, name string
}

// A testPod is a pod of the suite, with its latest status.
type testPod struct {
	*v1.Pod
	node    *node
	id      podbridge.Identity
	opts    plan.Options
	scripts []Script
	// workload is what the status was computed from.
	workload backend.Workload
	// unstarted is set from a direct Create until the pod's one container has had a run.
	unstarted bool
}

// A failure ends a case. It is carried by a panic, so that a case reads like a test
// and can still be run by this package's tests, which expect it to fail.
type failure struct{ error }

func failf(format string, args ...any) { panic(failure{fmt.Errorf(format, args...)}) }

// A skip ends a case that does not apply to the back end. Its pods are still deleted.
type skip string

func (s skip) Error() string { return string(s) }

func skipf(format string, args ...any) { panic(failure{skip(fmt.Sprintf(format, args...))}) }

func catch(step func()) (err error) {
	defer func() {
		switch r := recover().(type) {
		case nil:
		case failure:
			err = r.error
		default:
			panic(r)
		}
	}()
	step()
	return nil
}

func (c lifecycleCase) run(t *testing.T, h Harness) error {
	h.Timeout = cmp.Or(h.Timeout, time.Minute)
	s := &session{Harness: h, t: t}
	s.node = s.newNode("conformance", "node-"+string(newUID()[:8]))
	errs := []error{catch(func() { c.test(s) })}
	s.stopHost()
	for _, p := range s.pods {
		errs = append(errs, catch(func() { s.delete(p) }))
	}
	var reason skip
	if errors.As(errs[0], &reason) {
		errs[0] = nil
		if errors.Join(errs...) == nil {
			t.Skip(string(reason))
		}
	}
	return errors.Join(errs...)
}

func newUID() types.UID {
	var b [16]byte
	rand.Read(b[:])
	return types.UID(fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:]))
}

func (s *session) newNode(cluster, name string) *node {
	return &node{s.New(s.t, cluster, name), cluster, name}
}

func (s *session) cannot(a Ability) bool { return slices.Contains(s.Cannot, a) }

// ctx returns the context for one call.
func (s *session) ctx() context.Context {
	ctx, cancel := context.WithTimeout(s.t.Context(), s.Timeout)
	s.t.Cleanup(cancel)
	return ctx
}

var (
	sleeps = Script{Container: "app"}
	prints = Script{Container: "app", Output: "one\ntwo\nthree\n"}
)

func exits(container string, code int) Script {
	return Script{Container: container, Exits: true, ExitCode: code}
}

// pod returns a pod for the node under test. All scripts but the last are init containers.
func (s *session) pod(name string, scripts ...Script) *testPod {
	return s.podOn(s.node, "default", name, scripts...)
}

func (s *session) podOn(n *node, namespace, name string, scripts ...Script) *testPod {
	pod := barePod(namespace, name)
	pod.UID = newUID()
	var containers []v1.Container
	for _, script := range scripts {
		containers = append(containers, v1.Container{
			Name: script.Container, Image: "busybox", ImagePullPolicy: v1.PullIfNotPresent, Command: script.command(),
		})
	}
	last := len(containers) - 1
	pod.Spec = v1.PodSpec{
		NodeName: n.name, InitContainers: containers[:last:last], Containers: containers[last:],
		RestartPolicy: v1.RestartPolicyNever, DNSPolicy: v1.DNSDefault, TerminationGracePeriodSeconds: ptr.To(int64(1)),
	}
	p := &testPod{Pod: pod, node: n, scripts: scripts, opts: plan.Options{Node: plan.Node{Cluster: n.cluster, Name: n.name}}}
	if s.Prepare != nil {
		s.Prepare(p.Pod, &p.opts)
	}
	p.id = podbridge.IdentityOf(n.cluster, n.name, pod)
	s.pods = append(s.pods, p)
	return p
}

func (p *testPod) plan() *plan.Plan {
	planned, err := plan.New(p.Pod, p.opts)
	if err != nil {
		failf("planning %s: %w", p.id, err)
	}
	return planned
}

// ok fails the case on any error.
func ok(call string, err error) {
	if err != nil {
		failf("%s: %w", call, err)
	}
}

// wantKind fails the case unless err is a *podbridge.Error, outermost, of one of the kinds, if any are given.
func wantKind(call string, err error, kinds ...podbridge.Kind) {
	e, typed := err.(*podbridge.Error) //nolint:errorlint // virtual-kubelet does not unwrap.
	switch {
	case err == nil:
		failf("%s succeeded; want an error %q", call, kinds)
	case !typed:
		failf("%s returned a %T; want a *podbridge.Error, outermost: %w", call, err, err)
	case len(kinds) > 0 && !slices.Contains(kinds, e.Kind):
		failf("%s returned an error of kind %q; want %q: %w", call, e.Kind, kinds, err)
	}
}

// create calls Create for a pod of one container. Where the host has to start that, observe does.
func (s *session) create(p *testPod) []podbridge.Finding {
	findings, err := p.node.Create(s.ctx(), p.plan())
	ok("Create "+p.id.String(), err)
	p.unstarted = true
	return findings
}

// start creates a pod of one container, and waits until that runs.
func (s *session) start(p *testPod) *testPod {
	s.create(p)
	s.play(p, p.scripts...)
	s.await(p, "it to run", p.running)
	return p
}

func (p *testPod) app() v1.ContainerStatus { return containerStatus(p.Status, "app") }

func (p *testPod) running() bool {
	return p.Status.Phase == v1.PodRunning && p.app().State.Running != nil
}

func (p *testPod) finished() bool { return finished(p.Status.Phase) }

func (p *testPod) anyRuns() bool {
	return slices.ContainsFunc(p.workload.Observation.Containers, func(c status.Container) bool { return c.State == status.Running })
}

func (s *session) play(p *testPod, scripts ...Script) {
	if s.Play == nil {
		return
	}
	for _, script := range scripts {
		s.eventually("Play of container "+script.Container, func() error {
			if err := s.observe(p); err != nil {
				return err
			}
			return s.Play(p.id, script)
		})
	}
}

// observe reads the pod's workload and updates its status. It also makes the calls without
// which the workload would not move on.
func (s *session) observe(p *testPod) error {
	w, err := p.node.Get(s.ctx(), p.id)
	if err != nil {
		return fmt.Errorf("Get %s: %w", p.id, err)
	}
	if w.Identity != p.id {
		failf("Get of %#v returned %#v", p.id, w.Identity)
	}
	p.workload = w
	if s.host.runs(p) {
		p.Status = s.hostStatus(p)
	} else {
		p.Status = status.Compute(p.Pod, w.Observation, time.Now())
	}
	if w.NeedsAdvance {
		advancer, can := p.node.Backend.(backend.Advancer)
		if !can {
			failf("the workload has NeedsAdvance set, and the back end is no Advancer")
		}
		if err := advancer.Advance(s.ctx(), p.id); err != nil {
			return err
		}
	}
	if p.unstarted {
		return s.startFirstRun(p)
	}
	return nil
}

// startFirstRun starts the pod's one container, if the back end leaves that to the host.
func (s *session) startFirstRun(p *testPod) error {
	app := p.observed("app")
	if app.Name != "" || !p.leaves(podbridge.DutyOrder) {
		p.unstarted = app.State != status.Running && app.State != status.Exited
		return nil
	}
	err := p.startRun(s.ctx(), backend.Run{Container: "app"})
	if kind := podbridge.KindOf(err); kind != podbridge.ErrTransient && kind != podbridge.ErrNoCapacity {
		ok("starting the container of "+p.id.String(), err)
	}
	p.unstarted = err != nil
	return err
}

// startRun calls RunContainer or StartContainer, whichever the back end has.
func (p *testPod) startRun(ctx context.Context, run backend.Run) error {
	switch b := p.node.Backend.(type) {
	case backend.Runtime:
		return b.RunContainer(ctx, p.plan(), run)
	case backend.ContainerStarter:
		return b.StartContainer(ctx, p.id, run)
	}
	failf("the workload leaves %q to the host, and the back end is no Runtime and no ContainerStarter", p.workload.Duties&podbridge.DutyStarts)
	return nil
}

// leaves reports whether the workload leaves any of the duties to the host.
func (p *testPod) leaves(duties podbridge.Duties) bool {
	return p.workload.Duties.Has(duties) || is[backend.Runtime](p.node.Backend) && duties.Has(podbridge.DutyStarts)
}

// fresh returns the status that a host would compute if it knew no earlier one.
func (s *session) fresh(p *testPod) v1.PodStatus {
	p.Status = v1.PodStatus{}
	ok("observing", s.observe(p))
	return p.Status
}

func (s *session) await(p *testPod, what string, done func() bool) {
	s.eventually(fmt.Sprintf("pod %s: waiting for %s", p.id, what), func() error {
		if err := s.observe(p); err != nil || done() {
			return err
		}
		if p.finished() && !p.anyRuns() {
			failf("pod %s: waiting for %s, but it has finished: %s%s", p.id, what, compact(p.Status), s.host.warnings())
		}
		return fmt.Errorf("its status is %s%s", compact(p.Status), s.host.warnings())
	})
}

func (s *session) eventually(what string, try func() error) {
	deadline := time.Now().Add(s.Timeout)
	for pause := time.Millisecond; ; pause = min(2*pause, 250*time.Millisecond) {
		late := time.Now().After(deadline)
		err := try()
		if err == nil {
			return
		}
		if late {
			failf("%s: after %v, %w", what, s.Timeout, err)
		}
		time.Sleep(pause)
	}
}

// promptly fails the case if call, whose context has ended, does not return.
func (s *session) promptly(what string, call func() error) error {
	done := make(chan error, 1)
	go func() { done <- call() }()
	select {
	case err := <-done:
		return err
	case <-time.After(s.Timeout):
		failf("%s did not return within %v", what, s.Timeout)
		return nil
	}
}

func (s *session) delete(p *testPod) {
	ok("Delete "+p.id.String(), p.node.Delete(s.ctx(), p.id, backend.DeleteOptions{}))
}

func (s *session) held(p *testPod) int {
	if s.Held == nil {
		return 0
	}
	return s.Held(p.id)
}

// wantListed fails the case unless the node lists just these pods, once each.
func (s *session) wantListed(n *node, pods ...*testPod) []backend.Workload {
	listed, err := n.List(s.ctx())
	ok("List", err)
	count := map[podbridge.Identity]int{}
	for _, w := range listed {
		count[w.Identity]++
	}
	for _, p := range pods {
		if count[p.id] != 1 {
			failf("List holds %s %d times, among %d workloads; want once, among %d", p.id, count[p.id], len(listed), len(pods))
		}
		delete(count, p.id)
	}
	for id := range count {
		failf("List for node %s of cluster %s holds %#v, which it should not", n.name, n.cluster, id)
	}
	return listed
}

// wantGone fails the case if anything of the pod exists.
func (s *session) wantGone(p *testPod, when string) {
	_, err := p.node.Get(s.ctx(), p.id)
	wantKind("Get "+when, err, podbridge.ErrNotFound)
	if n := s.held(p); n != 0 {
		failf("the server holds %d things for the pod %s", n, when)
	}
}
