package provider

import (
	"context"
	"fmt"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/duty"
	"github.com/podbridge/podbridge/internal/podspec"
	"github.com/podbridge/podbridge/internal/scrub"
	"github.com/podbridge/podbridge/plan"
	"github.com/podbridge/podbridge/status"
)

// SourceWatcher is a [Source] that tells of changes, so that files follow them at once and an
// idle pod costs nothing. The objects of any other Source are read again every minute.
type SourceWatcher interface {
	// Watch has changed called after each time that an object is added, updated or deleted,
	// once the Source returns the new state. The kind is "ConfigMap" or "Secret". Watch must
	// not block, and changed does not. The provider calls stop when the pod has ended.
	Watch(kind, namespace, name string, changed func()) (stop func())
}

func (p *Provider) initDuties() {
	_, canStop := p.backend.(backend.ContainerStopper)
	cfg := duty.Config{
		Backend: p.calls, CanStop: canStop, Lock: &p.mu, Options: p.cfg.planOptions(), Fetch: p.fetchFiles,
		Retry:        backend.RetryPolicy{MinDelay: p.cfg.PollInterval / 10, MaxDelay: 6 * p.cfg.PollInterval},
		RestartDelay: p.cfg.BackOff,
		Logger:       p.cfg.Logger,
	}
	if watcher, ok := p.cfg.Source.(SourceWatcher); ok {
		cfg.Watch = watcher.Watch
	}
	p.duties = duty.New(cfg)
}

func (p *Provider) runDuties(ctx context.Context) {
	p.duties.Run(ctx, func() {
		for e := range p.entries {
			p.dropDuties(e)
		}
	})
}

// fetchFiles fetches the ConfigMaps, Secrets and tokens that a volume is made of.
func (p *Provider) fetchFiles(ctx context.Context, pod *v1.Pod, needs plan.References) (plan.Sources, error) {
	ctx, cancel := context.WithTimeout(ctx, sourceLimit)
	defer cancel()
	var f fetcher
	f.fetchData(ctx, p.cfg.Source, pod.Namespace, needs)
	if f.err == nil {
		f.Tokens, f.err = fetchTokens(ctx, p.cfg.Source, pod, needs.Tokens)
	}
	return f.Sources, f.err
}

func (p *Provider) dutiesOf(e *entry) *duty.Pod {
	if e.duties == nil {
		e.duties = p.duties.Pod(e.id, dutyHost{p, e})
	}
	return e.duties
}

// noteCreated is called when Create has succeeded.
func (p *Provider) noteCreated(e *entry, pod *v1.Pod, pl *plan.Plan) { p.dutiesOf(e).Created(pod, pl) }

// syncDuties returns what to compute the pod's status from.
func (p *Provider) syncDuties(e *entry, pod *v1.Pod, w *backend.Workload) status.Observation {
	duties := p.dutiesOf(e)
	if e.desired.goal != goalRun {
		duties.Terminating()
	}
	return duties.Sync(pod, w)
}

// dropDuties is called when nothing of the workload runs any more.
func (*Provider) dropDuties(e *entry) {
	if e.duties != nil {
		e.duties.Close()
	}
}

// traceDuties returns a context for Create or Advance, whose pulls become events.
func (p *Provider) traceDuties(ctx context.Context, e *entry) context.Context {
	return duty.WithPulls(ctx, func(event duty.Event) {
		p.locked(func() {
			event.Message = e.secrets.remove(event.Message)
			dutyHost{p, e}.Tell(event)
		})
	})
}

// stopContainers runs the preStop hooks and stops sidecars last. It returns the options for
// the Stop or Delete that follows.
func (p *Provider) stopContainers(ctx context.Context, e *entry, opts backend.DeleteOptions) (backend.DeleteOptions, error) {
	var unread bool
	p.locked(func() { unread = e.claimed() && e.observed.workload == nil && stopsInOrder(e.desired.pod.spec()) })
	if unread {
		// The pod was deleted while no provider ran, and the first list has yet to show it.
		if _, err := p.read(ctx, e); err != nil {
			return opts, err
		}
	}
	var duties *duty.Pod
	p.locked(func() {
		if w := e.observed.whole(); w != nil && e.claimed() {
			duties = p.dutiesOf(e)
			duties.Terminating()
			duties.Sync(e.pod(), mapMessages(w, e.secrets.clean))
		}
	})
	if duties == nil {
		return opts, nil
	}
	grace, err := duties.Stop(ctx, opts.GracePeriod)
	return backend.DeleteOptions{GracePeriod: grace}, err
}

// stopsInOrder reports whether a pod has a preStop hook or a sidecar.
func stopsInOrder(spec *v1.PodSpec) bool {
	return slices.ContainsFunc(spec.InitContainers, func(c v1.Container) bool { return podspec.IsSidecar(&c) }) ||
		slices.ContainsFunc(spec.Containers, func(c v1.Container) bool { return c.Lifecycle != nil && c.Lifecycle.PreStop != nil })
}

// awaitMessages lets the containers of a stopped workload get their termination messages
// from their logs, while those are still there.
func (p *Provider) awaitMessages(ctx context.Context, e *entry) {
	var duties *duty.Pod
	p.locked(func() { duties = e.duties })
	if duties != nil {
		duties.AwaitMessages(ctx)
	}
}

// setResizeCondition makes a status show the resize that is not done, if there is one.
func (e *entry) setResizeCondition(st *v1.PodStatus, now time.Time) {
	if e.duties == nil {
		return
	}
	var wanted v1.PodCondition
	if !podspec.Terminal(st.Phase) {
		wanted = e.duties.Resize()
	}
	st.Conditions = slices.DeleteFunc(st.Conditions, func(c v1.PodCondition) bool {
		return (c.Type == v1.PodResizePending || c.Type == v1.PodResizeInProgress) && c.Type != wanted.Type
	})
	if wanted.Type == "" {
		return
	}
	wanted.Status, wanted.ObservedGeneration, wanted.Message = v1.ConditionTrue, st.ObservedGeneration, clip(wanted.Message)
	if old := podspec.Condition(st, wanted.Type); old != nil {
		wanted.LastTransitionTime = old.LastTransitionTime
		*old = wanted
		return
	}
	wanted.LastTransitionTime = metav1.NewTime(now.UTC().Truncate(time.Second))
	st.Conditions = append(st.Conditions, wanted)
}

// warnOfMissingVolume tells as a kubelet does of a volume that keeps a pod from starting.
func (p *Provider) warnOfMissingVolume(e *entry, findings []podbridge.Finding) {
	volumes := e.desired.pod.spec().Volumes
	for _, f := range findings {
		var i int
		_, err := fmt.Sscanf(f.Field, "spec.volumes[%d]", &i)
		if err == nil && f.Code == podbridge.CodeMissingReference && i < len(volumes) {
			event := duty.MountEvent(volumes[i].Name, f.Message)
			p.warnOnce(e, cause{event.Reason, event.Message}, nil)
		}
	}
}

// A dutyHost is the provider as one pod's duties see it.
type dutyHost struct {
	p *Provider
	e *entry
}

func (h dutyHost) Pod() *v1.Pod { return h.e.podOrPlaceholder() }

func (h dutyHost) Changed() { h.p.refreshStatus(h.e) }

func (h dutyHost) Refresh() { h.p.requestRead(h.e) }

func (h dutyHost) NoteSecrets(pl *plan.Plan) { h.p.noteSecrets(h.e, pl) }

func (h dutyHost) Scrub(ctx context.Context, text string) string { return h.p.scrub(ctx, h.e, text) }

func (h dutyHost) Tell(e duty.Event) {
	if h.p.cfg.OnEvent != nil {
		h.p.emit(Event{Pod: h.Pod(), Container: e.Container, Type: e.Type, Reason: e.Reason, Message: clip(e.Message), Findings: e.Findings})
	}
}

func (h dutyHost) Update(ctx context.Context, pod *v1.Pod, prepare func()) error {
	if err := h.planAndUpdate(ctx, pod, prepare); err != nil {
		return err
	}
	_, err := h.p.read(ctx, h.e)
	return err
}

// planAndUpdate does both once more if the back end asks for facts about images.
func (h dutyHost) planAndUpdate(ctx context.Context, pod *v1.Pod, prepare func()) error {
	pl, opts, err := h.p.plan(ctx, pod)
	if err != nil {
		return err
	}
	h.p.locked(func() { h.NoteSecrets(pl) })
	prepare()
	refusal := h.p.calls.Update(ctx, pl)
	opts.Sources.Images, _, err = h.p.fetchImageFacts(ctx, pl, refusal)
	if err != nil {
		return err
	}
	if len(opts.Sources.Images) == 0 {
		return scrub.Error(refusal, pl.Scrub)
	}
	pl, err = plan.New(pod, opts)
	if err != nil {
		return err
	}
	return scrub.Error(h.p.calls.Update(ctx, pl), pl.Scrub)
}
