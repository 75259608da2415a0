package provider

import (
	"context"
	"errors"
	"math"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/lifecycle"
	"github.com/podbridge/podbridge/internal/retry"
	"github.com/podbridge/podbridge/plan"
)

const (
	// sourcePoll is how often objects are read if they can't be watched. A kubelet's is the same.
	sourcePoll = time.Minute
	forever    = time.Duration(math.MaxInt64)
)

// renewFiles keeps a pod's ConfigMap, Secret, downward API and projected volumes fresh. Between
// two rounds it holds no content.
func (j *job) renewFiles(ctx context.Context) error {
	var pod *v1.Pod
	var volumes []volume
	j.locked(func() { pod, volumes, j.e.volumes = j.e.Object, j.e.volumes, nil })
	if volumes == nil {
		volumes = mountedVolumes(pod)
	}
	defer j.locked(func() { j.e.volumes = volumes })

	needs, interval := plan.Needs(volumesPod(pod, volumes...)), forever
	for kind, names := range map[string][]string{"ConfigMap": needs.ConfigMaps, "Secret": needs.Secrets} {
		for _, name := range names {
			if watcher, ok := j.cfg.Source.(SourceWatcher); ok {
				defer watcher.Watch(kind, pod.Namespace, name, j.wake.raise)()
			} else {
				interval = sourcePoll
			}
		}
	}
	// The first round finds what changed before the watches began.
	for delays := j.delays(); ctx.Err() == nil; {
		j.locked(func() { pod = j.e.InForce() })
		wait := interval
		if err := j.limits.files.do(ctx, getLimit, func(ctx context.Context) error { return j.replaceChanged(ctx, pod, volumes) }); err != nil {
			wait = min(wait, max(delays.NextBackOff(), retryAfter(err)))
		} else {
			delays.Reset()
		}
		for _, v := range volumes {
			if !v.failing && !v.renewAt.IsZero() {
				wait = min(wait, time.Until(v.renewAt))
			}
		}
		retry.Await(ctx, j.wake, wait)
	}
	return nil
}

// replaceChanged gives the back end the volumes that have changed, in one call. A volume
// that can't be planned keeps its files, and holds up no other.
func (j *job) replaceChanged(ctx context.Context, pod *v1.Pod, volumes []volume) error {
	var errs []error
	var changed []*volume
	var planned []*plan.Volume
	for i := range volumes {
		v := &volumes[i]
		fresh, err := j.planVolume(ctx, pod, v)
		if fresh != nil {
			changed, planned = append(changed, v), append(planned, fresh)
			continue
		}
		j.noteVolume(ctx, v, err)
		errs = append(errs, err)
	}
	if len(planned) == 0 {
		return errors.Join(errs...)
	}

	id := j.e.identity(j.Provider)
	err := change(ctx, j.Provider, "ReplaceFiles", func(ctx context.Context, b backend.FileReplacer) error { return b.ReplaceFiles(ctx, id, planned) })
	// What the back end can't do, it is asked again only for other content.
	settled := err == nil || podbridge.KindOf(err) == podbridge.ErrUnsupported
	for i, v := range changed {
		j.noteVolume(ctx, v, err)
		if settled {
			v.content, v.failing = contentOf(pod, planned[i]), false
		} else {
			// The call may have taken effect, in part or whole.
			v.content = content{}
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

// noteVolume tells once of a row of failures. A transient one has to repeat first.
func (j *job) noteVolume(ctx context.Context, v *volume, err error) {
	if err == nil {
		v.failing, v.told = false, false
		return
	}
	if !v.told && (v.failing || podbridge.KindOf(err) != podbridge.ErrTransient) {
		v.told = true
		findings := retry.Details(err).Findings
		if i := slices.IndexFunc(findings, func(f podbridge.Finding) bool { return f.Missing.Problem != "" }); i >= 0 {
			j.tell(ctx, mountEvent(v.name, findings[i].Missing.Problem))
		} else {
			j.tell(ctx, mountEvent(v.name, j.scrub(ctx, err.Error())))
		}
	}
	v.failing = true
}

// mountEvent words the failure to fill a volume as a kubelet does.
func mountEvent(volume, problem string) lifecycle.Event {
	return lifecycle.Warning("FailedMount", "", "MountVolume.SetUp failed for volume %q : %s", volume, problem)
}
