package plan

import (
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/internal/podspec"
)

// Probe is a liveness, readiness or startup probe.
type Probe struct {
	// Field is marked by an adapter that runs the action, to the probe's effect.
	Field *Field
	Action
	// Timeout, Period and the thresholds are always set.
	InitialDelay, Timeout, Period      Part[time.Duration]
	SuccessThreshold, FailureThreshold Part[int32]
	// GracePeriod replaces the pod's when the probe's failure stops the container.
	GracePeriod Part[time.Duration]
}

// LongestTime returns the seconds after a container's start by which the probe has either
// passed or failed for good. They may be more than a Duration holds.
func (p *Probe) LongestTime() float64 {
	return p.InitialDelay.Value.Seconds() + p.Period.Value.Seconds()*float64(p.FailureThreshold.Value)
}

// Hook is a postStart or preStop hook.
type Hook struct {
	Field *Field
	Action
}

// A purpose is one of the things that an action can be for.
type purpose struct {
	field string
	left  *leftover
	// broken says what follows from an action that can't be taken.
	broken string
	// gatesReady is set if a kubelet calls no container Ready before the action has passed.
	gatesReady bool
}

// unusable returns the finding on an action that no node can take.
func (d *purpose) unusable(problem, advice string) *leftover {
	left := ignored(problem + ", " + d.broken + " " + advice)
	if d.gatesReady {
		left.severity = podbridge.Refused
	}
	return left
}

const (
	neverRuns  = "so this never runs, on a kubelet either."
	neverReady = "so the probe would be left out. On a kubelet the container would never be Ready."
)

var (
	liveness  = purpose{"livenessProbe", leftLiveness, neverRuns, false}
	readiness = purpose{"readinessProbe", leftReadiness, neverReady, true}
	startup   = purpose{"startupProbe", leftStartup, neverReady, true}
	postStart = purpose{"lifecycle.postStart", leftHook, "so the hook would be left out. A kubelet would stop the container each time it starts.", true}
	preStop   = purpose{"lifecycle.preStop", leftHook, neverRuns, false}
)

func (b *builder) probes(c *Container, spec *v1.Container) {
	c.Liveness = b.probe(c, spec, &liveness, spec.LivenessProbe)
	c.Readiness = b.probe(c, spec, &readiness, spec.ReadinessProbe)
	c.Startup = b.probe(c, spec, &startup, spec.StartupProbe)
	if c.Startup != nil && c.Readiness == nil {
		c.Startup.Field.left = leftOnlyStartup
	}
	if life := spec.Lifecycle; life != nil {
		c.PostStart = b.hook(c, &postStart, life.PostStart)
		c.PreStop = b.hook(c, &preStop, life.PreStop)
		c.StopSignal = part(b, c.Field, "lifecycle.stopSignal", leftStopSignal, ptr.Deref(life.StopSignal, ""))
	}
}

func (b *builder) probe(c *Container, container *v1.Container, d *purpose, given *v1.Probe) *Probe {
	if given == nil {
		return nil
	}
	f, spec := b.field(c.Field, d.field, d.left), podspec.Probe(*given)
	var literals scope
	if spec.Exec != nil {
		literals = literalEnv(container.Env, b.opts.EnvResolved)
	}
	action, ok := b.action(c, f, d, &spec.ProbeHandler, literals)
	if !ok {
		f.left = nil
		return nil
	}
	timing := func(name string, value, byDefault int32) Part[int32] {
		p := part(b, f, name, leftProbeTiming, value)
		if value < 0 {
			b.invalid(p.Field, "The number is negative.")
		} else if p.Set() {
			p.Field.defaultIf(value == byDefault)
		}
		return p
	}
	duration := func(p Part[int32]) Part[time.Duration] { return Part[time.Duration]{p.Field, seconds(p.Value)} }
	return &Probe{
		Field:            f,
		Action:           action,
		InitialDelay:     duration(timing("initialDelaySeconds", spec.InitialDelaySeconds, 0)),
		Timeout:          duration(timing("timeoutSeconds", spec.TimeoutSeconds, podspec.ProbeTimeout)),
		Period:           duration(timing("periodSeconds", spec.PeriodSeconds, podspec.ProbePeriod)),
		SuccessThreshold: timing("successThreshold", spec.SuccessThreshold, podspec.ProbeSuccessThreshold),
		FailureThreshold: timing("failureThreshold", spec.FailureThreshold, podspec.ProbeFailureThreshold),
		GracePeriod:      part(b, f, "terminationGracePeriodSeconds", leftGracePeriod, seconds(ptr.Deref(spec.TerminationGracePeriodSeconds, 0))),
	}
}

func (b *builder) hook(c *Container, d *purpose, spec *v1.LifecycleHandler) *Hook {
	if spec == nil {
		return nil
	}
	f := b.field(c.Field, d.field, d.left)
	if several(spec.Exec != nil, spec.HTTPGet != nil, spec.TCPSocket != nil, spec.Sleep != nil) {
		b.invalid(f, severalActions)
		return nil
	}
	if spec.Sleep != nil {
		return &Hook{f, Action{Sleep: ptr.To(seconds(spec.Sleep.Seconds))}}
	}
	if spec.TCPSocket != nil {
		f.left = d.unusable("A hook can't open a TCP connection", "Use exec, httpGet or sleep.")
		return nil
	}
	action, ok := b.action(c, f, d, &v1.ProbeHandler{Exec: spec.Exec, HTTPGet: spec.HTTPGet}, nil)
	if !ok {
		f.left = nil
		return nil
	}
	return &Hook{f, action}
}
