package provider

import (
	"encoding/base64"
	"encoding/json"
	"hash/maphash"
	"path"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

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
	// told is set while the volume fails, once it has had an event for that.
	told bool
}

// content sums up what a volume holds. The zero value, an adopted pod's, matches nothing.
type content struct {
	// sum is the hash of all files but tokens.
	sum uint64
	// renewAt is when the first token is due, or zero if there is none.
	renewAt time.Time
}

// mountedVolumes returns the volumes with files that an adopted pod's containers mount.
func mountedVolumes(pod *v1.Pod) (volumes []*volume) {
	mounted := map[string]bool{}
	for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		for _, m := range c.VolumeMounts {
			mounted[m.Name] = true
		}
	}
	for _, v := range pod.Spec.Volumes {
		if mounted[v.Name] && (v.ConfigMap != nil || v.Secret != nil || v.DownwardAPI != nil || v.Projected != nil) {
			volumes = append(volumes, &volume{name: v.Name})
		}
	}
	return volumes
}

// writtenVolumes returns what a new workload's volumes hold.
func writtenVolumes(pod *v1.Pod, pl *plan.Plan) []*volume {
	volumes := []*volume{}
	for _, v := range pl.Volumes {
		if v.Files != nil {
			volumes = append(volumes, &volume{name: v.Name, content: contentOf(pod, v)})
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
	type file struct {
		path, content string
		mode          int32
		owner         plan.Owner
	}
	var c content
	var hash maphash.Hash
	hash.SetSeed(contentSeed)
	for _, f := range v.Files.List {
		if seconds, isToken := lives[f.Path]; !isToken {
			maphash.WriteComparable(&hash, file{f.Path, f.Content.Reveal(), f.Mode.Value, f.Owner.Value})
		} else if due := renewalTime(f.Content.Reveal(), seconds); c.renewAt.IsZero() || due.Before(c.renewAt) {
			c.renewAt = due
		}
	}
	c.sum = hash.Sum64()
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
	lifeOf := func(seconds int64) time.Duration { return min(podspec.Seconds(max(seconds, 1))/10*8, maxTokenAge) }
	if claims.Iat <= 0 || claims.Exp <= claims.Iat {
		return time.Now().Add(lifeOf(seconds))
	}
	// A slow start uses up part of a token's life. The bounds guard against a clock that is off.
	life := lifeOf(min(seconds, claims.Exp-claims.Iat))
	return time.Now().Add(min(max(time.Until(time.Unix(claims.Iat, 0).Add(life)), time.Minute), life))
}

// volumePod returns a pod with just the named volume, and what its files depend on.
func volumePod(pod *v1.Pod, name string) *v1.Pod {
	bare := lifecycle.Skeleton(pod, func(from, to *v1.Container) {
		to.Resources = from.Resources
		if sc := from.SecurityContext; sc != nil {
			to.SecurityContext = &v1.SecurityContext{RunAsUser: sc.RunAsUser}
		}
		for _, m := range from.VolumeMounts {
			if m.Name == name {
				to.VolumeMounts = append(to.VolumeMounts, v1.VolumeMount{Name: m.Name, MountPath: m.MountPath})
			}
		}
	})
	bare.Spec.Resources = pod.Spec.Resources
	bare.Spec.Volumes = slices.DeleteFunc(slices.Clone(pod.Spec.Volumes), func(v v1.Volume) bool { return v.Name != name })
	if sc := pod.Spec.SecurityContext; sc != nil {
		bare.Spec.SecurityContext = &v1.PodSecurityContext{RunAsUser: sc.RunAsUser, FSGroup: sc.FSGroup}
	}
	return bare
}
