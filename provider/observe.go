package provider

import (
	"context"
	"reflect"
	"time"

	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
)

// getLimit bounds a Get.
const getLimit = 90 * time.Second

func (p *Provider) get(ctx context.Context, id podbridge.Identity) (backend.Workload, error) {
	ctx, cancel := context.WithTimeout(ctx, getLimit)
	defer cancel()
	return p.calls.Get(ctx, id)
}

// requestRead has the workload read soon, because it may have changed.
func (p *Provider) requestRead(e *entry) {
	e.observed.changedAt = p.tick()
	p.lanes[laneRead].add(e)
}

// read gets one workload and takes it in. It reports whether there is one.
func (p *Provider) read(ctx context.Context, e *entry) (found bool, err error) {
	var began tick
	p.locked(func() { began = p.tick() })
	beganAt := time.Now()
	w, err := p.get(ctx, e.id)
	if err != nil && podbridge.KindOf(err) != podbridge.ErrNotFound {
		return false, err
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	if e.worker.step == actNone {
		// A duty asked for this read, so no step's end will act on it.
		defer p.reconcile(e)
	}
	o, found := &e.observed, err == nil
	if o.changedAt < began {
		o.changedAt = 0
	}
	switch {
	case !found && o.olderThan(began):
		if !e.claimed() && e.visible() {
			p.journal.Add(e.id)
		}
		o.workload, o.asOf = nil, p.tick()
		o.miss()
	case !found:
		o.changedAt = p.tick()
		return false, nil
	case o.olderThan(began) || o.workload == nil || e.hasEnded(&w):
		p.observe(e, &w)
	default:
		// A list came in meanwhile. Which of the two reads is the later one, only a third
		// can tell, but this one does show that the workload exists and had not ended.
		if !reflect.DeepEqual(o.workload, &w) {
			o.changedAt = p.tick()
		}
		if !w.Incomplete {
			o.missingSince = time.Time{}
		}
	}
	o.verifiedAt = beganAt
	return found, nil
}

// olderThan reports whether a read that began then knows at least what the entry does.
func (o *observed) olderThan(began tick) bool { return o.asOf < began && !o.creating }

// miss notes that the back end showed no whole workload.
func (o *observed) miss() {
	if o.missingSince.IsZero() {
		o.missingSince = time.Now()
	}
}

// observe takes in what the back end holds, and reports whether that is news.
func (p *Provider) observe(e *entry, w *backend.Workload) bool {
	o := &e.observed
	wasMissing := o.missingSince
	o.asOf, o.absent = p.tick(), false
	if w.Incomplete && o.created && e.claimed() {
		// What was whole once has lost a part. It can't be mended without running something twice.
		o.miss()
	} else {
		o.missingSince = time.Time{}
	}
	if reflect.DeepEqual(o.workload, w) {
		return !o.missingSince.Equal(wasMissing)
	}
	// The copy lets go of the list that w is a part of.
	o.workload, o.verifiedAt, o.stopped = ptr.To(*w), time.Time{}, false
	e.secrets.unreadable = false
	p.confirmCluster(e)
	if !e.claimed() {
		p.journal.Add(e.id)
	}
	if !w.Incomplete {
		if !w.NeedsAdvance {
			o.pull = nil
		}
		p.markCreated(e)
		p.updateStatus(e)
	}
	return true
}

// markCreated notes that the pod has a workload, so nothing keeps it waiting now.
func (p *Provider) markCreated(e *entry) {
	if e.observed.created {
		return
	}
	starting := e.state() == stateStarting
	e.observed.created, e.observed.missingSince = true, time.Time{}
	if starting {
		e.worker.retryNow()
		p.setStatus(e, e.waiting(cause{}))
	}
}
