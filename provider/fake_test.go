package provider_test

import (
	"context"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/journal"
	"github.com/podbridge/podbridge/plan"
	"github.com/podbridge/podbridge/status"
)

// A hook runs before or after a call of the fake, without its lock. Its error is the call's.
type hook func(ctx context.Context, uid types.UID) error

// fake is a back end in memory, with none of the optional interfaces. Its containers
// run as soon as they are created.
type fake struct {
	mu            sync.Mutex
	workloads     map[types.UID]backend.Workload
	plans         map[types.UID]*plan.Plan
	runs          map[types.UID]int
	calls         []string
	graces        []*time.Duration
	before, after map[string]hook
	findings      func(*plan.Plan) []podbridge.Finding
	// born, if set, changes each new workload.
	born    func(*backend.Workload)
	journal journal.Journal
}

func newFake() *fake {
	return &fake{
		workloads: map[types.UID]backend.Workload{}, plans: map[types.UID]*plan.Plan{}, runs: map[types.UID]int{},
		before: map[string]hook{}, after: map[string]hook{},
	}
}

func (f *fake) locked(do func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	do()
}

func (f *fake) call(ctx context.Context, op string, uid types.UID, do func() error) (err error) {
	var before, after hook
	f.locked(func() { before, after, f.calls = f.before[op], f.after[op], append(f.calls, op) })
	if before != nil {
		if err := before(ctx, uid); err != nil {
			return err
		}
	}
	f.locked(func() { err = do() })
	if err == nil && after != nil {
		return after(ctx, uid)
	}
	return err
}

func (f *fake) Create(ctx context.Context, p *plan.Plan) (findings []podbridge.Finding, err error) {
	if f.findings != nil {
		findings, err = (podbridge.Policy{}).Apply(f.findings(p))
		if err != nil {
			return findings, err
		}
	}
	uid := p.Identity.UID
	return findings, f.call(ctx, "Create", uid, func() error {
		if w, ok := f.workloads[uid]; ok && !w.Incomplete {
			return nil
		}
		w := backend.Workload{Identity: p.Identity, Observation: status.Observation{IPs: []string{"10.0.0.7"}}}
		for _, c := range p.Containers {
			w.Observation.Containers = append(w.Observation.Containers,
				status.Container{Name: c.Name, ID: "fake://" + c.Name, State: status.Running, StartedAt: time.Now()})
		}
		if f.born != nil {
			f.born(&w)
		}
		f.workloads[uid], f.plans[uid] = w, p
		f.runs[uid]++
		f.journal.Add(p.Identity)
		return nil
	})
}

func (f *fake) Get(ctx context.Context, id podbridge.Identity) (w backend.Workload, err error) {
	err = f.call(ctx, "Get", id.UID, func() error {
		var ok bool
		w, ok = f.workloads[id.UID]
		if !ok {
			return podbridge.Errorf(podbridge.ErrNotFound, "no such workload")
		}
		return nil
	})
	return w, err
}

func (f *fake) List(ctx context.Context) (all []backend.Workload, err error) {
	err = f.call(ctx, "List", "", func() error {
		all = slices.Collect(maps.Values(f.workloads))
		return nil
	})
	return all, err
}

func (f *fake) Delete(ctx context.Context, id podbridge.Identity, opts backend.DeleteOptions) error {
	f.locked(func() { f.graces = append(f.graces, opts.GracePeriod) })
	return f.call(ctx, "Delete", id.UID, func() error {
		delete(f.workloads, id.UID)
		f.journal.Add(id)
		return nil
	})
}

func (f *fake) Capacity(ctx context.Context) (v1.ResourceList, error) {
	return v1.ResourceList{v1.ResourceCPU: resource.MustParse("8")}, f.call(ctx, "Capacity", "", func() error { return nil })
}

// edit changes a workload, and leaves alone what earlier calls returned.
func (f *fake) edit(uid types.UID, change func(*backend.Workload)) {
	w, ok := f.workloads[uid]
	if !ok {
		return
	}
	w.Observation.Containers = slices.Clone(w.Observation.Containers)
	change(&w)
	f.workloads[uid] = w
	f.journal.Add(w.Identity)
}

func (f *fake) change(uid types.UID, change func(*backend.Workload)) {
	f.locked(func() { f.edit(uid, change) })
}

func exitWith(code int32) func(*backend.Workload) {
	return func(w *backend.Workload) {
		w.Observation.Outcome = status.Ended
		for i := range w.Observation.Containers {
			if c := &w.Observation.Containers[i]; c.State == status.Running {
				c.State, c.Exit = status.Exited, status.Exit{Code: &code, StartedAt: c.StartedAt, FinishedAt: time.Now()}
			}
		}
	}
}

// awaitAdvance holds the first container back until Advance.
func awaitAdvance(w *backend.Workload) {
	w.NeedsAdvance, w.Observation.Containers[0].State = true, status.Waiting
}

func (f *fake) forget(uid types.UID)   { f.locked(func() { delete(f.workloads, uid) }) }
func (f *fake) put(w backend.Workload) { f.locked(func() { f.workloads[w.Identity.UID] = w }) }

func (f *fake) hookBefore(h hook, ops ...string) {
	for _, op := range ops {
		f.locked(func() { f.before[op] = h })
	}
}

func (f *fake) hookAfter(h hook, op string) { f.locked(func() { f.after[op] = h }) }

func (f *fake) held() (uids []types.UID) {
	f.locked(func() { uids = slices.Sorted(maps.Keys(f.workloads)) })
	return uids
}

func (f *fake) workload(uid types.UID) (w backend.Workload) {
	f.locked(func() { w = f.workloads[uid] })
	return w
}

func (f *fake) plan(uid types.UID) (p *plan.Plan) {
	f.locked(func() { p = f.plans[uid] })
	return p
}

func (f *fake) timesRun(uid types.UID) (n int) {
	f.locked(func() { n = f.runs[uid] })
	return n
}

// takeCalls returns the calls since it was last called, without the given ones.
func (f *fake) takeCalls(without ...string) (calls []string) {
	f.locked(func() { calls, f.calls = f.calls, nil })
	return slices.DeleteFunc(calls, func(op string) bool { return slices.Contains(without, op) })
}

var everyCall = []string{"Create", "Get", "List", "Delete", "Stop", "Advance", "Capacity", "Changes"}

func failWith(kind podbridge.Kind) hook {
	return func(context.Context, types.UID) error { return podbridge.Errorf(kind, "the back end says: %s", kind) }
}

func hang(ctx context.Context, _ types.UID) error {
	<-ctx.Done()
	return podbridge.Errorf(podbridge.ErrTransient, "%w", ctx.Err())
}

func take(d time.Duration) hook {
	return func(ctx context.Context, uid types.UID) error {
		select {
		case <-time.After(d):
			return nil
		case <-ctx.Done():
			return hang(ctx, uid)
		}
	}
}

// able is a fake with all the optional interfaces. Its containers end with 0 when they
// are stopped.
type able struct{ *fake }

func (f able) Stop(ctx context.Context, id podbridge.Identity, _ backend.DeleteOptions) error {
	return f.call(ctx, "Stop", id.UID, func() error {
		f.edit(id.UID, exitWith(0))
		return nil
	})
}

// Advance starts the first waiting container.
func (f able) Advance(ctx context.Context, id podbridge.Identity) error {
	return f.call(ctx, "Advance", id.UID, func() error {
		f.edit(id.UID, func(w *backend.Workload) {
			waits := func(c status.Container) bool { return c.State == status.Waiting }
			if i := slices.IndexFunc(w.Observation.Containers, waits); i >= 0 {
				w.Observation.Containers[i].State = status.Running
				w.NeedsAdvance = slices.ContainsFunc(w.Observation.Containers, waits)
			}
		})
		return nil
	})
}

func (able) Logs(_ context.Context, id podbridge.Identity, container string, _ backend.LogOptions) (io.ReadCloser, error) {
	return io.NopCloser(strings.NewReader("log of " + string(id.UID) + "/" + container)), nil
}

func (able) Exec(_ context.Context, id podbridge.Identity, container string, argv []string, streams backend.Streams) (int, error) {
	_, err := io.WriteString(streams.Stdout, string(id.UID)+"/"+container+": "+strings.Join(argv, " "))
	return 7, err
}

// journaled is an able fake that names its changes, apart from those of put and forget.
type journaled struct{ able }

func (f journaled) Changes(ctx context.Context, mark string) (backend.Changes, error) {
	if err := f.call(ctx, "Changes", "", func() error { return nil }); err != nil {
		return backend.Changes{}, err
	}
	return f.journal.Changes(ctx, mark)
}

// owned is a fake that serves one cluster, as a real client does.
type owned struct {
	*fake
	cluster string
}

func (f owned) Owner() (cluster, node string) { return f.cluster, "node" }

func (f owned) Get(ctx context.Context, id podbridge.Identity) (backend.Workload, error) {
	w, err := f.fake.Get(ctx, id)
	if err == nil && w.Identity != id {
		return backend.Workload{}, podbridge.Errorf(podbridge.ErrNotFound, "no such workload")
	}
	return w, err
}

func (f owned) List(ctx context.Context) ([]backend.Workload, error) {
	all, err := f.fake.List(ctx)
	return slices.DeleteFunc(all, func(w backend.Workload) bool { return !w.Identity.OwnedBy(f.cluster, "node") }), err
}

func (f owned) Delete(ctx context.Context, id podbridge.Identity, opts backend.DeleteOptions) error {
	if f.workload(id.UID).Identity != id {
		return nil
	}
	return f.fake.Delete(ctx, id, opts)
}

func throttle(context.Context, types.UID) error {
	return &podbridge.Error{Kind: podbridge.ErrTransient, Reason: backend.ReasonThrottled, Message: "slow down"}
}

// failWrappingNotFound fails for a while, because of something else that was not found.
func failWrappingNotFound(context.Context, types.UID) error {
	return podbridge.Errorf(podbridge.ErrTransient, "finding the server: %w", podbridge.Errorf(podbridge.ErrNotFound, "no such host"))
}
