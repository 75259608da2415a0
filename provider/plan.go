package provider

import (
	"context"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/internal/podspec"
	"github.com/podbridge/podbridge/internal/retry"
	"github.com/podbridge/podbridge/plan"
)

// planned is a plan, with what it was made from.
type planned struct {
	*plan.Plan
	pod  *v1.Pod
	opts plan.Options
}

// options returns those for planning the job's pod.
func (j *job) options() (opts plan.Options) {
	j.locked(func() {
		opts = j.node.Options
		opts.Node.ClusterUID = j.e.ID.ClusterUID
	})
	return opts
}

// waiveAllBut returns the policy for a pod that has a workload. Refusals apply only when that is
// created, so that no upgrade and no new setting ends a pod that runs. The operator's policy
// still holds for the field that is new, if there is one, and for the user of a new image.
func waiveAllBut(policy podbridge.Policy, field string) podbridge.Policy {
	decide := policy.Decide
	policy.Decide = func(f podbridge.Finding) podbridge.Decision {
		switch {
		case !strings.HasSuffix(f.Field, "runAsNonRoot") && (field == "" || !strings.HasPrefix(f.Field, field)):
			return podbridge.Allow
		case decide != nil:
			return decide(f)
		}
		return podbridge.Abstain
	}
	return policy
}

// planWithoutTokens fetches the objects that the pod refers to, and plans it with stand-ins for
// its tokens. The error is transient if a fetch failed.
func (p *Provider) planWithoutTokens(ctx context.Context, pod *v1.Pod, opts plan.Options) (pl planned, err error) {
	pl, needs := planned{pod: pod, opts: opts}, plan.Needs(pod)
	if pl.opts.Sources, err = fetchObjects(ctx, p.cfg.Source, pod.Namespace, needs); err != nil {
		return pl, err
	}
	pl.opts.Sources.IssuedTokens = standInTokens(needs)
	pl.Plan, err = plan.New(pod, pl.opts)
	return pl, err
}

func standInTokens(needs plan.References) map[plan.Token]string {
	tokens := map[plan.Token]string{}
	for _, token := range needs.Tokens {
		tokens[token] = "not yet requested"
	}
	return tokens
}

// plan fetches all that the pod refers to, and plans it. If objects are missing and relax is set,
// it plans a copy of the pod that relax has changed.
func (j *job) plan(ctx context.Context, pod *v1.Pod, opts plan.Options, relax func(*v1.PodSpec)) (planned, error) {
	// Tokens come from the API server, not from a cache. Pods that wait for something
	// else would use up the host's rate limit, so they are found out by a trial first.
	pl, err := j.planWithoutTokens(ctx, pod, opts)
	if err = awaitSubPaths(err); podbridge.KindOf(err) == podbridge.ErrMissingReference && relax != nil {
		pod = pod.DeepCopy()
		relax(&pod.Spec)
		// What is invalid only for want of a variable is still a missing reference.
		if relaxed, failure := j.planWithoutTokens(ctx, pod, opts); podbridge.KindOf(failure) != podbridge.ErrRefused {
			pl, err = relaxed, failure
		}
	}
	if err != nil {
		return pl, err
	}
	if tokens := plan.Needs(pod).Tokens; len(tokens) > 0 {
		if pl.opts.Sources.IssuedTokens, err = fetchTokens(ctx, j.cfg.Source, pod, tokens); err != nil {
			return pl, err
		}
		if pl.Plan, err = plan.New(pod, pl.opts); err != nil {
			return pl, err
		}
	}
	j.locked(func() { j.e.Secrets.Add(pl.Plan, !j.e.Created) })
	return pl, nil
}

// awaitSubPaths makes a missing reference of a plan's refusal, if that is for nothing but a
// subPathExpr. A kubelet tries those again, since their variables can change.
func awaitSubPaths(err error) error {
	findings := retry.Details(err).Findings
	final := func(f podbridge.Finding) bool {
		expands := strings.HasSuffix(f.Field, ".subPathExpr") && !f.Code.Waivable()
		return f.Refuses() && !expands && f.Code != podbridge.CodeMissingReference
	}
	if podbridge.KindOf(err) != podbridge.ErrRefused || slices.ContainsFunc(findings, final) {
		return err
	}
	return &podbridge.Error{Kind: podbridge.ErrMissingReference, Findings: findings}
}

// relaxOthers leaves out what the containers but the named one may be waiting for. It is for a
// pod that has its sandbox, and for a plan from which none of them starts.
func relaxOthers(spec *v1.PodSpec, but string) {
	optionalEnv(spec, but)
	for _, c := range podspec.Containers(spec) {
		for i := range c.VolumeMounts {
			if c.Name != but {
				c.VolumeMounts[i].SubPathExpr = ""
			}
		}
	}
}

// optionalEnv makes the env references of all containers optional, but for the named one's. On
// a runtime a missing object holds up only the container that needs it.
func optionalEnv(spec *v1.PodSpec, but string) {
	for _, c := range podspec.Containers(spec) {
		if c.Name == but {
			continue
		}
		for _, from := range c.EnvFrom {
			if from.ConfigMapRef != nil {
				from.ConfigMapRef.Optional = ptr.To(true)
			}
			if from.SecretRef != nil {
				from.SecretRef.Optional = ptr.To(true)
			}
		}
		for _, entry := range c.Env {
			if from := entry.ValueFrom; from != nil && from.ConfigMapKeyRef != nil {
				from.ConfigMapKeyRef.Optional = ptr.To(true)
			} else if from != nil && from.SecretKeyRef != nil {
				from.SecretKeyRef.Optional = ptr.To(true)
			}
		}
	}
}

// optionalFiles makes the sources of all volumes optional. A volume that has been filled keeps
// its files when its source goes, and holds up no container.
func optionalFiles(spec *v1.PodSpec) {
	for _, v := range spec.Volumes {
		if v.ConfigMap != nil {
			v.ConfigMap.Optional = ptr.To(true)
		}
		if v.Secret != nil {
			v.Secret.Optional = ptr.To(true)
		}
		for _, source := range ptr.Deref(v.Projected, v1.ProjectedVolumeSource{}).Sources {
			if source.ConfigMap != nil {
				source.ConfigMap.Optional = ptr.To(true)
			}
			if source.Secret != nil {
				source.Secret.Optional = ptr.To(true)
			}
		}
	}
}

// fetchSecrets learns an adopted pod's secrets by planning it again, unless that has been tried.
func (j *job) fetchSecrets(ctx context.Context) error {
	var pod *v1.Pod
	j.locked(func() {
		if j.e.Secrets.Wanted() {
			pod = j.e.Object
		}
	})
	if pod == nil {
		return nil
	}
	var pl planned
	var err error
	// A placeholder has no images, and does not say which Secrets there were.
	whole := len(pod.Spec.Containers) > 0 && pod.Spec.Containers[0].Image != ""
	if whole && (len(plan.Needs(pod).Secrets) > 0 || j.cfg.EnvResolved || podspec.EnvResolved(pod)) {
		pl, err = j.planWithoutTokens(ctx, pod, j.options())
	}
	j.record(ctx, func() {
		if pl.Plan != nil {
			j.e.Secrets.Add(pl.Plan, true)
		}
		j.e.Secrets.NoteFetch(whole && err == nil)
	})
	return nil
}

// scrub returns text that came from the pod or the back end, fit for a status or an event.
func (j *job) scrub(ctx context.Context, text string) string {
	if text != "" {
		_ = j.fetchSecrets(ctx)
		j.locked(func() { text = j.e.Secrets.Clean(text) })
	}
	return text
}
