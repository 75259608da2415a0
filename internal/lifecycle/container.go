package lifecycle

import (
	"cmp"
	"fmt"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/internal/podspec"
	"github.com/podbridge/podbridge/internal/restart"
	"github.com/podbridge/podbridge/plan"
	"github.com/podbridge/podbridge/status"
)

// Container is what is known of one container across its runs.
type Container struct {
	// Each probe and hook is nil unless it is the host's to run.
	Liveness, Readiness, Startup *plan.Probe
	PostStart, PreStop           *plan.Hook
	// Run is the present run, or the last one.
	Run *Run

	spec *v1.Container
	role role
	// field is the container's path in the pod.
	field string
	// seen is what the back end last showed. Its State is Unknown until it has shown the container.
	seen status.Container
	// image and resources are what the workload has. The image is empty for an ephemeral
	// container that has yet to be added, and while an update has left it unknown.
	image     string
	resources v1.ResourceRequirements
	backOff   restart.Backoff
	// messages holds the termination messages that were read from the log, by the ends of their runs.
	messages map[time.Time]string
}

type role uint8

const (
	app role = iota
	initial
	sidecar
	ephemeral
)

// Run is one run of a container. Its probes and hooks publish their results here.
type Run struct {
	status.Run
	// StartedAt is by the back end's clock. SeenAt, when it was first seen running, is by the host's.
	StartedAt, SeenAt time.Time
	// Adopted is set if an earlier provider reported the run.
	Adopted bool
	// Hooked is set once the postStart hook has passed, and PreStopped once the preStop hook has ended.
	Hooked, PreStopped bool
	// Started and Ready are the verdicts of the startup and readiness probes.
	Started, Ready bool
	// Failed is the probe or the postStart hook that the run has failed, and Output what that hook wrote.
	Failed Verb
	Output string

	// told is set once the run has had its events Created and Started.
	told bool
	// termination is set once the run is to end.
	termination *termination
	// mustRestart has the container run again whatever its exit code and restart policy.
	mustRestart bool
	// restartAt is when the back-off after the run ends, and delay its length.
	restartAt time.Time
	delay     time.Duration
}

// Container returns the pod's container of a name, or nil.
func (p *Pod) Container(name string) *Container {
	for _, c := range p.containers {
		if c.spec.Name == name {
			return c
		}
	}
	return nil
}

// Probe returns the probe that a verb names.
func (c *Container) Probe(verb Verb) *plan.Probe {
	return map[Verb]*plan.Probe{Liveness: c.Liveness, Readiness: c.Readiness, Startup: c.Startup}[verb]
}

func (c *Container) running() bool { return c.seen.State == status.Running }

func (c *Container) exited() bool { return c.seen.State == status.Exited }

func (c *Container) hooked() bool { return c.Run.Hooked || c.PostStart == nil }

func (c *Container) started() bool {
	return c.hooked() && (c.Run.Started || c.Startup == nil) && ptr.Deref(c.seen.Started, true)
}

func (p *Pod) policyOf(c *Container) v1.RestartPolicy {
	return podspec.RestartPolicy(&p.Object.Spec, c.spec, c.role != app)
}

// track brings the containers in line with the pod's spec. A new container is assumed to have
// the image and resources of the spec. It reports whether there were no containers before.
func (p *Pod) track(pod *v1.Pod) (first bool) {
	first = p.containers == nil
	keep := func(spec *v1.Container, r role, list string, i int) {
		c := p.Container(spec.Name)
		if c == nil {
			c = &Container{
				role: r, field: fmt.Sprintf("spec.%s[%d]", list, i), backOff: restart.Backoff{Initial: p.Node.BackOff},
				seen: status.Container{Name: spec.Name}, Run: &Run{Run: status.Run{Container: spec.Name}},
			}
			if r != ephemeral {
				c.image, c.resources = spec.Image, spec.Resources
			}
			p.containers = append(p.containers, c)
		}
		c.spec = spec
	}
	for i := range pod.Spec.InitContainers {
		spec, r := &pod.Spec.InitContainers[i], initial
		if podspec.IsSidecar(spec) {
			r = sidecar
		}
		keep(spec, r, "initContainers", i)
	}
	for i := range pod.Spec.Containers {
		keep(&pod.Spec.Containers[i], app, "containers", i)
	}
	for i := range pod.Spec.EphemeralContainers {
		keep((*v1.Container)(&pod.Spec.EphemeralContainers[i].EphemeralContainerCommon), ephemeral, "ephemeralContainers", i)
	}
	if first {
		p.updates.podResources = ptr.Deref(pod.Spec.Resources, v1.ResourceRequirements{})
	}
	return first
}

// planHandlers plans the probes and hooks alone, so that they need none of the objects that
// the pod refers to.
func (p *Pod) planHandlers() {
	if !p.does(podbridge.DutyProbes | podbridge.DutyHooks) {
		return
	}
	bare := Skeleton(p.Object, func(from, to *v1.Container) {
		to.Ports, to.Lifecycle = from.Ports, from.Lifecycle
		to.LivenessProbe, to.ReadinessProbe, to.StartupProbe = from.LivenessProbe, from.ReadinessProbe, from.StartupProbe
		// A probe's command is expanded with the literal values only.
		for _, entry := range from.Env {
			to.Env = append(to.Env, v1.EnvVar{Name: entry.Name, Value: entry.Value})
		}
	})
	planned, err := plan.New(bare, plan.Options{Node: p.Node.Options.Node, EnvResolved: p.Node.Options.EnvResolved || podspec.EnvResolved(p.Object)})
	if err != nil {
		p.Tell(Warning(ReasonFailedSync, "", "The pod's probes and hooks can't be run: %v", err))
		return
	}
	for _, from := range planned.AllContainers() {
		c := p.Container(from.Name)
		c.Liveness = only(from.Liveness, p.does(podbridge.DutyLiveness))
		c.Readiness = only(from.Readiness, p.does(podbridge.DutyReadiness))
		c.Startup = only(from.Startup, p.does(podbridge.DutyStartup))
		c.PostStart = only(from.PostStart, p.does(podbridge.DutyHooks))
		c.PreStop = only(from.PreStop, p.does(podbridge.DutyHooks))
	}
}

// only returns the handler if it is ours to run, and otherwise nil.
func only[T any](handler *T, ours bool) *T {
	if !ours {
		return nil
	}
	return handler
}

// Skeleton returns a pod that refers to nothing. Its containers get what fill gives them.
func Skeleton(pod *v1.Pod, fill func(from, to *v1.Container)) *v1.Pod {
	strip := func(containers []v1.Container) []v1.Container {
		bare := make([]v1.Container, len(containers))
		for i := range containers {
			from := &containers[i]
			bare[i] = v1.Container{Name: from.Name, Image: cmp.Or(from.Image, "unknown"), RestartPolicy: from.RestartPolicy}
			fill(from, &bare[i])
		}
		return bare
	}
	return &v1.Pod{ObjectMeta: pod.ObjectMeta, Spec: v1.PodSpec{
		InitContainers:     strip(pod.Spec.InitContainers),
		Containers:         strip(pod.Spec.Containers),
		RestartPolicy:      pod.Spec.RestartPolicy,
		ServiceAccountName: pod.Spec.ServiceAccountName,
		EnableServiceLinks: ptr.To(false),
	}}
}
