package plan

import (
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"
)

// The annotations that a kubelet or its runtime acts on.
const (
	appArmorPrefix   = v1.DeprecatedAppArmorBetaContainerAnnotationKeyPrefix
	ingressBandwidth = "kubernetes.io/ingress-bandwidth"
	egressBandwidth  = "kubernetes.io/egress-bandwidth"
)

func (b *builder) annotation(key string, left *leftover) *Field {
	return b.field(nil, "metadata.annotations["+key+"]", left)
}

func (b *builder) annotations() {
	if len(b.plan.Annotations) == 0 {
		return
	}
	for key := range b.plan.Annotations {
		b.appArmorAnnotated = b.appArmorAnnotated || strings.HasPrefix(key, appArmorPrefix)
	}
	// On the node's own network there is no interface of the pod's to limit.
	if !b.spec.HostNetwork {
		b.plan.IngressBandwidth, b.plan.EgressBandwidth = b.bandwidth(ingressBandwidth), b.bandwidth(egressBandwidth)
	}
}

func (b *builder) bandwidth(key string) Part[int64] {
	const least, most = 1e3, 1e15
	text, ok := b.plan.Annotations[key]
	if !ok {
		return Part[int64]{}
	}
	rate := Part[int64]{Field: b.annotation(key, leftBandwidth)}
	// No API server has checked the text, and parsing 1e-999999999 takes minutes.
	if exponent := strings.IndexAny(text, "eE"); len(text) <= 32 && (exponent < 0 || len(text)-exponent <= len("e+15")) {
		if amount, err := resource.ParseQuantity(text); err == nil {
			rate.Value = amountOf("", amount)
		}
	}
	if rate.Value < least || rate.Value > most {
		b.invalid(rate.Field, "A bandwidth must be between 1k and 1P, in bits per second.")
	}
	return rate
}

// annotatedAppArmor returns the profile that an annotation gives a container, if any.
func (b *builder) annotatedAppArmor(container *Field, name string) (profile Part[v1.AppArmorProfile]) {
	if !b.appArmorAnnotated {
		return profile
	}
	text := b.plan.Annotations[appArmorPrefix+name]
	if text == "" {
		return profile
	}
	profile.Field = b.annotation(appArmorPrefix+name, leftProfile).inside(container)
	switch local, isLocal := strings.CutPrefix(text, v1.DeprecatedAppArmorBetaProfileNamePrefix); {
	case text == v1.DeprecatedAppArmorBetaProfileRuntimeDefault:
		profile.Value.Type = v1.AppArmorProfileTypeRuntimeDefault
	case text == v1.DeprecatedAppArmorBetaProfileNameUnconfined:
		profile.Value.Type = v1.AppArmorProfileTypeUnconfined
	case isLocal && local != "":
		profile.Value = v1.AppArmorProfile{Type: v1.AppArmorProfileTypeLocalhost, LocalhostProfile: ptr.To(local)}
	default:
		b.invalid(profile.Field, "An AppArmor profile must be runtime/default, unconfined or localhost/NAME.")
	}
	return profile
}
