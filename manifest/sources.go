package manifest

import (
	"cmp"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podbridge/podbridge/plan"
)

// source is an object that a pod can refer to.
type source struct {
	origin
	kind   string
	object metav1.Object
}

type key struct{ kind, namespace, name string }

// namesakes are the objects of one key. Of each place, only the last one counts.
type namesakes struct {
	last      *source
	inFile    map[*file]*source
	inDir     map[string]*source
	addressed bool    // It is in the index's list of that name.
	rival     *source // An earlier one that differs from last.
}

// index finds sources in constant time, however many share a name.
type index struct {
	byKey     map[key]*namesakes
	byName    map[key]*source // Without the namespace.
	addressed []key           // The Services that have a cluster IP in some file.
	reserved  map[key]string  // The volume whose claimRef names a claim.
}

func (x *index) add(s *source) {
	if x.byKey == nil {
		*x = index{map[key]*namesakes{}, map[key]*source{}, nil, map[key]string{}}
	}
	k := key{s.kind, s.object.GetNamespace(), s.object.GetName()}
	n := x.byKey[k]
	switch {
	case n == nil:
		n = &namesakes{inFile: map[*file]*source{}, inDir: map[string]*source{}}
		x.byKey[k] = n
	case !equality.Semantic.DeepEqual(n.last.object, s.object):
		n.rival = n.last
	}
	if service, ok := s.object.(*v1.Service); ok && hasAddress(service) && !n.addressed {
		n.addressed, x.addressed = true, append(x.addressed, k)
	}
	n.last, n.inFile[s.file], n.inDir[s.file.dir] = s, s, s
	x.byName[key{kind: k.kind, name: k.name}] = s
	if volume, ok := s.object.(*v1.PersistentVolume); ok && volume.Spec.ClaimRef != nil {
		x.reserved[key{kindClaim, volume.Spec.ClaimRef.Namespace, volume.Spec.ClaimRef.Name}] = volume.Name
	}
}

// resolver looks up what one workload refers to.
type resolver struct {
	*index
	workload
	links map[string]*links
	warn  func(Position, string, ...any)
}

func (r resolver) sources() (_ plan.Sources, namedServices []*v1.Service) {
	needs, namespace := plan.Needs(r.pod), r.pod.Namespace
	found := plan.Sources{
		ConfigMaps: findAll[*v1.ConfigMap](r, kindConfigMap, namespace, needs.ConfigMaps),
		Secrets:    findAll[*v1.Secret](r, kindSecret, namespace, needs.Secrets),
	}
	namedServices, found.Services = r.services(needs.ServiceLinks)
	for _, name := range needs.Claims {
		claim := r.claim(key{kindClaim, namespace, name})
		if claim == nil {
			continue
		}
		found.Claims = append(found.Claims, claim)
		bound := cmp.Or(claim.Spec.VolumeName, r.reserved[key{kindClaim, namespace, name}], r.reserved[key{kind: kindClaim, name: name}])
		if volume, ok := r.find(key{kind: kindVolume, name: bound}).(*v1.PersistentVolume); ok {
			found.Volumes = append(found.Volumes, volume)
		}
	}
	return found, namedServices
}

func findAll[T metav1.Object](r resolver, kind, namespace string, names []string) []T {
	var found []T
	for _, name := range names {
		if object, ok := r.find(key{kind, namespace, name}).(T); ok {
			found = append(found, object)
		}
	}
	return found
}

// find returns the nearest object with the key, or nil.
func (r resolver) find(k key) metav1.Object {
	n := r.byKey[k]
	if n == nil {
		if other := r.byName[key{kind: k.kind, name: k.name}]; other != nil {
			r.warn(r.position(), "%s %q at %s is in namespace %q, so this %s in %q can't use it",
				k.kind, k.name, other.position(), other.object.GetNamespace(), r.kind, k.namespace)
		}
		return nil
	}
	if own := n.inFile[r.file]; own != nil {
		return own.object
	}
	chosen := n.inDir[r.file.dir]
	if chosen == nil {
		chosen = n.last
	}
	if n.rival != nil && k.kind != kindService {
		r.warn(r.position(), "%s %q is given more than once, with differences; using the one at %s",
			k.kind, k.name, chosen.position())
	}
	return chosen.object
}

// claim returns a claim that was read, or else one that the controller would create.
func (r resolver) claim(k key) *v1.PersistentVolumeClaim {
	i := slices.IndexFunc(r.claims, func(c *v1.PersistentVolumeClaim) bool { return c.Name == k.name })
	if i >= 0 && r.byKey[k] == nil {
		return r.claims[i]
	}
	claim, _ := r.find(k).(*v1.PersistentVolumeClaim)
	return claim
}
