package provider

import (
	"cmp"
	"context"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/lifecycle"
	"github.com/podbridge/podbridge/internal/podspec"
	"github.com/podbridge/podbridge/internal/retry"
	"github.com/podbridge/podbridge/plan"
)

// create makes the pod's workload, unless the back end has it already.
func (j *job) create(ctx context.Context) error {
	e := j.e
	var pod *v1.Pod
	var absent bool
	j.locked(func() { absent = e.Absent })
	if !absent {
		if err := j.read(ctx); err != nil {
			reason := ReasonBackendUnavailable
			if retry.Throttled(err) {
				reason = backend.ReasonThrottled
			}
			return j.blocked(ctx, reason, nil, err)
		}
	}
	j.record(ctx, func() { pod, e.Absent = e.Object, e.Workload == nil && !e.Stale })
	if pod == nil {
		return nil
	}

	opts := j.options()
	admitted, err := j.admit(ctx, pod, &opts)
	if reason := retry.Details(err).Reason; podbridge.KindOf(err) == podbridge.ErrTransient && reason != "" {
		return j.blocked(ctx, reason, nil, err)
	}
	var pl planned
	if err == nil {
		pl, err = j.plan(ctx, pod, opts, j.relaxForSandbox())
	}
	if podbridge.KindOf(err) == podbridge.ErrTransient {
		return j.blocked(ctx, ReasonMissingReference, nil, err)
	}
	traced, failedPull := j.tracePulls(ctx)
	if err == nil {
		// The first status with an address must already know whether to leave that out.
		j.findServices(ctx)
		err = j.withImageFacts(traced, pl, func(pl *plan.Plan) error { return j.send(traced, pod, pl, admitted) })
	}
	if err != nil {
		return j.blocked(ctx, reasonFor(err), failedPull(), err)
	}
	return nil
}

// relaxForSandbox returns what a pod's workload can be made without.
func (j *job) relaxForSandbox() func(*v1.PodSpec) {
	if !j.node.Runtime {
		return nil
	}
	return func(spec *v1.PodSpec) { optionalEnv(spec, "") }
}

// send calls Create, and records what that may have left on the back end.
func (j *job) send(ctx context.Context, pod *v1.Pod, pl *plan.Plan, admitted []podbridge.Finding) error {
	e := j.e
	var starting, wasAbsent bool
	j.locked(func() {
		if starting = e.State() == lifecycle.Starting && !j.unwanted; starting {
			wasAbsent, e.Creating, e.Absent = e.Absent, true, false
		}
	})
	if !starting {
		return nil
	}
	var findings []podbridge.Finding
	untouched := true
	err := change(ctx, j.Provider, "Create", func(ctx context.Context, b backend.Backend) (err error) {
		findings, err = b.Create(ctx, pl)
		// Findings are decided before any I/O.
		untouched = podbridge.KindOf(err) == podbridge.ErrRefused || podbridge.KindOf(err) == podbridge.ErrMissingReference
		return err
	})

	j.mu.Lock()
	defer j.mu.Unlock()
	e.Creating, e.asOf, e.Absent = false, j.tick(), wasAbsent && untouched
	if !untouched {
		j.reportFindings(e, append(admitted, findings...))
	}
	if err == nil {
		e.NoteCreated(pod)
		e.volumes = writtenVolumes(pod, pl)
		j.markStale(e)
		j.sync(e)
	}
	return err
}

// reasonFor returns the status.reason of a pod that could not be planned or created.
func reasonFor(err error) string {
	reason := retry.Details(err).Reason
	switch kind := podbridge.KindOf(err); {
	case kind == podbridge.ErrRefused && reason != "":
		return reason
	case kind == podbridge.ErrRefused, kind == podbridge.ErrInvalid, kind == podbridge.ErrUnsupported:
		return ReasonRefused
	case kind == podbridge.ErrMissingReference:
		return ReasonMissingReference
	case kind == podbridge.ErrNoCapacity:
		return ReasonNoCapacity
	}
	return cmp.Or(reason, ReasonBackendUnavailable)
}

// blocked shows why the pod can't start, sets the time until the next try, and returns err.
func (j *job) blocked(ctx context.Context, reason string, failedPull *backend.Pull, err error) error {
	e, details := j.e, retry.Details(err)
	j.record(ctx, func() {
		if e.State() != lifecycle.Starting {
			return
		}
		j.notePull(failedPull, err)
		e.NoteBlocked(lifecycle.Cause{Reason: reason, Message: e.Secrets.Remove(err.Error())}, details.Kind, details.Findings, time.Now())
		for _, f := range details.Findings {
			if f.Missing.Volume != "" {
				e.TellOnce(mountEvent(f.Missing.Volume, f.Missing.Problem))
			}
		}
		switch {
		case details.Kind == podbridge.ErrMissingReference:
			// Looking again costs the back end nothing, and the user is waiting.
			j.delay = j.cfg.PollInterval / 2
		case reason == ReasonRefused:
			// Only a change to what the pod refers to can help.
			j.delay = 12 * j.cfg.PollInterval
		case details.Reason == backend.ReasonQuotaExceeded:
			j.discardOldest()
		}
	})
	return err
}

// discardOldest makes room in a quota, by deleting the workload of the pod that finished first.
// Its last status must have reached the API server.
func (p *Provider) discardOldest() {
	var oldest *entry
	for e := range p.entries {
		stored := !e.Unsent && (p.cfg.Pods == nil || e.lister.finished)
		if e.State() == lifecycle.Finished && e.Workload != nil && stored &&
			(oldest == nil || e.Object.CreationTimestamp.Before(&oldest.Object.CreationTimestamp)) {
			oldest = e
		}
	}
	if oldest != nil {
		oldest.Discard()
		p.sync(oldest)
	}
}

// startSandbox starts a runtime's sandbox again, and fills its volumes.
func (j *job) startSandbox(ctx context.Context) error {
	var pod *v1.Pod
	j.locked(func() { pod = j.e.Accepted() })
	opts := j.options()
	opts.Policy = waiveAllBut(opts.Policy, "")
	pl, err := j.plan(ctx, pod, opts, func(spec *v1.PodSpec) { relaxOthers(spec, "") })
	if err != nil {
		return podbridge.Errorf(podbridge.ErrTransient, "%s", err.Error())
	}
	err = j.withImageFacts(ctx, pl, func(pl *plan.Plan) error {
		return change(ctx, j.Provider, "Create", func(ctx context.Context, b backend.Backend) error {
			_, err := b.Create(ctx, pl)
			return err
		})
	})
	j.record(ctx, func() { j.markStale(j.e) })
	return err
}

// notePull records whether a failed pull is behind the error of a call for the whole pod.
func (j *job) notePull(failed *backend.Pull, err error) {
	if reason := retry.Details(err).Reason; failed == nil || reason == "" || retry.Throttled(err) {
		j.e.ClearStartFailures("")
	} else {
		j.e.ClearStartFailures(failed.Container)
		j.noteStartFailure(failed.Container, reason, err)
	}
}

// noteStartFailure shows why a container waits, and has the next try wait for an image's back-off.
func (j *job) noteStartFailure(container, reason string, err error) {
	if podspec.Container(&j.e.Object.Spec, container) != nil {
		j.delay = j.e.NoteStartFailure(container, lifecycle.Cause{Reason: reason, Message: j.e.Secrets.Remove(err.Error())}, time.Now())
		j.pulling = j.delay > 0
	}
}

// tracePulls returns a context whose pulls become events, and a function that returns the last
// one that failed.
func (j *job) tracePulls(ctx context.Context) (context.Context, func() *backend.Pull) {
	var failed *backend.Pull
	trace := backend.TraceOf(ctx)
	trace.OnPull = func(pull backend.Pull) {
		j.locked(func() {
			if pull.Stage == backend.PullFailed {
				pull.Message, failed = j.e.Secrets.Remove(pull.Message), &pull
			}
			j.e.TellPull(pull)
			j.emitAll(j.e)
		})
	}
	return backend.WithTrace(ctx, trace), func() (last *backend.Pull) {
		j.locked(func() { last = failed })
		return last
	}
}
