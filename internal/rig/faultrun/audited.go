package faultrun

import (
	"context"
	"errors"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/plan"
)

// audited checks a client's answers before the provider, which forgives much, sees them.
type audited struct {
	client backend.Backend
	audit  *audit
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
	return findings, b.checked("Create", err)
}

func (b *audited) Get(ctx context.Context, id podbridge.Identity) (backend.Workload, error) {
	began := b.audit.mark()
	w, err := b.client.Get(ctx, id)
	if errors.Is(err, podbridge.ErrNotFound) {
		b.audit.checkShown("Get", began, func(uid types.UID) bool { return uid == id.UID })
	}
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
	return workloads, b.checked("List", err)
}

func (b *audited) Delete(ctx context.Context, id podbridge.Identity, opts backend.DeleteOptions) error {
	return b.checked("Delete", b.client.Delete(ctx, id, opts))
}

func (b *audited) Capacity(ctx context.Context) (v1.ResourceList, error) {
	capacity, err := b.client.Capacity(ctx)
	return capacity, b.checked("Capacity", err)
}

func (b *audited) WaitForChange(ctx context.Context, mark string) (string, error) {
	watcher, ok := b.client.(backend.Watcher)
	if !ok {
		return "", podbridge.ErrUnsupported
	}
	mark, err := watcher.WaitForChange(ctx, mark)
	return mark, b.checked("WaitForChange", err)
}

func (b *audited) Advance(ctx context.Context, id podbridge.Identity) error {
	advancer, ok := b.client.(backend.Advancer)
	if !ok {
		return podbridge.ErrUnsupported
	}
	return b.checked("Advance", advancer.Advance(ctx, id))
}

func (b *audited) Stop(ctx context.Context, id podbridge.Identity, opts backend.DeleteOptions) error {
	stopper, ok := b.client.(backend.Stopper)
	if !ok {
		return podbridge.ErrUnsupported
	}
	return b.checked("Stop", stopper.Stop(ctx, id, opts))
}
