package faultrun

import (
	"context"
	"io"
	"net"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/plan"
)

// audited checks a client's answers before the provider, which forgives much, sees them. It has
// every ability that both kinds of back end share, and answers podbridge.ErrUnsupported for those that the client lacks.
type audited struct {
	client  backend.Backend
	audit   *audit
	changes *changeMangler
}

// audited wraps a client, and keeps its kind of back end.
func (r *run) audited(client backend.Backend) backend.Backend {
	b := &audited{client, r.audit, r.changes}
	switch client.(type) {
	case backend.Runtime:
		return auditedRuntime{b}
	case backend.ContainerStarter:
		return auditedStarter{b}
	}
	return b
}

type auditedRuntime struct{ *audited }

func (b auditedRuntime) RunContainer(ctx context.Context, p *plan.Plan, run backend.Run) error {
	b.audit.checkStart(p.Identity.UID, run)
	return order(b.audited, "RunContainer", func(c backend.Runtime) error { return c.RunContainer(ctx, p, run) })
}

type auditedStarter struct{ *audited }

func (b auditedStarter) StartContainer(ctx context.Context, id podbridge.Identity, run backend.Run) error {
	b.audit.checkStart(id.UID, run)
	return order(b.audited, "StartContainer", func(c backend.ContainerStarter) error { return c.StartContainer(ctx, id, run) })
}

func (b *audited) Duties() podbridge.Duties {
	if delegator, ok := b.client.(backend.Delegator); ok {
		return delegator.Duties()
	}
	return 0
}

func (b *audited) checked(op string, err error) error {
	b.audit.noteError(op, err)
	if _, ok := err.(*podbridge.Error); err != nil && !ok { //nolint:errorlint // It must be outermost.
		b.audit.problem("the error of %s is a %T, not a *podbridge.Error: %v", op, err, err)
	}
	return err
}

func (b *audited) Create(ctx context.Context, p *plan.Plan) ([]podbridge.Finding, error) {
	findings, err := b.client.Create(ctx, p)
	if err == nil {
		b.audit.noteShown(p.Identity.UID)
	}
	return findings, b.checked("Create", err)
}

func (b *audited) Get(ctx context.Context, id podbridge.Identity) (backend.Workload, error) {
	began := b.audit.mark()
	w, err := b.client.Get(ctx, id)
	if podbridge.KindOf(err) == podbridge.ErrNotFound {
		b.audit.checkShown("Get", began, func(uid types.UID) bool { return uid == id.UID })
	}
	b.audit.noteRuns(w)
	return w, b.checked("Get", err)
}

func (b *audited) List(ctx context.Context) ([]backend.Workload, error) {
	began := b.audit.mark()
	workloads, err := b.client.List(ctx)
	if err == nil {
		listed := make(map[types.UID]bool, len(workloads))
		for i := range workloads {
			listed[workloads[i].Identity.UID] = true
		}
		b.audit.checkShown("List", began, func(uid types.UID) bool { return !listed[uid] })
	}
	b.audit.noteRuns(workloads...)
	return workloads, b.checked("List", err)
}

func (b *audited) Delete(ctx context.Context, id podbridge.Identity, opts backend.DeleteOptions) error {
	b.audit.noteDelete(id.UID)
	return b.checked("Delete", b.client.Delete(ctx, id, opts))
}

func (b *audited) Capacity(ctx context.Context) (v1.ResourceList, error) {
	capacity, err := b.client.Capacity(ctx)
	return capacity, b.checked("Capacity", err)
}

// ask calls the client's ability A, if it has it, and checks the error.
func ask[A, T any](b *audited, op string, do func(A) (T, error)) (result T, err error) {
	ability, ok := b.client.(A)
	if !ok {
		return result, podbridge.ErrUnsupported
	}
	result, err = do(ability)
	return result, b.checked(op, err)
}

// order is ask for a method that returns only an error.
func order[A any](b *audited, op string, do func(A) error) error {
	_, err := ask(b, op, func(ability A) (struct{}, error) { return struct{}{}, do(ability) })
	return err
}

func (b *audited) Owner() (cluster, node string) {
	if owner, ok := b.client.(backend.Owner); ok {
		return owner.Owner()
	}
	return Cluster, Node
}

func (b *audited) Changes(ctx context.Context, mark string) (backend.Changes, error) {
	changes, err := ask(b, "Changes", func(c backend.ChangeReader) (backend.Changes, error) { return c.Changes(ctx, mark) })
	if err == nil {
		changes.Pods = b.changes.mangle(changes.Pods)
	}
	return changes, err
}

func (b *audited) Advance(ctx context.Context, id podbridge.Identity) error {
	return order(b, "Advance", func(c backend.Advancer) error { return c.Advance(ctx, id) })
}

func (b *audited) Stop(ctx context.Context, id podbridge.Identity, opts backend.DeleteOptions) error {
	return order(b, "Stop", func(c backend.Stopper) error { return c.Stop(ctx, id, opts) })
}

func (b *audited) StopContainer(ctx context.Context, id podbridge.Identity, run backend.Run, opts backend.StopOptions) error {
	if !opts.Final {
		b.audit.checkKill(id.UID, run)
	}
	return order(b, "StopContainer", func(c backend.ContainerStopper) error { return c.StopContainer(ctx, id, run, opts) })
}

func (b *audited) ReplaceFiles(ctx context.Context, id podbridge.Identity, volumes []*plan.Volume) error {
	return order(b, "ReplaceFiles", func(c backend.FileReplacer) error { return c.ReplaceFiles(ctx, id, volumes) })
}

func (b *audited) Update(ctx context.Context, p *plan.Plan) error {
	return order(b, "Update", func(c backend.Updater) error { return c.Update(ctx, p) })
}

func (b *audited) Logs(ctx context.Context, id podbridge.Identity, container string, opts backend.LogOptions) (io.ReadCloser, error) {
	return ask(b, "Logs", func(c backend.Logger) (io.ReadCloser, error) { return c.Logs(ctx, id, container, opts) })
}

func (b *audited) Exec(ctx context.Context, id podbridge.Identity, container string, argv []string, streams backend.Streams) (int, error) {
	fails := b.audit.failsProbes(id.UID)
	code, err := ask(b, "Exec", func(c backend.Execer) (int, error) { return c.Exec(ctx, id, container, argv, streams) })
	if fails && err == nil {
		code = 1
	}
	return code, err
}

func (b *audited) Dial(ctx context.Context, id podbridge.Identity, opts backend.DialOptions) (net.Conn, error) {
	return ask(b, "Dial", func(c backend.Dialer) (net.Conn, error) { return c.Dial(ctx, id, opts) })
}

func (b *audited) DiskUsage(ctx context.Context, id podbridge.Identity) (backend.DiskUsage, error) {
	return ask(b, "DiskUsage", func(c backend.DiskReader) (backend.DiskUsage, error) { return c.DiskUsage(ctx, id) })
}

func (b *audited) DiskSpace(ctx context.Context) (backend.DiskSpace, error) {
	return ask(b, "DiskSpace", func(c backend.DiskReader) (backend.DiskSpace, error) { return c.DiskSpace(ctx) })
}
