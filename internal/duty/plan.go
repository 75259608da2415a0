package duty

import (
	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/plan"
)

// actions are a container's probes and hooks, each nil unless it is the host's to run.
type actions struct {
	liveness, readiness, startup *plan.Probe
	postStart, preStop           *plan.Hook
	policy                       v1.RestartPolicy
}

// planActions plans the probes and hooks alone, so that they need none of the objects that
// the pod refers to.
func (p *Pod) planActions(pod *v1.Pod) {
	bare := skeleton(pod, func(from, to *v1.Container) {
		to.Ports, to.Lifecycle = from.Ports, from.Lifecycle
		to.LivenessProbe, to.ReadinessProbe, to.StartupProbe = from.LivenessProbe, from.ReadinessProbe, from.StartupProbe
		// A probe's command is expanded with the literal values only.
		for _, entry := range from.Env {
			to.Env = append(to.Env, v1.EnvVar{Name: entry.Name, Value: entry.Value})
		}
	})
	pl, err := plan.New(bare, p.partialOptions(plan.Sources{}))
	if err != nil {
		p.host.Tell(warning(ReasonFailedSync, "", "The pod's probes and hooks can't be run: %v", err))
		return
	}
	for _, planned := range pl.AllContainers() {
		a := &actions{policy: planned.Restart.Value}
		if p.duties.Has(podbridge.DutyLiveness) {
			a.liveness = planned.Liveness
		}
		if p.duties.Has(podbridge.DutyReadiness) {
			a.readiness = planned.Readiness
		}
		if p.duties.Has(podbridge.DutyStartup) {
			a.startup = planned.Startup
		}
		if p.duties.Has(podbridge.DutyHooks) {
			a.postStart, a.preStop = planned.PostStart, planned.PreStop
		}
		if c := p.container(planned.Name); c != nil {
			c.actions = a
		}
	}
}

// skeleton returns a pod that refers to nothing. Its containers get what fill gives them.
func skeleton(pod *v1.Pod, fill func(from, to *v1.Container)) *v1.Pod {
	strip := func(containers []v1.Container) []v1.Container {
		bare := make([]v1.Container, len(containers))
		for i := range containers {
			from := &containers[i]
			bare[i] = v1.Container{Name: from.Name, Image: from.Image, RestartPolicy: from.RestartPolicy}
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

// partialOptions returns the options for planning a skeleton.
func (p *Pod) partialOptions(sources plan.Sources) plan.Options {
	return plan.Options{Sources: sources, Node: p.cfg.Options.Node, EnvResolved: p.cfg.Options.EnvResolved}
}
