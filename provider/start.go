package provider

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/lifecycle"
	"github.com/podbridge/podbridge/internal/retry"
	"github.com/podbridge/podbridge/plan"
)

// startContainer starts one run of a container.
func (j *job) startContainer(ctx context.Context) error {
	ctx, _ = j.tracePulls(ctx)
	var err error
	if j.node.Runtime {
		err = j.runContainer(ctx)
	} else {
		id := j.e.identity(j.Provider)
		err = change(ctx, j.Provider, "StartContainer", func(ctx context.Context, b backend.ContainerStarter) error {
			return b.StartContainer(ctx, id, j.Step.Run)
		})
	}
	name, reason := j.Step.Run.Container, waitingReason(err)
	j.record(ctx, func() {
		if kindOf(err) != podbridge.ErrMissingReference {
			j.markStale(j.e)
		}
		if reason == "" {
			return
		}
		j.noteStartFailure(name, reason, err)
		if !j.pulling {
			j.delay = j.cfg.PollInterval / 2
			j.e.TellChange(lifecycle.Warning(lifecycle.ReasonFailed, name, "Error: %s", j.e.Secrets.Remove(err.Error())))
		}
		if kindOf(err) != podbridge.ErrMissingReference {
			// A kubelet tries again at its next sync.
			j.delay = max(j.delay, j.cfg.BackOff)
		}
	})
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
	return cmp.Or(reason, "CreateContainerError")
}

// runContainer plans the pod as it is now, and has a runtime make the run from that.
func (j *job) runContainer(ctx context.Context) error {
	name, opts := j.Step.Run.Container, j.options()
	var pod *v1.Pod
	j.locked(func() {
		pod = j.e.Accepted()
		j.e.NoteStarting(name, pod)
	})
	// An ephemeral container is judged when it is added, and keeps no other from running.
	added := slices.IndexFunc(pod.Spec.EphemeralContainers, func(c v1.EphemeralContainer) bool { return c.Name == name })
	opts.Policy = waiveAllBut(opts.Policy, fmt.Sprintf("spec.ephemeralContainers[%d]", added))
	pl, err := j.plan(ctx, pod, opts, func(spec *v1.PodSpec) {
		relaxOthers(spec, name)
		optionalFiles(spec)
	})
	if err != nil {
		return err
	}
	return j.withImageFacts(ctx, pl, func(pl *plan.Plan) error {
		return change(ctx, j.Provider, "RunContainer", func(ctx context.Context, b backend.Runtime) error {
			return b.RunContainer(ctx, pl, j.Step.Run)
		})
	})
}

// advance has a back end take its own next step.
func (j *job) advance(ctx context.Context) error {
	var id podbridge.Identity
	var before *backend.Workload
	j.locked(func() { id, before = j.e.ID, j.e.Workload })
	traced, lastFailed := j.tracePulls(ctx)
	err := change(traced, j.Provider, "Advance", func(ctx context.Context, b backend.Advancer) error { return b.Advance(ctx, id) })
	failed := lastFailed()
	if failed != nil {
		_ = j.fetchSecrets(ctx)
	}
	j.record(ctx, func() {
		j.e.asOf = j.tick()
		j.notePull(failed, err)
	})
	if err == nil {
		err = j.read(ctx)
	}
	j.locked(func() {
		if err == nil && j.e.Workload == before {
			err = errors.New("the workload has not moved on after Advance")
		}
	})
	return err
}

// update brings the workload's images, resources and ephemeral containers to the pod's.
func (j *job) update(ctx context.Context) error {
	var revision lifecycle.Revision
	j.locked(func() { revision = j.e.Revision() })
	opts := j.options()
	opts.Policy = waiveAllBut(opts.Policy, "spec.ephemeralContainers")
	var relax func(*v1.PodSpec)
	if j.node.Runtime {
		opts.Policy, relax = waiveAllBut(j.cfg.Policy, ""), func(spec *v1.PodSpec) {
			relaxOthers(spec, "")
			optionalFiles(spec)
		}
	}
	traced, _ := j.tracePulls(ctx)
	pl, err := j.plan(ctx, revision.Pod, opts, relax)
	if err == nil {
		err = j.withImageFacts(traced, pl, func(pl *plan.Plan) error {
			return change(traced, j.Provider, "Update", func(ctx context.Context, b backend.Updater) error { return b.Update(ctx, pl) })
		})
	}
	if err == nil {
		// A workload that was read half way may show a container as ended.
		err = j.read(ctx)
	}
	var why lifecycle.Cause
	if err != nil {
		why = lifecycle.Cause{Reason: retry.Details(err).Reason, Message: j.scrub(ctx, err.Error())}
	}
	again := false
	j.record(ctx, func() {
		again = j.e.NoteUpdate(revision, kindOf(err), why)
		j.e.wake(lifecycle.RenewFiles) // The downward API's files follow the resources.
		if why.Reason == lifecycle.ReasonErrImagePull {
			j.delay, j.pulling = 6*j.cfg.BackOff, true
		}
	})
	if !again {
		return nil
	}
	return err
}
