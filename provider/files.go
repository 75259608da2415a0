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

// renewFiles gives the back end the ConfigMap, Secret, downward API and projected volumes that
// have changed, in one call. A volume that can't be planned keeps its files, and holds up no
// other. The job is woken when a source changes or a token is due.
func (j *job) renewFiles(ctx context.Context) (failure error) {
	e, pod := j.e, j.e.InForce()
	if e.volumes == nil {
		e.volumes = mountedVolumes(pod)
	}
	var changed []*volume
	var planned []*plan.Volume
	for _, v := range e.volumes {
		if fresh, err := j.planVolume(ctx, pod, v); fresh != nil {
			changed, planned = append(changed, v), append(planned, fresh)
		} else {
			j.noteVolume(ctx, v, err)
			failure = cmp.Or(failure, err)
		}
	}
	var err error
	if id := e.ID; len(planned) > 0 {
		err = change(ctx, j.Provider, "ReplaceFiles", func(ctx context.Context, b backend.FileReplacer) error { return b.ReplaceFiles(ctx, id, planned) })
	}
	for i, v := range changed {
		j.noteVolume(ctx, v, err)
		// After ErrUnsupported the back end is asked again only when the content has changed.
		if v.content = contentOf(pod, planned[i]); err != nil && podbridge.KindOf(err) != podbridge.ErrUnsupported {
			// The call may have taken effect, in part or whole.
			v.content, failure = content{}, err
		}
	}
	for _, v := range e.volumes {
		if !v.renewAt.IsZero() {
			j.pause = min(j.pause, time.Until(v.renewAt))
		}
	}
	return failure
}

// planVolume returns what a volume should hold, or nil if it holds that already. It asks for
// tokens only if they are due, or if the volume has to be written anyway.
func (j *job) planVolume(ctx context.Context, pod *v1.Pod, v *volume) (*plan.Volume, error) {
	bare, opts := volumePod(pod, v.name), j.options()
	opts.Policy = podbridge.Policy{}
	needs := plan.Needs(bare)
	j.watch("ConfigMap", needs.ConfigMaps...)
	j.watch("Secret", needs.Secrets...)
	pl, err := j.draft(ctx, bare, opts)
	due := !v.renewAt.IsZero() && !time.Now().Before(v.renewAt)
	if err != nil || len(pl.Volumes) == 0 || !due && contentOf(pod, pl.Volumes[0]).sum == v.sum {
		return nil, err
	}
	// A plan leaves out the service account's volume if the host has no token for it.
	switch err := j.complete(ctx, &pl); {
	case err != nil:
		return nil, err
	case len(pl.Volumes) > 0:
		return pl.Volumes[0], nil
	case due:
		return nil, podbridge.Errorf(podbridge.ErrNotFound, "the service account has no token")
	}
	return nil, nil
}

// noteVolume gives one event for a row of failures. A transient one has to repeat first.
func (j *job) noteVolume(ctx context.Context, v *volume, err error) {
	if err == nil {
		v.told = false
		return
	}
	if v.told || j.failures == 0 && podbridge.KindOf(err) == podbridge.ErrTransient || interrupted(ctx) {
		return
	}
	var problem string
	for _, f := range retry.Details(err).Findings {
		problem = cmp.Or(problem, f.Missing.Problem)
	}
	if problem == "" {
		problem = j.scrub(ctx, err.Error())
	}
	v.told = true
	j.e.Tell(mountEvent(v.name, problem))
}

// mountEvent words the failure to fill a volume as a kubelet does.
func mountEvent(volume, problem string) lifecycle.Event {
	return lifecycle.Warning("FailedMount", "", "MountVolume.SetUp failed for volume %q : %s", volume, problem)
}
