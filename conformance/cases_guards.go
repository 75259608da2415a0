package conformance

import (
	"context"
	"errors"

	"k8s.io/apimachinery/pkg/types"

	"github.com/podbridge/podbridge/backend"
)

// endings returns the back end's calls that end a pod's container, by their names.
func (s *session) endings(p *testPod) map[string]func(context.Context) error {
	calls := map[string]func(context.Context) error{
		"Delete": func(ctx context.Context) error { return s.Delete(ctx, p.id, backend.DeleteOptions{}) },
	}
	if stopper, can := s.Backend.(backend.Stopper); can {
		calls["Stop"] = func(ctx context.Context) error { return stopper.Stop(ctx, p.id, backend.DeleteOptions{}) }
	}
	if stopper, can := s.Backend.(backend.ContainerStopper); can {
		calls["StopContainer"] = func(ctx context.Context) error {
			return stopper.StopContainer(ctx, p.id, backend.Run{Container: "app"}, stopSoon)
		}
	}
	return calls
}

func testStamp(s *session) {
	stamped := func(uid, stamp types.UID) *testPod {
		p := s.pod("stamped", sleeps)
		p.UID, p.id.UID, p.id.ClusterUID, p.opts.Node.ClusterUID = uid, uid, stamp, stamp
		return p
	}
	theirs := s.start(stamped(newUID(), newUID()))
	s.wantListed(s.newNode(s.cluster, s.name), theirs)
	id := theirs.observed("app").ID
	for _, stamp := range []types.UID{newUID(), ""} {
		mine := stamped(theirs.UID, stamp)
		if w, err := s.Get(s.ctx(), mine.id); err == nil && w.Identity != theirs.id {
			failf("Get returned the ClusterUID %q for a workload that has %q", w.Identity.ClusterUID, theirs.id.ClusterUID)
		}
		// These may fail or do nothing, as they like.
		_, _ = s.Create(s.ctx(), mine.plan())
		for _, call := range s.endings(mine) {
			_ = call(s.ctx())
		}
		const when = "after calls with another ClusterUID"
		if _, err := s.Get(s.ctx(), theirs.id); err != nil {
			failf("the workload is gone %s: %w", when, err)
		}
		s.wantSameRun(theirs, backend.Run{Container: "app"}, when)
		if now := theirs.observed("app").ID; now != id {
			failf("the containerID was %q, and is %q %s", id, now, when)
		}
	}
}

func testLease(s *session) {
	lost := func() context.Context {
		return backend.WithLease(s.ctx(), func() error { return errors.New("the Lease has run out") })
	}
	const without = " while backend.CheckLease fails"
	never := s.pod("never", sleeps)
	_, err := s.Create(lost(), never.plan())
	wantKind("Create"+without, err)
	s.wantGone(never, "that was created"+without)

	p := s.start(s.pod("leased", sleeps))
	for name, call := range s.endings(p) {
		wantKind(name+without, call(lost()))
		s.wantSameRun(p, backend.Run{Container: "app"}, "after "+name+without)
	}

	if runtime, is := s.Backend.(backend.Runtime); is {
		empty := s.pod("sandbox", sleeps)
		s.create(empty)
		empty.unstarted = false
		wantKind("RunContainer"+without, runtime.RunContainer(lost(), empty.plan(), backend.Run{Container: "app"}))
		if s.fresh(empty); empty.anyRuns() {
			failf("a container runs after RunContainer" + without)
		}
	}
}
