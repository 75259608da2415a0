package zun

import (
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/plan"
	"github.com/podbridge/podbridge/zun/internal/record"
)

// Translate returns the request that makes a plan's capsule, and a finding for each
// field that does not mean there what it means on a kubelet. If the pod is refused, it
// returns the findings and an error.
func Translate(p *plan.Plan, cfg Config) (*Request, []podbridge.Finding, error) {
	return translateCapsule(p, cfg, (*builder).noteFrozenStatus)
}

// translateCapsule leaves it to its caller how grave a status that is never refreshed is.
func translateCapsule(p *plan.Plan, cfg Config, frozenStatus func(*builder)) (*Request, []podbridge.Finding, error) {
	if err := cfg.Validate(); err != nil {
		return nil, nil, err
	}
	cfg = cfg.withDefaults()
	b := newBuilder("capsule", p, cfg, capsuleDuties(p, &cfg))
	for _, c := range b.plan.AllContainers() {
		if c.Readiness != nil && c.Readiness.Exec == nil && !cfg.RouteToPods {
			b.Refuse(c.Readiness.Field, podbridge.CodeNotConfigured, needsRoute)
		}
	}
	inits, apps := b.order()
	spec := Spec{Volumes: b.volumes(slices.Concat(inits, apps))}
	spec.InitContainers = b.containers(inits)
	spec.Containers = b.containers(apps)
	spec.RestartPolicy = b.restartPolicy(len(inits) > 0)
	labels := b.labels(inits, apps)
	frozenStatus(b)
	if len(inits)+len(apps) > 1 {
		b.Approximate(plan.At("spec.containers").NodeScope(), podbridge.CodeDiffers,
			"Zun pulls and starts a capsule's containers one by one. An image that it can't pull fails the whole pod, where a kubelet runs the other containers and tries again.")
	}

	findings, err := b.Finish()
	if err != nil {
		return nil, findings, err
	}
	return &Request{Template: Template{
		AvailabilityZone: cfg.AvailabilityZone,
		Kind:             "capsule",
		Metadata:         Metadata{Name: CapsuleName(p.Identity), Labels: labels},
		Spec:             spec,
	}}, findings, nil
}

// A builder is one call of Translate or TranslatePlain.
type builder struct {
	*plan.Tracker
	// kind is what messages call the workload.
	kind string
	plan *plan.Plan
	cfg  Config
	// duties are those that are left to the host.
	duties podbridge.Duties
	// attached holds the capsule's name for each volume that it gets.
	attached map[*plan.Volume]string
	// secrets is set once a secret value has gone into the request.
	secrets bool
	// public names the volumes that a renewal may put no secret in.
	public []string
}

// newBuilder hands the host those duties that it offers and can do.
func newBuilder(kind string, p *plan.Plan, cfg Config, can podbridge.Duties) *builder {
	p, duties := p.Delegate(can)
	b := &builder{Tracker: p.Track(), kind: kind, plan: p, cfg: cfg, duties: duties}
	if cfg.VirtualMachines {
		b.OwnMachine()
	}
	if cfg.Driver == Docker {
		b.Approximate(plan.At("spec.nodeName").NodeScope(), podbridge.CodeDiffers,
			"Zun can't switch off an image's HEALTHCHECK, so Docker runs that command in the container. Its result has no effect on the pod.")
	}
	return b
}

// order sorts the containers into Zun's two lists. Zun waits for each init container to
// end, so sidecars go to the front of the other list.
func (b *builder) order() (inits, apps []*plan.Container) {
	all := b.plan.InitContainers
	if len(all) == 0 {
		return nil, b.plan.Containers
	}
	lastInit := len(all) - 1
	for lastInit >= 0 && all[lastInit].Sidecar.Value {
		lastInit--
	}
	for i, c := range all {
		if !c.Sidecar.Value && !b.cfg.InitContainersWork {
			b.Refuse(c.Field, podbridge.CodeNotConfigured,
				"Zun as released fails a capsule that has an init container, and leaves its containers running, so this one would not run. The operator can set initContainersWork once Zun is mended.")
			continue
		}
		if !c.Sidecar.Value {
			inits = append(inits, c)
			b.Approximate(c.Field, podbridge.CodeDiffers,
				"Zun waits an hour at most for an init container, and starts the next even if it failed. Have the other containers check its work.")
			continue
		}
		apps = append(apps, c)
		b.Done(c.Restart.Field)
		if i < lastInit && b.cfg.InitContainersWork {
			b.Refuse(c.Sidecar.Field, podbridge.CodeUnsupported,
				"This sidecar would start only after the init containers that follow it. Move it to the end of the init containers.")
		} else {
			b.Approximate(c.Sidecar.Field, podbridge.CodeDiffers,
				"The sidecar runs as an ordinary container that starts before the others. It restarts as they do, and is not stopped when they finish.")
		}
	}
	return inits, slices.Concat(apps, b.plan.Containers)
}

// noteFrozenStatus is for a caller that has asked for a capsule.
func (b *builder) noteFrozenStatus() {
	const frozen = "Zun does not refresh a capsule's status once it is up, so "
	if policy := b.plan.RestartPolicy; policy.Value == v1.RestartPolicyAlways {
		b.Approximate(policy.Field, podbridge.CodeUnobservable,
			frozen+"a container that has crashed still shows as running and Ready. Watch the service from outside.")
	} else {
		b.Approximate(policy.Field, podbridge.CodeUnobservable,
			frozen+"the pod may stay Running after its containers end. Set activeDeadlineSeconds, or run the pod on another node.")
	}
}

// refuseFrozenStatus has the pod's scope whatever its restart policy, so that it refuses.
func (b *builder) refuseFrozenStatus() {
	b.Done(b.plan.RestartPolicy.Field)
	b.Refuse(plan.At("spec.restartPolicy"), podbridge.CodeUnobservable,
		"The pod needs a capsule, and Zun never shows that a capsule's container has ended, so a pod that has crashed would stay Running and Ready. "+
			"Where Zun has plain containers, a pod with one container and no init containers needs no capsule.")
}

func (b *builder) restartPolicy(afterInit bool) v1.RestartPolicy {
	f, policy := b.plan.RestartPolicy.Field, b.plan.RestartPolicy.Value
	switch {
	case policy == v1.RestartPolicyNever:
	case b.cfg.Driver == CRI:
		b.Drop(f, podbridge.CodeIgnored, "Zun's CRI driver never restarts a container. Have a supervisor in the image restart the process.")
	case policy == v1.RestartPolicyAlways && afterInit:
		// This is the pod's doing, so it does not have the default's node scope.
		b.Approximate(plan.At(f.String()), podbridge.CodeDiffers,
			"With init containers, Zun restarts a container only if it fails, and ten times at most. Do without init containers to have it always restarted.")
	}
	return policy
}

// ownRestartPolicy accepts a container's own policy where Zun does the same anyway.
func (b *builder) ownRestartPolicy(c *plan.Container) {
	applied := b.plan.RestartPolicy.Value
	if b.cfg.Driver == CRI {
		applied = v1.RestartPolicyNever
	}
	if c.Restart.Value == applied {
		b.Done(c.Restart.Field)
	}
}

// identityRoom is more than the other labels take, for any names that Kubernetes allows.
const identityRoom = 4096

func (b *builder) labels(inits, apps []*plan.Container) map[string]string {
	labels := b.commonLabels()
	labels[record.Containers] = joinNames(apps)
	if len(inits) > 0 {
		labels[record.InitContainers] = joinNames(inits)
	}
	if len(labels[record.Containers])+len(labels[record.InitContainers]) > maxStored-identityRoom {
		b.Refuse(plan.At("spec.containers"), podbridge.CodeTooLarge, "The containers' names take more than 60 KiB, and would not fit in the capsule's labels. Use fewer containers.")
	}
	return labels
}

// commonLabels returns the labels that both kinds of workload have. Call it after all
// env has been translated.
func (b *builder) commonLabels() map[string]string {
	labels := b.plan.Identity.Labels()
	if b.secrets {
		labels[record.Secrets] = "true"
	}
	if !b.cfg.RouteToPods {
		labels[record.Unrouted] = "true"
	}
	if b.duties != 0 {
		labels[podbridge.DutiesLabel] = b.duties.String()
	}
	return labels
}

func joinNames(containers []*plan.Container) string {
	names := make([]string, len(containers))
	for i, c := range containers {
		names[i] = c.Name
	}
	return strings.Join(names, ",")
}
