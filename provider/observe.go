package provider

import (
	"context"
	"reflect"
	"time"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
)

// getLimit bounds a Get.
const getLimit = 90 * time.Second

// get returns the pod's workload as the back end has it now, or nil if it has none.
func (j *job) get(ctx context.Context) (*backend.Workload, error) {
	ctx, cancel := context.WithTimeout(ctx, getLimit)
	defer cancel()
	// An earlier release's workload has no stamp. Until a list would have shown it, Get is tried both ways.
	id, mayLackStamp := j.e.ID, j.e.Workload == nil && !j.node.Listed
	for {
		w, err := call(ctx, j.Provider, "Get", func(ctx context.Context, b backend.Backend) (backend.Workload, error) { return b.Get(ctx, id) })
		switch {
		case err == nil && !j.foreign(w.Identity):
			return &w, nil
		case err != nil && podbridge.KindOf(err) != podbridge.ErrNotFound:
			return nil, err
		case !mayLackStamp || id.ClusterUID == "":
			return nil, nil
		}
		id.ClusterUID = ""
	}
}

// markStale notes that the workload may have changed, so that it is read soon.
func (p *Provider) markStale(e *entry) { e.changedAt, e.Stale = p.tick(), true }

// read gets the workload and takes it in.
func (j *job) read(ctx context.Context) error {
	e, began, beganAt := j.e, j.tick(), time.Now()
	w, err := j.get(ctx)
	if err != nil {
		return err
	}
	e.Stale = e.Stale && e.changedAt > began
	switch {
	case w == nil && e.olderThan(began):
		e.Workload, e.readAt = nil, j.tick()
		e.NoteMissing(time.Now())
	case w == nil || e.Creating:
		j.markStale(e)
		return nil
	case e.olderThan(began) || e.Workload == nil || e.HasEnded(w) && !j.node.Runtime:
		j.observe(e, w)
	default:
		// Another read came in meanwhile. If the two differ, a third must tell which was the
		// later one. This one still shows that the workload exists and had not ended.
		if !reflect.DeepEqual(e.Workload, w) {
			j.markStale(e)
		}
		if !w.Incomplete {
			e.MissingSince = time.Time{}
		}
	}
	e.VerifiedAt = beganAt
	return nil
}

// olderThan reports whether all that is known of the workload is older than a read that began then.
func (e *entry) olderThan(began tick) bool { return e.readAt < began && !e.Creating }

// observe takes in what the back end holds, and reports whether that is news.
func (p *Provider) observe(e *entry, w *backend.Workload) bool {
	e.readAt = p.tick()
	return e.Observe(w, time.Now())
}
