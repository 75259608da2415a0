package duty

import (
	"context"
	"errors"
	"hash/maphash"
	"slices"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v5"
	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/internal/retry"
	"github.com/podbridge/podbridge/plan"
)

// filesPoll is how often sources are read if they can't be watched. A kubelet's is the same.
const filesPoll = time.Minute

// files keeps a pod's ConfigMap, Secret, downward API and projected volumes fresh. Between
// two rounds it holds a timer, and neither a goroutine nor any content.
type files struct {
	// volumes and delays belong to the round that is under way.
	volumes []volume
	delays  *backoff.ExponentialBackOff

	// timer starts the next round. It is nil until the first Sync.
	timer *time.Timer
	// stale is set if a source has changed since the latest round began. The Source sets
	// it, without the lock.
	stale atomic.Bool
	round job
	// unwatch is nil until the sources are watched.
	unwatch []func()
	// metadata is the hash of the labels and annotations that Sync saw last.
	metadata uint64
}

// filesOf returns nil if no container mounts such a volume.
func filesOf(pod *v1.Pod) *files {
	mounted := map[string]bool{}
	for spec := range specsOf(pod) {
		for _, m := range spec.VolumeMounts {
			mounted[m.Name] = mounted[m.Name] || spec.role != roleEphemeral
		}
	}
	var volumes []volume
	for i := range pod.Spec.Volumes {
		v := &pod.Spec.Volumes[i]
		if mounted[v.Name] && (v.ConfigMap != nil || v.Secret != nil || v.DownwardAPI != nil || v.Projected != nil) {
			volumes = append(volumes, volume{name: v.Name})
		}
	}
	if volumes == nil {
		return nil
	}
	return &files{volumes: volumes}
}

// written notes what a new workload's volumes hold, and forgets those that it lacks.
func (f *files) written(pod *v1.Pod, planned []*plan.Volume) {
	if f == nil {
		return
	}
	var volumes []volume
	for _, v := range planned {
		if v.Files != nil {
			volumes = append(volumes, volume{name: v.Name, content: contentOf(pod, v)})
		}
	}
	f.volumes = volumes
}

func (p *Pod) syncFiles(pod *v1.Pod) {
	f := p.files
	if f == nil {
		return
	}
	metadata := hashOf("label", pod.Labels) + hashOf("annotation", pod.Annotations)
	if f.timer == nil {
		// The first round starts the watches, and finds what changed before they began.
		f.timer = time.AfterFunc(0, func() {
			p.locked(func() { p.keep(&f.round, true, func(ctx context.Context) { p.refreshFiles(ctx, f) }) })
		})
	} else if metadata != f.metadata {
		f.refresh()
	}
	f.metadata = metadata
}

func hashOf(kind string, entries map[string]string) (sum uint64) {
	for key, value := range entries {
		sum += maphash.Comparable(contentSeed, [3]string{kind, key, value})
	}
	return sum
}

// refresh asks for a round. It needs no lock.
func (f *files) refresh() {
	f.stale.Store(true)
	f.timer.Reset(0)
}

func (p *Pod) closeFiles() {
	f := p.files
	p.files = nil
	if f == nil || f.timer == nil {
		return
	}
	f.timer.Stop()
	f.round.cancel()
	// The Source may take a lock of its own to end a watch.
	if stops := f.unwatch; len(stops) > 0 {
		go callAll(stops)
	}
}

func callAll(funcs []func()) {
	for _, f := range funcs {
		f()
	}
}

// refreshFiles is one round: it replaces the volumes that have changed, and sets the timer.
func (p *Pod) refreshFiles(ctx context.Context, f *files) {
	var pod *v1.Pod
	var watching bool
	p.locked(func() { pod, watching = p.withResourcesInForce(p.host.Pod()), f.unwatch != nil })
	f.stale.Store(false)
	polled := false
	if p.cfg.Watch == nil {
		needs := plan.Needs(volumesPod(pod, f.volumes...))
		polled = len(needs.ConfigMaps)+len(needs.Secrets) > 0
	} else if !watching {
		p.watchSources(ctx, f, pod)
	}

	var next time.Time
	wakeAt := func(t time.Time) {
		if next.IsZero() || !t.IsZero() && t.Before(next) {
			next = t
		}
	}
	if polled {
		wakeAt(time.Now().Add(filesPoll))
	}
	err := p.writes.do(ctx, func(ctx context.Context) error { return p.replaceChanged(ctx, f, pod) })
	if err == nil {
		f.delays = nil
	} else {
		if f.delays == nil {
			f.delays = retry.Delays(p.cfg.Retry)
		}
		wakeAt(time.Now().Add(max(f.delays.NextBackOff(), retry.Details(err).RetryAfter)))
	}
	for _, v := range f.volumes {
		if !v.failing {
			wakeAt(v.renewAt)
		}
	}

	p.record(ctx, func() {
		f.round.cancel()
		if !next.IsZero() {
			f.timer.Reset(time.Until(next))
		}
		if f.stale.Load() {
			f.timer.Reset(0)
		}
	})
}

func (p *Pod) watchSources(ctx context.Context, f *files, pod *v1.Pod) {
	needs := plan.Needs(volumesPod(pod, f.volumes...))
	stops := make([]func(), 0, len(needs.ConfigMaps)+len(needs.Secrets))
	for _, name := range needs.ConfigMaps {
		stops = append(stops, p.cfg.Watch("ConfigMap", p.id.Namespace, name, f.refresh))
	}
	for _, name := range needs.Secrets {
		stops = append(stops, p.cfg.Watch("Secret", p.id.Namespace, name, f.refresh))
	}
	p.record(ctx, func() { f.unwatch, stops = stops, nil })
	callAll(stops)
}

// replaceChanged gives the back end the volumes that have changed, in one call. A volume
// that can't be planned keeps its files, and holds up no other.
func (p *Pod) replaceChanged(ctx context.Context, f *files, pod *v1.Pod) error {
	var errs []error
	var changed []*volume
	var planned []*plan.Volume
	for i := range f.volumes {
		v := &f.volumes[i]
		fresh, err := p.planVolume(ctx, pod, v)
		if fresh != nil {
			changed, planned = append(changed, v), append(planned, fresh)
			continue
		}
		p.noteVolume(ctx, v, err)
		errs = append(errs, err)
	}
	if len(planned) == 0 {
		return errors.Join(errs...)
	}

	err := p.cfg.Backend.ReplaceFiles(ctx, p.id, planned)
	// What the back end can't do, it is asked again only for other content.
	settled := err == nil || podbridge.KindOf(err) == podbridge.ErrUnsupported
	for i, v := range changed {
		p.noteVolume(ctx, v, err)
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
func (p *Pod) noteVolume(ctx context.Context, v *volume, err error) {
	if err == nil {
		v.failing, v.told = false, false
		return
	}
	if !v.told && (v.failing || podbridge.KindOf(err) != podbridge.ErrTransient) && !errors.Is(ctx.Err(), context.Canceled) {
		v.told = true
		p.logFailure(ctx, "files", err)
		p.tell(context.WithoutCancel(ctx), MountEvent(v.name, p.problemOf(ctx, err)))
	}
	v.failing = true
}

// problemOf returns an error's text, or the message of the finding behind it.
func (p *Pod) problemOf(ctx context.Context, err error) string {
	findings := retry.Details(err).Findings
	if i := slices.IndexFunc(findings, podbridge.Finding.Refuses); i >= 0 {
		return findings[i].Message
	}
	return p.host.Scrub(ctx, err.Error())
}
