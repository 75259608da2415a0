package provider

import (
	"cmp"
	"context"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/lifecycle"
	"github.com/podbridge/podbridge/internal/retry"
	"github.com/podbridge/podbridge/plan"
)

// create makes the pod's workload, unless the back end has it already.
func (j *job) create(ctx context.Context) error {
	e := j.e
	if !e.Absent {
		if err := j.read(ctx); retry.Throttled(err) {
			return j.blocked(ctx, backend.ReasonThrottled, err)
		} else if err != nil {
			return j.blocked(ctx, ReasonBackendUnavailable, err)
		}
	}
	e.Absent = e.Workload == nil && !e.Stale
	if j.sync(e); interrupted(ctx) {
		return nil
	}

	// Until the back end is called, a transient error comes from the cluster.
	pod, opts, transient := e.Object, j.options(), ReasonMissingReference
	var relax func(*v1.PodSpec)
	if j.node.Runtime {
		relax = func(spec *v1.PodSpec) { optionalEnv(spec, "") }
	}
	admitted, err := j.admit(ctx, pod, &opts)
	if err == nil {
		err = j.planAndSend(ctx, pod, opts, relax, func(pl *plan.Plan) error {
			transient = ReasonBackendUnavailable
			// The first status with an address must already know whether to leave that out.
			_ = j.findServices(ctx)
			return j.callCreate(ctx, pod, pl, admitted)
		})
	}
	if err != nil {
		return j.blocked(ctx, reasonFor(err, transient), err)
	}
	return nil
}

// callCreate calls Create, and records what that may have left on the back end.
func (j *job) callCreate(ctx context.Context, pod *v1.Pod, pl *plan.Plan, findings []podbridge.Finding) error {
	e := j.e
	if e.State() != lifecycle.Starting || interrupted(ctx) {
		return nil
	}
	wasAbsent, untouched := e.Absent, true
	e.Creating, e.Absent = true, false
	err := launch(ctx, j, "Create", func(ctx context.Context, b backend.Backend) error {
		more, err := b.Create(ctx, pl)
		// A back end decides its findings before it changes anything.
		findings, untouched = append(findings, more...), kindOf(err) == podbridge.ErrRefused || kindOf(err) == podbridge.ErrMissingReference
		return err
	})
	e.Creating, e.Absent, e.readAt = false, wasAbsent && untouched, j.tick()
	if !untouched {
		j.reportFindings(e, findings)
	}
	if err == nil {
		e.NoteCreated(pod)
		e.volumes = writtenVolumes(pod, pl)
		j.markStale(e)
	}
	return err
}

// reasonFor returns the status.reason of a pod that could not be planned or created. The
// fallback is for an error that may pass, and names no reason itself.
func reasonFor(err error, fallback string) string {
	reason := retry.Details(err).Reason
	switch podbridge.KindOf(err) {
	case podbridge.ErrRefused:
		return cmp.Or(reason, ReasonRefused)
	case podbridge.ErrInvalid, podbridge.ErrUnsupported:
		return ReasonRefused
	case podbridge.ErrMissingReference:
		return ReasonMissingReference
	case podbridge.ErrNoCapacity:
		return ReasonNoCapacity
	}
	return cmp.Or(reason, fallback)
}

// blocked shows why the pod can't start, sets the time until the next try, and returns err.
func (j *job) blocked(ctx context.Context, reason string, err error) error {
	e, details := j.e, retry.Details(err)
	if interrupted(ctx) || e.State() != lifecycle.Starting {
		return err
	}
	j.notePull(err)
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
	return err
}

// discardOldest makes room in a quota, by deleting the workload of the oldest finished pod.
// Its last status must have reached the API server.
func (p *Provider) discardOldest() {
	var oldest *entry
	for _, e := range p.entries() {
		stored := !e.unsent && (p.cfg.Pods == nil || e.lister.finished)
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

// notePull records whether a failed pull is behind the error of a call for the whole pod.
func (j *job) notePull(err error) {
	if reason := retry.Details(err).Reason; j.failedPull == "" || reason == "" || retry.Throttled(err) {
		j.e.ClearStartFailures("")
	} else {
		j.e.ClearStartFailures(j.failedPull)
		j.noteStartFailure(j.failedPull, reason, err)
	}
}
