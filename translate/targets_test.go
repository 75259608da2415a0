package translate_test

import (
	"errors"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/eci"
	"github.com/podbridge/podbridge/hyper"
	"github.com/podbridge/podbridge/nomad"
	"github.com/podbridge/podbridge/plan"
	"github.com/podbridge/podbridge/translate"
	"github.com/podbridge/podbridge/zun"
)

// A target is one back end's PodTo function with a configuration.
type target struct {
	name      string
	translate func(*v1.Pod, translate.Options) (result, error)
}

// A result has no request if the pod is refused.
type result struct {
	request  any
	reveal   func() any
	findings []podbridge.Finding
}

func targetOf[Config any, Request interface{ Reveal() Request }](
	name string, podTo func(*v1.Pod, Config, translate.Options) (Request, []podbridge.Finding, error), cfg Config,
) target {
	return target{name, func(pod *v1.Pod, opts translate.Options) (result, error) {
		request, findings, err := podTo(pod, cfg, opts)
		if err != nil {
			return result{findings: findings}, err
		}
		return result{request, func() any { return request.Reveal() }, findings}, nil
	}}
}

// secrets is the waiver without which the clouds take no pod that has a secret.
const secrets = string(podbridge.CodeSecretExposed)

func (to target) waiving(entries ...string) target {
	return target{to.name, func(pod *v1.Pod, opts translate.Options) (result, error) {
		opts.Policy.Allow = slices.Concat(opts.Policy.Allow, entries)
		return to.translate(pod, opts)
	}}
}

// planOnly stops at the plan.
var planOnly = target{"plan", func(pod *v1.Pod, opts translate.Options) (result, error) {
	p, err := plan.New(pod, opts)
	var e *podbridge.Error
	if errors.As(err, &e) {
		return result{findings: e.Findings}, err
	}
	return result{request: p, reveal: func() any { return p }}, err
}}

var targets = []target{
	targetOf("eci", translate.PodToContainerGroup, eci.Config{}).waiving(secrets),
	targetOf("zun", translate.PodToCapsule, zun.Config{}).waiving(secrets, "spec.restartPolicy"),
	targetOf("zun-container", translate.PodToZunContainer, zun.Config{}).waiving(secrets),
	targetOf("nomad", translate.PodToJob, nomad.Config{}),
	targetOf("nomad-raw_exec", translate.PodToJob, nomad.Config{Driver: nomad.DriverRawExec}),
	targetOf("docker", translate.PodToContainers, hyper.Config{}),
	targetOf("hyper", translate.PodToContainers, hyper.Config{Dialect: hyper.HyperSh}),
}
