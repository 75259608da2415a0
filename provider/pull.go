package provider

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/restart"
	"github.com/podbridge/podbridge/internal/retry"
	"github.com/podbridge/podbridge/status"
)

// A kubelet's words for an image that can't be pulled.
const (
	reasonErrImagePull     = "ErrImagePull"
	reasonImagePullBackOff = "ImagePullBackOff"
	reasonBackOff          = "BackOff"
)

// A pullFailure is why one container has no image.
type pullFailure struct {
	cause
	container, image string
	// delay is the time until the next try.
	delay time.Duration
	// backOffAt is when ErrImagePull turns into ImagePullBackOff. It is zero after that.
	backOffAt time.Time
}

// backsOff reports whether a kubelet would wait longer after each failure of this kind.
func (f *pullFailure) backsOff() bool { return f != nil && f.reason == reasonErrImagePull }

func (f *pullFailure) backOffTime() time.Time {
	if !f.backsOff() {
		return time.Time{}
	}
	return f.backOffAt
}

func (f *pullFailure) backOffMessage() string {
	return fmt.Sprintf("Back-off pulling image %q", f.image)
}

// overlay returns the containers with the failure as the reason why its container waits.
func (f *pullFailure) overlay(containers []status.Container) []status.Container {
	containers = slices.Clone(containers)
	i := slices.IndexFunc(containers, func(c status.Container) bool { return c.Name == f.container })
	if i < 0 {
		i, containers = len(containers), append(containers, status.Container{Name: f.container, State: status.Waiting})
	}
	switch c := &containers[i]; {
	case c.State != status.Waiting:
	case f.backsOff() && f.backOffAt.IsZero():
		c.Reason, c.Message = reasonImagePullBackOff, f.backOffMessage()+": "+f.reason+": "+f.message
	default:
		c.Reason, c.Message = f.reason, f.message
	}
	return containers
}

// A pullWatcher keeps the last pull that failed within a call.
type pullWatcher struct{ failed atomic.Pointer[backend.Pull] }

func (w *pullWatcher) failure() *backend.Pull { return w.failed.Load() }

// watchPulls adds a pullWatcher to the context's trace.
func watchPulls(ctx context.Context) (context.Context, *pullWatcher) {
	w, outer := new(pullWatcher), backend.TraceOf(ctx)
	trace := outer
	trace.OnPull = func(pull backend.Pull) {
		if pull.Stage == backend.PullFailed {
			w.failed.Store(&pull)
		}
		outer.OnPull(pull)
	}
	return backend.WithTrace(ctx, trace), w
}

// notePull records whether a failed pull is behind a call's error.
func (p *Provider) notePull(e *entry, failed *backend.Pull, err error) {
	before, reason := e.observed.pull, retry.Details(err).Reason
	if failed == nil || reason == "" || retry.Throttled(err) {
		e.observed.pull = nil
		return
	}
	f := &pullFailure{
		cause: cause{reason, clip(e.secrets.remove(err.Error()))}, container: failed.Container, image: failed.Image,
		delay: p.cfg.BackOff, backOffAt: time.Now().Add(p.cfg.BackOff / 2),
	}
	if before != nil && before.container == f.container && before.image == f.image {
		f.delay = restart.Longer(before.delay, p.cfg.BackOff)
	}
	e.observed.pull = f
}

func (p *Provider) reportPullBackOff(e *entry) {
	f := e.observed.pull
	f.backOffAt = time.Time{}
	p.updateStatus(e)
	p.emit(Event{Pod: e.pod(), Container: f.container, Type: v1.EventTypeNormal, Reason: reasonBackOff, Message: f.backOffMessage()})
}
