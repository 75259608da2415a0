package provider

import (
	"cmp"
	"context"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/internal/podspec"
	"github.com/podbridge/podbridge/internal/retry"
	"github.com/podbridge/podbridge/internal/scrub"
	"github.com/podbridge/podbridge/plan"
)

// planned is a plan, with what it was made from.
type planned struct {
	*plan.Plan
	pod  *v1.Pod
	opts plan.Options
}

// options returns those for planning the job's pod.
func (j *job) options() plan.Options {
	opts := j.node.Options
	opts.Node.ClusterUID = j.e.ID.ClusterUID
	return opts
}

// waiveAllBut returns the options for a pod that has a workload. Refusals apply only when that is
// created, so that no upgrade and no new setting ends a pod that runs. The operator's policy
// still holds for the field that is new, if there is one, and for the user of a new image.
func (j *job) waiveAllBut(field string) plan.Options {
	opts, decide := j.options(), j.cfg.Policy.Decide
	opts.Policy.Decide = func(f podbridge.Finding) podbridge.Decision {
		switch {
		case !strings.HasSuffix(f.Field, "runAsNonRoot") && (field == "" || !strings.HasPrefix(f.Field, field)):
			return podbridge.Allow
		case decide != nil:
			return decide(f)
		}
		return podbridge.Abstain
	}
	return opts
}

// draft fetches the objects that the pod refers to, and plans it without real tokens. Those come
// from the API server and not from a cache, so they are requested only for a plan that will be
// sent. The error is transient if a fetch failed.
func (p *Provider) draft(ctx context.Context, pod *v1.Pod, opts plan.Options) (pl planned, err error) {
	pl = planned{pod: pod, opts: opts}
	p.unlocked(func() {
		if pl.opts.Sources, err = fetchObjects(ctx, p.cfg.Source, pod); err == nil {
			pl.Plan, err = plan.New(pod, pl.opts)
		}
	})
	return pl, err
}

// complete gives a draft its tokens, and remembers its secrets.
func (j *job) complete(ctx context.Context, pl *planned) (err error) {
	if sources := &pl.opts.Sources; len(sources.IssuedTokens) > 0 {
		j.unlocked(func() {
			if sources.IssuedTokens, err = fetchTokens(ctx, j.cfg.Source, pl.pod); err == nil {
				pl.Plan, err = plan.New(pl.pod, pl.opts)
			}
		})
	}
	if err == nil {
		j.e.Secrets.Add(pl.Plan, !j.e.Created)
	}
	return err
}

// planAndSend plans the pod and passes the plan to send. If objects are missing and relax is set,
// it plans a copy of the pod that relax has changed. If the back end asks for facts about
// images, it looks those up and sends a second plan.
func (j *job) planAndSend(ctx context.Context, pod *v1.Pod, opts plan.Options, relax func(*v1.PodSpec), send func(*plan.Plan) error) error {
	pl, err := j.draft(ctx, pod, opts)
	if err = awaitSubPaths(err); podbridge.KindOf(err) == podbridge.ErrMissingReference && relax != nil {
		pod = pod.DeepCopy()
		relax(&pod.Spec)
		// If the relaxed pod is refused, the missing variable may be why, so the first error stands.
		if relaxed, failure := j.draft(ctx, pod, opts); podbridge.KindOf(failure) != podbridge.ErrRefused {
			pl, err = relaxed, failure
		}
	}
	if err == nil {
		err = j.complete(ctx, &pl)
	}
	if err != nil {
		return err
	}
	refusal := scrub.Error(send(pl.Plan), pl.Scrub)
	src, ok := j.cfg.Source.(ImageSource)
	if !ok || podbridge.KindOf(refusal) != podbridge.ErrMissingReference {
		return refusal
	}
	if j.unlocked(func() { pl.opts.Sources.Images, err = lookUpImages(ctx, src, pl.Plan, refusal) }); len(pl.opts.Sources.Images) == 0 {
		return cmp.Or(err, refusal)
	}
	if j.unlocked(func() { pl.Plan, err = plan.New(pl.pod, pl.opts) }); err != nil {
		return err
	}
	return scrub.Error(send(pl.Plan), pl.Scrub)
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

// relaxAllBut leaves out all that a runtime's pod may lack, apart from the named container's env.
func relaxAllBut(container string) func(*v1.PodSpec) {
	return func(spec *v1.PodSpec) {
		relaxOthers(spec, container)
		optionalFiles(spec)
	}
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
	pod, secrets := j.e.Object, &j.e.Secrets
	if pod == nil || !secrets.Wanted() {
		return nil
	}
	// A placeholder has no images, and does not say which Secrets there were.
	known := len(pod.Spec.Containers) > 0 && pod.Spec.Containers[0].Image != ""
	if known && (len(plan.Needs(pod).Secrets) > 0 || j.cfg.EnvResolved || podspec.EnvResolved(pod)) {
		pl, err := j.draft(ctx, pod, j.options())
		if known = err == nil; known {
			secrets.Add(pl.Plan, true)
		}
	}
	if !interrupted(ctx) {
		secrets.NoteFetch(known)
	}
	return nil
}

// scrub returns text that came from the pod or the back end, fit for a status or an event.
func (j *job) scrub(ctx context.Context, text string) string {
	if text != "" {
		_ = j.fetchSecrets(ctx)
	}
	return j.e.Secrets.Clean(text)
}
