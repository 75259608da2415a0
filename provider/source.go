package provider

import (
	"context"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/plan"
)

// Source fetches what pods refer to. An object that does not exist gives the API
// server's NotFound error, or podbridge.ErrNotFound. Any other error keeps the pod
// waiting, even for an optional object. The provider changes nothing that it gets, so
// a lister's objects need no copying.
type Source interface {
	ConfigMap(ctx context.Context, namespace, name string) (*v1.ConfigMap, error)
	Secret(ctx context.Context, namespace, name string) (*v1.Secret, error)
	// Services returns all Services of a namespace.
	Services(ctx context.Context, namespace string) ([]*v1.Service, error)
	Claim(ctx context.Context, namespace, name string) (*v1.PersistentVolumeClaim, error)
	Volume(ctx context.Context, name string) (*v1.PersistentVolume, error)
	// Token returns a token of the pod's service account, bound to the pod.
	Token(ctx context.Context, pod *v1.Pod, token plan.Token) (string, error)
}

func isNotFound(err error) bool {
	return apierrors.IsNotFound(err) || podbridge.KindOf(err) == podbridge.ErrNotFound
}

const (
	// sourceLimit bounds the fetching of one pod's objects, and that of its tokens.
	sourceLimit = 25 * time.Second
	// sourcePoll is how often objects are read if they can't be watched. A kubelet's is the same.
	sourcePoll = time.Minute
)

// SourceWatcher is a [Source] that tells of changes, so that files follow them at once and an
// idle pod costs nothing. The objects of any other Source are read again every minute.
type SourceWatcher interface {
	// Watch has changed called after each time that an object is added, updated or deleted,
	// once the Source returns the new state. The kind is "ConfigMap" or "Secret", or else
	// "Service" with an empty name, for all Services of the namespace. Watch must not block, and
	// changed does not. The provider calls stop when the pod has ended.
	Watch(kind, namespace, name string, changed func()) (stop func())
}

// watch has the job woken when one of the named objects changes, or else after sourcePoll.
func (j *job) watch(kind string, names ...string) {
	watcher, ok := j.cfg.Source.(SourceWatcher)
	for _, name := range names {
		if key := kind + "/" + name; !ok {
			j.pause = min(j.pause, sourcePoll)
		} else if !slices.Contains(j.watched, key) {
			j.watched = append(j.watched, key)
			j.unlocked(func() { j.unwatch = append(j.unwatch, watcher.Watch(kind, j.e.name.Namespace, name, j.wake)) })
		}
	}
}

// A fetcher gets objects of one namespace, and keeps the first error.
type fetcher struct {
	ctx       context.Context
	namespace string
	err       error
}

// fetch returns those of the named objects that exist. It gets none after an error.
func fetch[T any](f *fetcher, kind string, names []string, get func(ctx context.Context, namespace, name string) (T, error)) (found []T) {
	for _, name := range names {
		if f.err != nil {
			break
		}
		if object, err := get(f.ctx, f.namespace, name); err == nil {
			found = append(found, object)
		} else if !isNotFound(err) {
			f.err = podbridge.Errorf(podbridge.ErrTransient, "reading %s %q: %w", kind, name, err)
		}
	}
	return found
}

// fetchObjects returns those of a pod's objects that exist, and a dummy for each token. Package
// plan decides whether the pod can do without the others.
func fetchObjects(ctx context.Context, src Source, pod *v1.Pod) (plan.Sources, error) {
	ctx, cancel := context.WithTimeout(ctx, sourceLimit)
	defer cancel()
	f, needs := &fetcher{ctx: ctx, namespace: pod.Namespace}, plan.Needs(pod)
	found := plan.Sources{
		ConfigMaps:   fetch(f, "ConfigMap", needs.ConfigMaps, src.ConfigMap),
		Secrets:      fetch(f, "Secret", needs.Secrets, src.Secret),
		Claims:       fetch(f, "PersistentVolumeClaim", needs.Claims, src.Claim),
		IssuedTokens: map[plan.Token]string{},
	}
	var bound []string
	for _, claim := range found.Claims {
		if claim != nil && claim.Spec.VolumeName != "" {
			bound = append(bound, claim.Spec.VolumeName)
		}
	}
	found.Volumes = fetch(f, "PersistentVolume", bound, func(ctx context.Context, _, name string) (*v1.PersistentVolume, error) {
		return src.Volume(ctx, name)
	})
	// Every pod gets the variables of the API server's Service, which is in "default".
	namespaces := []string{v1.NamespaceDefault}
	if needs.ServiceLinks && pod.Namespace != v1.NamespaceDefault {
		namespaces = append(namespaces, pod.Namespace)
	}
	found.Services = slices.Concat(fetch(f, "the Services of", namespaces, func(ctx context.Context, _, namespace string) ([]*v1.Service, error) {
		return src.Services(ctx, namespace)
	})...)
	for _, token := range needs.Tokens {
		found.IssuedTokens[token] = "not yet requested"
	}
	return found, f.err
}

func fetchTokens(ctx context.Context, src Source, pod *v1.Pod) (map[plan.Token]string, error) {
	ctx, cancel := context.WithTimeout(ctx, sourceLimit)
	defer cancel()
	tokens := map[plan.Token]string{}
	for _, need := range plan.Needs(pod).Tokens {
		if token, err := src.Token(ctx, pod.DeepCopy(), need); err == nil {
			tokens[need] = token
		} else if !isNotFound(err) {
			return nil, podbridge.Errorf(podbridge.ErrTransient, "reading a token for the audience %q: %w", need.Audience, err)
		}
	}
	return tokens, nil
}

// StaticSource returns a Source of fixed objects, for tests and for hosts without an
// API server. An object with no namespace is found in all of them. Every pod gets the
// same tokens.
func StaticSource(objects plan.Sources) Source {
	return &staticSource{func() plan.Sources { return objects }}
}

// The objects are behind a function, which fmt can't look into.
type staticSource struct{ objects func() plan.Sources }

func (s *staticSource) ConfigMap(_ context.Context, namespace, name string) (*v1.ConfigMap, error) {
	return named(s.objects().ConfigMaps, namespace, name)
}

func (s *staticSource) Secret(_ context.Context, namespace, name string) (*v1.Secret, error) {
	return named(s.objects().Secrets, namespace, name)
}

func (s *staticSource) Services(_ context.Context, namespace string) ([]*v1.Service, error) {
	return slices.DeleteFunc(slices.Clone(s.objects().Services), func(service *v1.Service) bool {
		return !within(service, namespace)
	}), nil
}

func (s *staticSource) Claim(_ context.Context, namespace, name string) (*v1.PersistentVolumeClaim, error) {
	return named(s.objects().Claims, namespace, name)
}

func (s *staticSource) Volume(_ context.Context, name string) (*v1.PersistentVolume, error) {
	return named(s.objects().Volumes, "", name)
}

func (s *staticSource) Token(_ context.Context, _ *v1.Pod, token plan.Token) (string, error) {
	if value, ok := s.objects().Token(token); ok {
		return value, nil
	}
	return "", podbridge.Errorf(podbridge.ErrNotFound, "there is no token for the audience %q", token.Audience)
}

func named[T metav1.Object](objects []T, namespace, name string) (none T, err error) {
	for _, object := range objects {
		if object.GetName() == name && within(object, namespace) {
			return object, nil
		}
	}
	return none, podbridge.Errorf(podbridge.ErrNotFound, "there is no %q", name)
}

func within(object metav1.Object, namespace string) bool {
	return object.GetNamespace() == "" || object.GetNamespace() == namespace
}
