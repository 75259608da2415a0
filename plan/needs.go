package plan

import (
	"cmp"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge/internal/podspec"
)

// References names what a pod refers to, in its own namespace. Each list is sorted, and
// has each entry once. A host puts those that exist in [Sources], and leaves it to [New]
// to tell which may be absent.
type References struct {
	ConfigMaps, Secrets []string
	// Claims need the volumes that they are bound to as well.
	Claims []string
	// ServiceLinks asks for all Services of the pod's namespace. The Service
	// default/kubernetes is always wanted.
	ServiceLinks bool
	// Tokens are to be requested for the pod's service account, bound to the pod, and put in
	// [Sources.IssuedTokens]. As on a kubelet, only projections that ask for the same share one.
	Tokens []Token
}

// Token is a service-account token that a pod asks for.
type Token struct {
	// Audience is empty for the API server.
	Audience string
	// ExpirationSeconds is the lifetime that the pod asks for.
	// Where podbridge.DutyFiles is not done, the token is never renewed.
	ExpirationSeconds int64
}

func tokenFor(projection *v1.ServiceAccountTokenProjection) Token {
	return Token{projection.Audience, ptr.Deref(projection.ExpirationSeconds, podspec.TokenSeconds)}
}

// Needs returns what a host has to fetch for a pod's [Sources]. Which facts about images
// it has to fetch depends on the back end: see [MissingImages].
func Needs(pod *v1.Pod) References {
	spec := &pod.Spec
	r := References{ServiceLinks: ptr.Deref(spec.EnableServiceLinks, v1.DefaultEnableServiceLinks)}
	for _, secret := range spec.ImagePullSecrets {
		r.Secrets = append(r.Secrets, secret.Name)
	}
	for _, c := range podspec.Containers(spec) {
		r.addEnv(c)
	}
	used := usedVolumes(spec)
	for i := range spec.Volumes {
		if _, ok := used[spec.Volumes[i].Name]; ok {
			r.addVolume(pod.Name, &spec.Volumes[i])
		}
	}
	for _, names := range []*[]string{&r.ConfigMaps, &r.Secrets, &r.Claims} {
		slices.Sort(*names)
		*names = slices.DeleteFunc(slices.Compact(*names), func(name string) bool { return name == "" })
	}
	slices.SortFunc(r.Tokens, func(a, b Token) int {
		return cmp.Or(cmp.Compare(a.Audience, b.Audience), cmp.Compare(a.ExpirationSeconds, b.ExpirationSeconds))
	})
	r.Tokens = slices.Compact(r.Tokens)
	return r
}

func (r *References) addEnv(c *v1.Container) {
	for _, from := range c.EnvFrom {
		if from.ConfigMapRef != nil {
			r.ConfigMaps = append(r.ConfigMaps, from.ConfigMapRef.Name)
		}
		if from.SecretRef != nil {
			r.Secrets = append(r.Secrets, from.SecretRef.Name)
		}
	}
	for _, entry := range c.Env {
		switch from := entry.ValueFrom; {
		case from == nil:
		case from.ConfigMapKeyRef != nil:
			r.ConfigMaps = append(r.ConfigMaps, from.ConfigMapKeyRef.Name)
		case from.SecretKeyRef != nil:
			r.Secrets = append(r.Secrets, from.SecretKeyRef.Name)
		}
	}
}

func (r *References) addVolume(pod string, v *v1.Volume) {
	switch {
	case v.ConfigMap != nil:
		r.ConfigMaps = append(r.ConfigMaps, v.ConfigMap.Name)
	case v.Secret != nil:
		r.Secrets = append(r.Secrets, v.Secret.SecretName)
	case v.PersistentVolumeClaim != nil:
		r.Claims = append(r.Claims, v.PersistentVolumeClaim.ClaimName)
	case v.Ephemeral != nil:
		r.Claims = append(r.Claims, ephemeralClaimName(pod, v.Name))
	case v.Projected != nil:
		for _, s := range v.Projected.Sources {
			switch token := s.ServiceAccountToken; {
			case s.ConfigMap != nil:
				r.ConfigMaps = append(r.ConfigMaps, s.ConfigMap.Name)
			case s.Secret != nil:
				r.Secrets = append(r.Secrets, s.Secret.Name)
			case token != nil:
				r.Tokens = append(r.Tokens, tokenFor(token))
			}
		}
	}
}

// usedVolumes has an entry for each volume that is mounted or attached. It is true if every
// use looks like the API server's mount of the token volume.
func usedVolumes(spec *v1.PodSpec) map[string]bool {
	used := map[string]bool{}
	for _, c := range podspec.Containers(spec) {
		for i := range c.VolumeMounts {
			m := &c.VolumeMounts[i]
			if asToken, seen := used[m.Name]; asToken || !seen {
				used[m.Name] = isTokenMount(m)
			}
		}
		for _, device := range c.VolumeDevices {
			used[device.Name] = false
		}
	}
	return used
}
