package provider

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/lifecycle"
	"github.com/podbridge/podbridge/internal/retry"
	"github.com/podbridge/podbridge/plan"
)

// startSandbox starts a runtime's sandbox again, and fills its volumes.
func (j *job) startSandbox(ctx context.Context) error {
	relax := func(spec *v1.PodSpec) { relaxOthers(spec, "") }
	err := j.planAndSend(ctx, j.e.Accepted(), j.waiveAllBut(""), relax, func(pl *plan.Plan) error {
		defer j.markStale(j.e)
		return launch(ctx, j, "Create", func(ctx context.Context, b backend.Backend) error {
			_, err := b.Create(ctx, pl)
			return err
		})
	})
	if err != nil {
		// The status does not show a missing object here, so that gets a warning as any other failure does.
		return podbridge.Errorf(podbridge.ErrTransient, "%w", err)
	}
	return nil
}

// startContainer starts one run of a container.
func (j *job) startContainer(ctx context.Context) (err error) {
	if id := j.e.ID; j.node.Runtime {
		err = j.runContainer(ctx)
	} else {
		err = launch(ctx, j, "StartContainer", func(ctx context.Context, b backend.ContainerStarter) error {
			return b.StartContainer(ctx, id, j.step.Run)
		})
	}
	if interrupted(ctx) {
		return err
	}
	if reason := waitingReason(err); reason != "" {
		j.noteStartFailure(j.step.Run.Container, reason, err)
		// A kubelet tries again at its next sync.
		j.delay = max(j.delay, j.cfg.BackOff)
	}
	if kindOf(err) == podbridge.ErrMissingReference {
		j.delay = j.cfg.PollInterval / 2
	} else {
		j.markStale(j.e)
	}
	return err
}

// waitingReason returns what a container shows that could not be started. It is empty if the
// back end is only away.
func waitingReason(err error) string {
	reason := retry.Details(err).Reason
	switch kind := kindOf(err); {
	case kind == "", reason == backend.ReasonThrottled, reason == reasonNoLease:
		return ""
	case kind == podbridge.ErrTransient, kind == podbridge.ErrNotFound:
		return reason
	case kind == podbridge.ErrMissingReference, kind == podbridge.ErrRefused, kind == podbridge.ErrInvalid:
		return cmp.Or(reason, lifecycle.ReasonCreateConfigError)
	}
	return cmp.Or(reason, lifecycle.ReasonCreateError)
}

// noteStartFailure shows why a container waits, and has the next try wait for an image's back-off.
func (j *job) noteStartFailure(container, reason string, err error) {
	j.delay = j.e.NoteStartFailure(container, lifecycle.Cause{Reason: reason, Message: j.e.Secrets.Remove(err.Error())}, time.Now())
	j.pulling = j.delay > 0
}

// runContainer plans the pod as it is now, and has a runtime make the run from that.
func (j *job) runContainer(ctx context.Context) error {
	name, pod := j.step.Run.Container, j.e.Accepted()
	j.e.NoteStarting(name, pod)
	// Findings on an ephemeral container refuse that container alone.
	judged := ""
	if i := slices.IndexFunc(pod.Spec.EphemeralContainers, func(c v1.EphemeralContainer) bool { return c.Name == name }); i >= 0 {
		judged = fmt.Sprintf("spec.ephemeralContainers[%d]", i)
	}
	return j.planAndSend(ctx, pod, j.waiveAllBut(judged), relaxAllBut(name), func(pl *plan.Plan) error {
		return launch(ctx, j, "RunContainer", func(ctx context.Context, b backend.Runtime) error { return b.RunContainer(ctx, pl, j.step.Run) })
	})
}

// advance has a back end take its own next step.
func (j *job) advance(ctx context.Context) error {
	id, before := j.e.ID, j.e.Workload
	err := launch(ctx, j, "Advance", func(ctx context.Context, b backend.Advancer) error { return b.Advance(ctx, id) })
	if j.failedPull != "" {
		_ = j.fetchSecrets(ctx)
	}
	if interrupted(ctx) {
		return err
	}
	j.e.readAt = j.tick()
	if j.notePull(err); err == nil {
		err = j.read(ctx)
	}
	if err == nil && j.e.Workload == before {
		return errors.New("the workload has not moved on after Advance")
	}
	return err
}

// update brings the workload's images, resources and ephemeral containers to the pod's.
func (j *job) update(ctx context.Context) error {
	revision, opts := j.e.Revision(), j.waiveAllBut("spec.ephemeralContainers")
	var relax func(*v1.PodSpec)
	if j.node.Runtime {
		opts, relax = j.waiveAllBut(""), relaxAllBut("")
	}
	err := j.planAndSend(ctx, revision.Pod, opts, relax, func(pl *plan.Plan) error {
		return launch(ctx, j, "Update", func(ctx context.Context, b backend.Updater) error { return b.Update(ctx, pl) })
	})
	if err == nil {
		// A read from during the update may have shown the old run's end, without the new run.
		err = j.read(ctx)
	}
	var why lifecycle.Cause
	if err != nil {
		why = lifecycle.Cause{Reason: retry.Details(err).Reason, Message: j.scrub(ctx, err.Error())}
	}
	if why.Reason == lifecycle.ReasonErrImagePull {
		j.delay, j.pulling = 6*j.cfg.BackOff, true
	}
	if interrupted(ctx) || j.e.NoteUpdate(revision, kindOf(err), why) {
		return err
	}
	j.e.wakeJobs(false) // The downward API's files follow the resources.
	return nil
}
