package provider

import (
	"context"
	"errors"
	"fmt"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/retry"
	"github.com/podbridge/podbridge/internal/scrub"
	"github.com/podbridge/podbridge/plan"
	"github.com/podbridge/podbridge/status"
)

// start creates the pod's workload, unless the back end has it already.
func (p *Provider) start(ctx context.Context, e *entry) error {
	pod, err := p.podToCreate(ctx, e)
	if err != nil {
		return p.blocked(ctx, e, outageReason(err), err)
	}
	if pod == nil {
		return nil
	}
	pl, opts, err := p.plan(ctx, pod)
	if podbridge.KindOf(err) == podbridge.ErrTransient {
		return p.blocked(ctx, e, ReasonMissingReference, err)
	}
	if err == nil {
		err = p.createWithImageFacts(ctx, e, pod, pl, opts)
	}
	if err != nil {
		return p.blocked(ctx, e, reasonFor(err), err)
	}
	return nil
}

// podToCreate returns the pod, or nil if its workload turns out to exist.
func (p *Provider) podToCreate(ctx context.Context, e *entry) (*v1.Pod, error) {
	var absent bool
	p.locked(func() { absent = e.observed.absent })
	if !absent {
		found, err := p.read(ctx, e)
		if err != nil {
			return nil, err
		}
		absent = !found
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if e.state() != stateStarting {
		return nil, nil
	}
	e.observed.absent = absent
	return e.pod(), nil
}

// createWithImageFacts calls Create, and once more if the back end asks for facts about images.
func (p *Provider) createWithImageFacts(ctx context.Context, e *entry, pod *v1.Pod, pl *plan.Plan, opts plan.Options) error {
	refusal := p.create(ctx, e, pod, pl)
	images, failed, err := p.fetchImageFacts(ctx, pl, refusal)
	if err != nil {
		p.locked(func() { p.notePull(e, failed, err) })
		return err
	}
	if len(images) == 0 {
		return refusal
	}
	opts.Sources.Images = images
	pl, err = plan.New(pod, opts)
	if err != nil {
		return err
	}
	return p.create(ctx, e, pod, pl)
}

func (p *Provider) create(ctx context.Context, e *entry, pod *v1.Pod, pl *plan.Plan) error {
	o, secrets := &e.observed, secretsOf(pl)
	p.mu.Lock()
	if e.state() != stateStarting {
		p.mu.Unlock()
		return nil
	}
	wasAbsent := o.absent
	o.creating, o.absent = true, false
	e.secrets = podSecrets{known: true, original: secrets}
	p.mu.Unlock()

	ctx, pulls := watchPulls(p.traceDuties(ctx, e))
	findings, err := p.calls.Create(ctx, pl)
	err = scrub.Error(err, pl.Scrub)
	// Findings are decided before any I/O.
	untouched := podbridge.KindOf(err) == podbridge.ErrRefused || podbridge.KindOf(err) == podbridge.ErrMissingReference

	p.mu.Lock()
	defer p.mu.Unlock()
	o.creating, o.asOf, o.absent = false, p.tick(), wasAbsent && untouched
	if !untouched {
		p.notePull(e, pulls.failure(), err)
		p.reportFindings(e, findings)
	}
	if err == nil {
		o.blockedSince, o.changedAt = time.Time{}, p.tick()
		p.noteCreated(e, pod, pl)
		p.markCreated(e)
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
	case reason != "":
		return reason
	}
	return ReasonBackendUnavailable
}

// outageReason returns the status.reason of a pod that could not be looked up.
func outageReason(err error) string {
	if retry.Throttled(err) {
		return backend.ReasonThrottled
	}
	return ReasonBackendUnavailable
}

// blocked shows why the pod can't start, and returns err if it is to be tried again.
func (p *Provider) blocked(ctx context.Context, e *entry, reason string, err error) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if e.state() != stateStarting || interrupted(ctx) {
		return nil
	}
	policy, why := e.desired.pod.spec().RestartPolicy, cause{reason, clip(e.secrets.remove(err.Error()))}
	if e.observed.pull != nil && e.observed.pull.reason != reason {
		e.observed.pull = nil
	}
	e.observed.block(reason == ReasonBackendUnavailable || reason == ReasonNoCapacity)
	// A kubelet's admission fails a pod whatever its restart policy. Other refusals don't
	// fail one that should always run, since its controller would replace it without end.
	rejected := podbridge.KindOf(err) == podbridge.ErrRefused && reason != ReasonRefused
	always := policy == v1.RestartPolicyAlways || policy == ""
	if rejected {
		why.message = "Pod was rejected: " + why.message
	} else {
		p.setStatus(e, e.waiting(why))
	}
	p.warnOnce(e, why, retry.Details(err).Findings)
	p.warnOfMissingVolume(e, retry.Details(err).Findings)
	if rejected || reason == ReasonRefused && !always {
		p.fail(e, why)
	}
	return err
}

// block starts or ends the time that counts towards Config.StartTimeout.
func (o *observed) block(blocked bool) {
	if !blocked {
		o.blockedSince = time.Time{}
	} else if o.blockedSince.IsZero() {
		o.blockedSince = time.Now()
	}
}

// failStart fails a pod that has waited for Config.StartTimeout.
func (p *Provider) failStart(e *entry) {
	st := e.reported.status
	p.fail(e, cause{ReasonStartTimeout, fmt.Sprintf("The pod did not start within %s. %s: %s", p.cfg.StartTimeout, st.Reason, st.Message)})
	if st.Reason == ReasonBackendUnavailable {
		// The back end can't confirm that nothing runs.
		p.setStatus(e, status.Observation{Outcome: status.Failed})
	}
}

// advance takes the workload's next step, such as its next init container.
func (p *Provider) advance(ctx context.Context, e *entry) error {
	var before *backend.Workload
	p.locked(func() { before = e.observed.workload })
	traced, pulls := watchPulls(p.traceDuties(ctx, e))
	err := p.calls.Advance(traced, e.id)
	if pulls.failure() != nil {
		p.fetchSecrets(ctx, e)
	}
	p.locked(func() {
		e.observed.asOf = p.tick()
		p.notePull(e, pulls.failure(), err)
		if e.observed.pull != nil {
			p.updateStatus(e)
		}
	})
	if err != nil {
		return err
	}
	if _, err := p.read(ctx, e); err != nil {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if e.observed.workload == before {
		return errors.New("the workload has not moved on after Advance")
	}
	return nil
}
