package plan

import (
	"fmt"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Sources holds the objects that a pod refers to; more do no harm. An object without
// a namespace counts as one of the pod's, unless there is one that names it. Of two
// objects with the same name, the later one counts. Printed, logged or marshalled, Sources
// shows only how many objects it has.
type Sources struct {
	ConfigMaps []*v1.ConfigMap
	// Secrets may hold stringData, as manifests do.
	Secrets []*v1.Secret
	// Services are for service links: default/kubernetes and those of the pod's namespace.
	Services []*v1.Service
	Claims   []*v1.PersistentVolumeClaim
	// Volumes are those that the claims are bound to.
	Volumes []*v1.PersistentVolume
	// IssuedTokens holds a service-account token for each of [References.Tokens].
	IssuedTokens map[Token]string
	// Tokens holds tokens by audience, for a host that can't choose their lifetimes. They serve
	// where IssuedTokens has none. The empty audience is the API server's.
	Tokens map[string]string
	// Images holds facts about images, by their names as the pod writes them.
	Images map[string]ImageFacts
}

// Token returns the token for a projection, from IssuedTokens or else from Tokens.
func (s Sources) Token(asked Token) (string, bool) {
	if token, ok := s.IssuedTokens[asked]; ok {
		return token, true
	}
	token, ok := s.Tokens[asked.Audience]
	return token, ok
}

// Format prints how many objects there are, whatever the verb.
func (s Sources) Format(f fmt.State, _ rune) {
	fmt.Fprintf(f, "Sources(%d ConfigMaps, %d Secrets, %d Services, %d claims, %d volumes, %d tokens)",
		len(s.ConfigMaps), len(s.Secrets), len(s.Services), len(s.Claims), len(s.Volumes), len(s.IssuedTokens)+len(s.Tokens))
}

// MarshalText returns what Format prints. Loggers and encoders of JSON and YAML call it, also
// where Sources is part of a larger value.
func (s Sources) MarshalText() ([]byte, error) { return fmt.Append(nil, s), nil }

type object interface {
	comparable
	metav1.Object
}

// A catalog finds objects of one kind and namespace by name. It scans for the first
// few questions and then builds an index, so that both one pod among many objects and
// a pod with many references are cheap.
type catalog[T object] struct {
	objects   []T
	namespace string
	scans     int
	byName    map[string]T
}

func (c *catalog[T]) find(name string) (found T) {
	const worthAnIndex = 8
	if c.scans++; c.scans > worthAnIndex && len(c.objects) > worthAnIndex {
		return c.index()[name]
	}
	var none T
	for _, o := range c.objects {
		if o != none && o.GetName() == name && c.replaces(o, found) {
			found = o
		}
	}
	return found
}

func (c *catalog[T]) index() map[string]T {
	if c.byName == nil {
		c.byName = make(map[string]T)
		var none T
		for _, o := range c.objects {
			if o != none && c.replaces(o, c.byName[o.GetName()]) {
				c.byName[o.GetName()] = o
			}
		}
	}
	return c.byName
}

// replaces reports whether o counts, in place of an earlier namesake or of none.
func (c *catalog[T]) replaces(o, earlier T) bool {
	var none T
	return o.GetNamespace() == c.namespace || o.GetNamespace() == "" && (earlier == none || earlier.GetNamespace() == "")
}
