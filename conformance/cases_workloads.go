package conformance

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/status"
)

func testCreate(s *session) {
	s.wantListed(s.node)
	p := s.start(s.pod("create", sleeps))
	if s.Held != nil && s.held(p) == 0 {
		failf("Harness.Held counts nothing for a running pod")
	}
	// A host that has restarted has a new client, and no status to carry on from.
	p.node = s.newNode(s.cluster, s.name)
	p.Status = v1.PodStatus{}
	s.eventually("List by a new client", func() error {
		w := s.wantListed(p.node, p)[0]
		if st := status.Compute(p.Pod, w.Observation, p.CreationTimestamp.Time); st.Phase != v1.PodRunning || w.Incomplete {
			return fmt.Errorf("the running pod is listed as %s, with Incomplete %t", st.Phase, w.Incomplete)
		}
		return nil
	})
}

func testCreateTwice(s *session) {
	p := s.start(s.pod("twice", sleeps))
	s.createAgain(p)
}

func testCreateAfterExit(s *session) {
	p := s.pod("finished", exits("app", 0))
	s.create(p)
	s.play(p, p.scripts...)
	if s.cannot(ExitCodes) {
		s.await(p, "it to start", func() bool { return p.Status.Phase != v1.PodPending })
	} else {
		s.await(p, "it to finish", p.finished)
	}
	s.createAgain(p)
}

// createAgain repeats a Create from a new client, which remembers nothing, and requires that nothing changes.
func (s *session) createAgain(p *testPod) {
	before, held := s.fresh(p), s.held(p)
	was := p.app()
	p.node = s.newNode(s.cluster, s.name)
	s.create(p)
	p.unstarted = false
	s.wantListed(p.node, p)
	if now := s.held(p); now > held {
		failf("the server held %d things for the pod, and holds %d after a second Create", held, now)
	}
	after := s.fresh(p)
	back := after.Phase == v1.PodPending || finished(before.Phase) && after.Phase != before.Phase
	if is := p.app(); back || is.ContainerID != was.ContainerID || is.RestartCount != was.RestartCount {
		failf("a second Create ran the pod again:\nbefore: %s\nafter:  %s", compact(before), compact(after))
	}
}

func testCreateAtOnce(s *session) {
	alone, p := s.start(s.pod("alone", sleeps)), s.pod("at-once", sleeps)
	errs := make([]error, 4)
	var wg sync.WaitGroup
	for i := range errs {
		ctx, planned := s.ctx(), p.plan()
		wg.Go(func() { _, errs[i] = s.Create(ctx, planned) })
	}
	wg.Wait()
	for _, err := range errs {
		if err != nil {
			wantKind("one of four Creates at once", err, podbridge.ErrTransient)
		}
	}
	s.start(p)
	s.wantListed(s.node, alone, p)
	if s.held(p) > s.held(alone) {
		failf("the server holds %d things for a pod created four times at once, and %d for one created once", s.held(p), s.held(alone))
	}
}

func testRefusal(s *session) {
	p := s.pod("refused", sleeps)
	// Flocker is gone, even from the kubelet.
	p.Spec.Volumes = []v1.Volume{{Name: "data", VolumeSource: v1.VolumeSource{Flocker: &v1.FlockerVolumeSource{DatasetName: "data"}}}}
	p.Spec.Containers[0].VolumeMounts = []v1.VolumeMount{{Name: "data", MountPath: "/data"}}
	findings, err := s.Create(s.ctx(), p.plan())
	wantKind("Create of a pod with a Flocker volume", err, podbridge.ErrRefused)
	if !slices.ContainsFunc(findings, podbridge.Finding.Refuses) {
		failf("Create refused the pod, and returned no finding that says why")
	}
	s.wantGone(p, "after a refusal")
	s.wantListed(s.node)
}

func testNamesakes(s *session) {
	long := strings.Repeat("long-name.", 25)
	for _, pair := range [][2]*testPod{
		{s.pod("namesake", sleeps), s.pod("namesake", sleeps)},
		{s.podOn(s.node, "a-b", "c", sleeps), s.podOn(s.node, "a", "b-c", sleeps)},
		{s.pod(long+"one", sleeps), s.pod(long+"two", sleeps)},
	} {
		first, second := s.start(pair[0]), pair[1]
		s.wantGone(second, "whose namesake alone exists")
		s.delete(second)
		s.wantListed(s.node, first)
		s.start(second)
		s.wantListed(s.node, first, second)
		s.delete(first)
		s.wantListed(s.node, second)
		s.wantRunning(second, "after its namesake was deleted")
		s.delete(second)
	}
}

func (s *session) wantRunning(p *testPod, when string) {
	if st := s.fresh(p); !p.running() {
		failf("pod %s does not run %s: %s", p.id, when, compact(st))
	}
}

func testOtherNodes(s *session) {
	mine := s.start(s.pod("shared", sleeps))
	// A filter by prefix would take the first for the node under test.
	for _, other := range []*node{s.newNode(s.cluster, s.name+"-2"), s.newNode("elsewhere", s.name)} {
		theirs := s.podOn(other, "default", "shared", sleeps)
		theirs.UID, theirs.id.UID = mine.UID, mine.UID
		s.start(theirs)
		s.wantListed(s.node, mine)
		s.wantListed(other, theirs)

		_, err := s.Get(s.ctx(), theirs.id)
		wantKind("Get of another node's workload", err, podbridge.ErrNotFound, podbridge.ErrInvalid)
		// These may fail or do nothing, as they like.
		_ = s.Delete(s.ctx(), theirs.id, backend.DeleteOptions{})
		if stopper, can := s.Backend.(backend.Stopper); can {
			_ = stopper.Stop(s.ctx(), theirs.id, backend.DeleteOptions{})
		}
		s.wantListed(other, theirs)
		s.wantRunning(theirs, "after another node tried to stop and delete it")
		s.delete(theirs)
		s.wantListed(s.node, mine)
	}
}

func testPaging(s *session) {
	pods := make([]*testPod, max(2*s.PageSize+1, 3))
	for i := range pods {
		pods[i] = s.pod(fmt.Sprint("page-", i), sleeps)
		s.create(pods[i])
	}
	s.eventually("List", func() error { return catch(func() { s.wantListed(s.node, pods...) }) })
	for _, p := range []*testPod{pods[0], pods[len(pods)-1]} {
		_, err := s.Get(s.ctx(), p.id)
		ok("Get "+p.id.String(), err)
	}
	// Not every back end can delete a workload that is still starting.
	for _, p := range pods {
		s.play(p, p.scripts...)
	}
}

func testNotFound(s *session) {
	p := s.pod("absent", sleeps)
	s.wantGone(p, "that was never created")
	s.delete(p)
	if logger, can := s.Backend.(backend.Logger); can && !s.cannot(Logs) {
		_, err := s.readLogs(logger, p, "app", backend.LogOptions{})
		wantKind("Logs of a pod that was never created", err, podbridge.ErrNotFound)
	}
	if execer, can := s.Backend.(backend.Execer); can && !s.cannot(Exec) {
		_, err := execer.Exec(s.ctx(), p.id, "app", []string{"false"}, backend.Streams{})
		wantKind("Exec in a pod that was never created", err, podbridge.ErrNotFound)
	}
}

func testDeleteTwice(s *session) {
	p := s.start(s.pod("delete", sleeps))
	for _, when := range []string{"after Delete", "after a second Delete"} {
		s.delete(p)
		s.wantGone(p, when)
		s.wantListed(s.node)
	}
}

func testCancellation(s *session) {
	p, never := s.start(s.pod("running", sleeps)), s.pod("never", sleeps)
	ctx, cancel := context.WithCancel(s.ctx())
	cancel()
	planned := never.plan()
	s.wantCancelled("Create", func() error { _, err := s.Create(ctx, planned); return err })
	s.wantCancelled("Get", func() error { _, err := s.Get(ctx, p.id); return err })
	s.wantCancelled("List", func() error { _, err := s.List(ctx); return err })
	s.wantCancelled("Delete", func() error { return s.Delete(ctx, p.id, backend.DeleteOptions{}) })
	s.wantGone(never, "whose Create was cancelled beforehand")
	s.wantRunning(p, "after a Delete that was cancelled beforehand")
}

func (s *session) wantCancelled(method string, call func() error) {
	method += " with a cancelled context"
	err := s.promptly(method, call)
	wantKind(method, err)
	if !errors.Is(err, context.Canceled) || errors.Is(err, podbridge.ErrNotFound) {
		failf("%s returned %q; want an error that wraps context.Canceled, and is not ErrNotFound", method, err)
	}
}

func testCapacity(s *session) {
	capacity, err := s.Capacity(s.ctx())
	ok("Capacity", err)
	if capacity.Cpu().Sign() <= 0 || capacity.Memory().Sign() <= 0 {
		failf("Capacity returned %s; want some cpu and some memory", compact(capacity))
	}
}
