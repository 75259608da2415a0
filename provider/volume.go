package provider

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"hash/maphash"
	"path"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/internal/lifecycle"
	"github.com/podbridge/podbridge/internal/podspec"
	"github.com/podbridge/podbridge/plan"
)

// maxTokenAge is when a kubelet renews a token, however long it would last.
const maxTokenAge = 24 * time.Hour

// A volume is one whose files are kept fresh.
type volume struct {
	name string
	content
	// failing is set while the volume can't be planned or written, and told once it has had an event for that.
	failing, told bool
}

// content is what a workload's volume holds. The zero value, an adopted pod's, matches nothing.
type content struct {
	// sum is the hash of all files but tokens, and tokenSum that of the tokens.
	sum, tokenSum uint64
	// renewAt is when the first token is due, or zero if there is none.
	renewAt time.Time
}

// mountedVolumes returns the volumes with files that an adopted pod's containers mount.
func mountedVolumes(pod *v1.Pod) (volumes []volume) {
	mounted := map[string]bool{}
	for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		for _, m := range c.VolumeMounts {
			mounted[m.Name] = true
		}
	}
	for _, v := range pod.Spec.Volumes {
		if mounted[v.Name] && (v.ConfigMap != nil || v.Secret != nil || v.DownwardAPI != nil || v.Projected != nil) {
			volumes = append(volumes, volume{name: v.Name})
		}
	}
	return volumes
}

// writtenVolumes returns what a new workload's volumes hold.
func writtenVolumes(pod *v1.Pod, pl *plan.Plan) []volume {
	volumes := []volume{}
	for _, v := range pl.Volumes {
		if v.Files != nil {
			volumes = append(volumes, volume{name: v.Name, content: contentOf(pod, v)})
		}
	}
	return volumes
}

var contentSeed = maphash.MakeSeed()

func contentOf(pod *v1.Pod, v *plan.Volume) content {
	lives := map[string]int64{}
	for _, spec := range pod.Spec.Volumes {
		if spec.Name != v.Name || spec.Projected == nil {
			continue
		}
		for _, source := range spec.Projected.Sources {
			if token := source.ServiceAccountToken; token != nil {
				lives[path.Clean(token.Path)] = ptr.Deref(token.ExpirationSeconds, podspec.TokenSeconds)
			}
		}
	}
	var c content
	var files, tokens maphash.Hash
	files.SetSeed(contentSeed)
	tokens.SetSeed(contentSeed)
	for _, f := range v.Files.List {
		hash := &files
		if seconds, isToken := lives[f.Path]; isToken {
			hash = &tokens
			if due := renewalTime(f.Content.Reveal(), seconds); c.renewAt.IsZero() || due.Before(c.renewAt) {
				c.renewAt = due
			}
		}
		type file struct {
			path, content string
			mode          int32
			owner         plan.Owner
		}
		maphash.WriteComparable(hash, file{f.Path, f.Content.Reveal(), f.Mode.Value, f.Owner.Value})
	}
	c.sum, c.tokenSum = files.Sum64(), tokens.Sum64()
	return c
}

// renewalTime returns when a token has lived for 80% of the seconds that were asked for,
// or of those that it was given if they are fewer.
func renewalTime(token string, seconds int64) time.Time {
	var claims struct{ Iat, Exp int64 }
	if parts := strings.Split(token, "."); len(parts) == 3 {
		// A token that is no JWT is taken to be new, and to last as long as was asked.
		payload, _ := base64.RawURLEncoding.DecodeString(parts[1])
		_ = json.Unmarshal(payload, &claims)
	}
	known := claims.Iat > 0 && claims.Exp > claims.Iat
	if known {
		seconds = min(seconds, claims.Exp-claims.Iat)
	}
	const year = 365 * 24 * 60 * 60
	age := min(time.Duration(min(max(seconds, 1), year))*time.Second*8/10, maxTokenAge)
	wait := age
	if known {
		// A slow start uses up part of a token's life. The bounds guard against a clock that is off.
		wait = min(max(time.Until(time.Unix(claims.Iat, 0).Add(age)), time.Minute), age)
	}
	return time.Now().Add(wait)
}

// volumesPod returns a pod with just the given volumes, and what their files depend on.
func volumesPod(pod *v1.Pod, volumes ...volume) *v1.Pod {
	wanted := func(name string) bool {
		return slices.ContainsFunc(volumes, func(v volume) bool { return v.name == name })
	}
	bare := lifecycle.Skeleton(pod, func(from, to *v1.Container) {
		to.Resources = from.Resources
		if sc := from.SecurityContext; sc != nil {
			to.SecurityContext = &v1.SecurityContext{RunAsUser: sc.RunAsUser}
		}
		for _, m := range from.VolumeMounts {
			if wanted(m.Name) {
				to.VolumeMounts = append(to.VolumeMounts, v1.VolumeMount{Name: m.Name, MountPath: m.MountPath})
			}
		}
	})
	bare.Spec.Resources = pod.Spec.Resources
	if sc := pod.Spec.SecurityContext; sc != nil {
		bare.Spec.SecurityContext = &v1.PodSecurityContext{RunAsUser: sc.RunAsUser, FSGroup: sc.FSGroup}
	}
	for i := range pod.Spec.Volumes {
		if wanted(pod.Spec.Volumes[i].Name) {
			bare.Spec.Volumes = append(bare.Spec.Volumes, pod.Spec.Volumes[i])
		}
	}
	return bare
}

// planVolume returns what a volume should hold, or nil if it holds that already. It asks for
// tokens only if they are due, or if the volume has to be written anyway.
func (j *job) planVolume(ctx context.Context, pod *v1.Pod, v *volume) (*plan.Volume, error) {
	bare := volumesPod(pod, *v)
	needs := plan.Needs(bare)
	var f fetcher
	if f.fetchData(ctx, j.cfg.Source, pod.Namespace, needs); f.err != nil {
		return nil, f.err
	}
	opts := plan.Options{Sources: f.Sources, Node: j.options().Node}
	opts.Sources.IssuedTokens = standInTokens(needs)
	pl, err := plan.New(bare, opts)
	if err != nil {
		return nil, err
	}
	due := !v.renewAt.IsZero() && !time.Now().Before(v.renewAt)
	if len(pl.Volumes) == 0 || !due && contentOf(pod, pl.Volumes[0]).sum == v.sum {
		return nil, nil
	}

	if len(needs.Tokens) > 0 {
		if opts.Sources.IssuedTokens, err = fetchTokens(ctx, j.cfg.Source, pod, needs.Tokens); err != nil {
			return nil, err
		}
		if pl, err = plan.New(bare, opts); err != nil {
			return nil, err
		}
	}
	// A plan leaves out the service account's volume if the host has no token for it.
	switch {
	case len(pl.Volumes) == 0 && due:
		return nil, podbridge.Errorf(podbridge.ErrNotFound, "the service account has no token")
	case len(pl.Volumes) == 0:
		return nil, nil
	}
	if fresh := contentOf(pod, pl.Volumes[0]); fresh.sum == v.sum && fresh.tokenSum == v.tokenSum {
		v.renewAt = fresh.renewAt
		return nil, nil
	}
	j.locked(func() { j.e.Secrets.Add(pl, false) })
	return pl.Volumes[0], nil
}
