package duty

import (
	"context"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/podspec"
	"github.com/podbridge/podbridge/internal/restart"
	"github.com/podbridge/podbridge/plan"
	"github.com/podbridge/podbridge/status"
)

// Pod holds one pod's duties. A pod that needs none has no goroutine and no timer.
type Pod struct {
	*Runner
	host Host
	id   podbridge.Identity

	// workload is the one that Sync got last, or nil.
	workload *backend.Workload
	// duties are the workload's, less those that are switched off.
	duties podbridge.Duties
	// created is set if this provider created the workload, and clear if it adopted it.
	created bool
	stage   stage
	// stopBy is the end of the grace period, once the whole pod is being stopped.
	stopBy time.Time

	containers   []*container
	files        *files
	updates      updates
	stopSidecars job
}

// A stage is how near a pod is to its end. It only rises.
type stage uint8

const (
	// active pods get all their duties.
	active stage = iota
	// finishing pods have nothing left to run but sidecars. Nothing restarts any more.
	finishing
	// terminating pods are being stopped by the provider. Only readiness, hooks and files go on.
	terminating
	// closed pods have no jobs.
	closed
)

// A container is what outlasts the runs of one container.
type container struct {
	name string
	role role
	// actions is nil if the pod leaves the host neither probes nor hooks.
	actions *actions
	// image and resources are what the workload has. The image is empty for an ephemeral
	// container that has yet to be added, and while an update has left it unknown.
	image     string
	resources amounts
	backoff   restart.Backoff
	run       *run
	messages  []*logMessage
}

// Pod returns the duties of a pod. They begin with the first Sync.
func (r *Runner) Pod(id podbridge.Identity, host Host) *Pod {
	return &Pod{Runner: r, host: host, id: id}
}

// Created notes what the workload was made from. Without this call, the first Sync takes
// the workload for an adopted one, and starts from the pod's status.
func (p *Pod) Created(pod *v1.Pod, pl *plan.Plan) {
	if p.workload != nil || p.stage == closed {
		return
	}
	p.created, p.containers = true, nil
	p.addContainers(pod)
	p.updates.podResources = amountsOf(pod.Spec.Resources)
	if !p.cfg.Options.DisabledDuties.Has(podbridge.DutyFiles) {
		p.files = filesOf(pod)
		p.files.written(pod, pl.Volumes)
	}
}

// Sync brings the jobs in line with the pod and its workload, and returns the observation to
// report. The pod has the status that was reported last. Neither argument may change later.
func (p *Pod) Sync(pod *v1.Pod, w *backend.Workload) status.Observation {
	seen := w.Observation
	seen.Containers = slices.Clone(seen.Containers)
	p.advanceStage(pod, w)
	if p.workload == nil {
		p.begin(pod, w)
	}
	p.tellPulls(w)
	p.workload = w

	p.syncUpdates(pod, &seen)
	for spec := range specsOf(pod) {
		c, observed := p.container(spec.Name), observedContainer(&seen, spec.Name)
		if c == nil || observed == nil {
			continue
		}
		p.syncRun(pod, c, observed)
		messagePending := p.syncMessages(c, spec.Container, observed)
		p.syncRestart(c, observed, messagePending)
		if messagePending {
			// A terminated status is final, so it waits for its message.
			observed.State, seen.Outcome = status.Unknown, status.Active
		}
	}
	p.showUpdates(&seen)
	p.syncFiles(pod)
	p.keep(&p.stopSidecars, p.stage == finishing && p.duties.Has(podbridge.DutyHooks) && p.anyRunning(roleSidecar), p.finishSidecars)
	return seen
}

// Terminating notes that the provider is about to stop the workload.
func (p *Pod) Terminating() { p.stage = max(p.stage, terminating) }

// Close cancels the pod's jobs for good.
func (p *Pod) Close() {
	p.stage = closed
	for _, c := range p.containers {
		c.run.cancel()
		for _, m := range c.messages {
			m.job.cancel()
		}
	}
	p.stopSidecars.cancel()
	p.updates.job.cancel()
	p.closeFiles()
}

// begin finds out what the workload leaves to the host.
func (p *Pod) begin(pod *v1.Pod, w *backend.Workload) {
	p.duties = w.Duties &^ p.cfg.Options.DisabledDuties
	if !p.created {
		p.addContainers(pod)
		p.adoptDefinitions(pod, &w.Observation)
	}
	switch {
	case !p.duties.Has(podbridge.DutyFiles) || p.stage == closed:
		p.files = nil
	case !p.created:
		p.files = filesOf(pod)
	}
	if p.duties.Has(podbridge.DutyProbes|podbridge.DutyHooks) && p.stage != closed {
		p.planActions(pod)
	}
}

func (p *Pod) advanceStage(pod *v1.Pod, w *backend.Workload) {
	seen := &w.Observation
	running := func(c status.Container) bool { return c.State == status.Running }
	switch finished := podspec.Terminal(pod.Status.Phase); {
	case finished && !slices.ContainsFunc(seen.Containers, running):
		p.Close()
	case finished || pod.DeletionTimestamp != nil:
		p.Terminating()
	case seen.Outcome != status.Active || len(p.updates.pending) == 0 && workIsDone(pod, w):
		p.stage = max(p.stage, finishing)
	}
}

// workIsDone reports whether all app containers have ended, or an init container has
// failed, for good.
func workIsDone(pod *v1.Pod, w *backend.Workload) bool {
	ended := 0
	for spec := range specsOf(pod) {
		c := observedContainer(&w.Observation, spec.Name)
		if c == nil || c.State != status.Exited || c.Exit.Code == nil ||
			slices.Contains(w.AwaitsRestart, backend.Run{Container: c.Name, Restarts: c.Restarts}) ||
			podspec.Restarts(&pod.Spec, spec.Container, spec.role != roleApp, *c.Exit.Code) {
			continue
		}
		if spec.role == roleInit && *c.Exit.Code != 0 {
			return true
		}
		if spec.role == roleApp {
			ended++
		}
	}
	return ended == len(pod.Spec.Containers)
}

// addContainers adds the init and app containers, as the pod has them.
func (p *Pod) addContainers(pod *v1.Pod) {
	for spec := range specsOf(pod) {
		if spec.role != roleEphemeral {
			c := p.addContainer(spec)
			c.image, c.resources = spec.Image, amountsOf(&spec.Resources)
		}
	}
}

func (p *Pod) addContainer(s spec) *container {
	c := &container{name: s.Name, role: s.role, backoff: restart.Backoff{Initial: p.cfg.RestartDelay}}
	p.containers = append(p.containers, c)
	return c
}

func (p *Pod) container(name string) *container {
	for _, c := range p.containers {
		if c.name == name {
			return c
		}
	}
	return nil
}

func (p *Pod) anyRunning(r role) bool {
	return slices.ContainsFunc(p.containers, func(c *container) bool { return c.role == r && c.running() })
}

func (c *container) running() bool { return c.run != nil && c.run.running }

// read returns what the back end says of the workload now. An error means that it is away.
func (p *Pod) read(ctx context.Context) (w backend.Workload, err error) {
	err = p.probes.do(ctx, func(ctx context.Context) error {
		w, err = p.cfg.Backend.Get(ctx, p.id)
		return err
	})
	if podbridge.KindOf(err) == podbridge.ErrNotFound {
		return backend.Workload{}, nil
	}
	return w, err
}

// stillRuns reports whether the back end answers, and has the run going.
func (p *Pod) stillRuns(ctx context.Context, r *run) bool {
	w, err := p.read(ctx)
	c := observedContainer(&w.Observation, r.Container)
	return err == nil && c != nil && c.State == status.Running && c.Restarts == r.Restarts
}
