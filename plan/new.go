package plan

import (
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/internal/podspec"
)

// New returns the plan for a pod, which may be a raw manifest or one that an API server
// has admitted.
//
// It fails if no back end could run the pod. The error's kind is then
// podbridge.ErrMissingReference if only objects are missing, which may appear later;
// podbridge.ErrRefused if the pod is invalid or passes a limit; and podbridge.ErrInvalid
// if the options are malformed. The first two hold findings that name the fields.
func New(pod *v1.Pod, opts Options) (*Plan, error) {
	p, err := build(pod, &opts)
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(p.notes, unwaivable) {
		_, err := p.policy.Apply(findingsOf(p.notes))
		return nil, err
	}
	return p, nil
}

// Translate plans a pod and hands the plan to an adapter. Unlike [New] followed by the
// adapter, it returns the adapter's findings even when references are missing, so that
// users learn of everything at once. It returns no request with an error.
func Translate[Config, Request any](pod *v1.Pod, opts Options, cfg Config,
	adapter func(*Plan, Config) (*Request, []podbridge.Finding, error),
) (*Request, []podbridge.Finding, error) {
	p, err := build(pod, &opts)
	if err != nil {
		return nil, nil, err
	}
	malformed := func(n note) bool { return unwaivable(n) && n.code != podbridge.CodeMissingReference }
	if !slices.ContainsFunc(p.notes, malformed) {
		request, findings, err := adapter(p, cfg)
		if err != nil {
			return nil, findings, err
		}
		// An adapter that used its tracker has failed on a missing reference already.
		if !slices.ContainsFunc(p.notes, unwaivable) {
			return request, findings, nil
		}
	}
	findings, err := p.policy.Apply(findingsOf(p.notes))
	return nil, findings, err
}

// usualFields is room for the fields of a small pod.
const usualFields = 32

func unwaivable(n note) bool { return !n.code.Waivable() }

func build(pod *v1.Pod, opts *Options) (*Plan, error) {
	if pod == nil {
		return nil, podbridge.Errorf(podbridge.ErrInvalid, "the pod is nil")
	}
	if err := opts.Validate(); err != nil {
		return nil, err
	}
	p := &Plan{
		Identity:      podbridge.IdentityOf(opts.Node.Cluster, opts.Node.Name, pod),
		NodeIP:        opts.Node.IP,
		Annotations:   maps.Clone(pod.Annotations),
		NodeSelector:  maps.Clone(pod.Spec.NodeSelector),
		DefaultCPU:    amountOf(v1.ResourceCPU, opts.Node.DefaultResources[v1.ResourceCPU]),
		DefaultMemory: amountOf(v1.ResourceMemory, opts.Node.DefaultResources[v1.ResourceMemory]),
		labels:        maps.Clone(pod.Labels),
		policy:        opts.Policy,
		assumes:       opts.AssumeReferences,
		offered:       podbridge.AllDuties() &^ opts.DisabledDuties,
		unsafeSysctls: slices.Clone(opts.Node.AllowedUnsafeSysctls),
		fields:        make([]*Field, 0, usualFields),
	}
	p.Identity.ClusterUID = opts.Node.ClusterUID
	p.policy.Allow, p.policy.Refuse = slices.Clone(p.policy.Allow), slices.Clone(p.policy.Refuse)

	opts.EnvResolved = opts.EnvResolved || podspec.EnvResolved(pod)
	var b builder
	b.start(p, &pod.Spec, opts)
	b.lifetime()
	b.annotations()
	b.network()
	b.podSecurity()
	b.podResources()
	b.volumes()
	b.serviceLinks()
	b.pullSecrets()
	b.containers()
	b.sizeMemoryVolumes()
	b.unknownFields(newerFields())
	return p, nil
}
