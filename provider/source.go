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

// sourceLimit bounds the fetching of one pod's objects, and that of its tokens.
const sourceLimit = 25 * time.Second

// SourceWatcher is a [Source] that tells of changes, so that files follow them at once and an
// idle pod costs nothing. The objects of any other Source are read again every minute.
type SourceWatcher interface {
	// Watch has changed called after each time that an object is added, updated or deleted,
	// once the Source returns the new state. The kind is "ConfigMap" or "Secret", or else
	// "Service" with an empty name, for all Services of the namespace. Watch must not block, and
	// changed does not. The provider calls stop when the pod has ended.
	Watch(kind, namespace, name string, changed func()) (stop func())
}

// A fetcher gathers one pod's objects. It fetches no more after the first error.
type fetcher struct {
	plan.Sources
	err error
}

// got reports whether a fetch succeeded, and keeps any error but not-found.
func (f *fetcher) got(kind, name string, err error) bool {
	if err != nil && !isNotFound(err) {
		f.err = podbridge.Errorf(podbridge.ErrTransient, "reading %s %q: %w", kind, name, err)
	}
	return err == nil
}

func fetchEach[T any](f *fetcher, kind string, names []string, get func(name string) (*T, error)) []*T {
	var found []*T
	for _, name := range names {
		if f.err != nil {
			break
		}
		if object, err := get(name); f.got(kind, name, err) && object != nil {
			found = append(found, object)
		}
	}
	return found
}

// fetchData fetches the ConfigMaps and Secrets.
func (f *fetcher) fetchData(ctx context.Context, src Source, namespace string, needs plan.References) {
	f.ConfigMaps = fetchEach(f, "ConfigMap", needs.ConfigMaps, func(name string) (*v1.ConfigMap, error) {
		return src.ConfigMap(ctx, namespace, name)
	})
	f.Secrets = fetchEach(f, "Secret", needs.Secrets, func(name string) (*v1.Secret, error) {
		return src.Secret(ctx, namespace, name)
	})
}

// fetchObjects returns those of the needed objects that exist. Package plan decides
// whether the pod can do without the others.
func fetchObjects(ctx context.Context, src Source, namespace string, needs plan.References) (plan.Sources, error) {
	ctx, cancel := context.WithTimeout(ctx, sourceLimit)
	defer cancel()
	var f fetcher
	f.fetchData(ctx, src, namespace, needs)
	f.Claims = fetchEach(&f, "PersistentVolumeClaim", needs.Claims, func(name string) (*v1.PersistentVolumeClaim, error) {
		return src.Claim(ctx, namespace, name)
	})
	var bound []string
	for _, claim := range f.Claims {
		if claim.Spec.VolumeName != "" {
			bound = append(bound, claim.Spec.VolumeName)
		}
	}
	f.Volumes = fetchEach(&f, "PersistentVolume", bound, func(name string) (*v1.PersistentVolume, error) {
		return src.Volume(ctx, name)
	})
	// Every pod gets the variables of the API server's Service, which is in "default".
	namespaces := []string{v1.NamespaceDefault}
	if needs.ServiceLinks && namespace != v1.NamespaceDefault {
		namespaces = append(namespaces, namespace)
	}
	for _, ns := range namespaces {
		if f.err != nil {
			break
		}
		if services, err := src.Services(ctx, ns); f.got("the Services of", ns, err) {
			f.Services = append(f.Services, services...)
		}
	}
	return f.Sources, f.err
}

func fetchTokens(ctx context.Context, src Source, pod *v1.Pod, needs []plan.Token) (map[plan.Token]string, error) {
	ctx, cancel := context.WithTimeout(ctx, sourceLimit)
	defer cancel()
	var f fetcher
	tokens := make(map[plan.Token]string, len(needs))
	for _, need := range needs {
		if token, err := src.Token(ctx, pod.DeepCopy(), need); f.got("a token for the audience", need.Audience, err) {
			tokens[need] = token
		} else if f.err != nil {
			return nil, f.err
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
