package host

import (
	"cmp"
	"context"
	"time"

	authv1 "k8s.io/api/authentication/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/kubernetes"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/imagefacts"
	"github.com/podbridge/podbridge/plan"
	"github.com/podbridge/podbridge/provider"
)

// Source is a provider.Source that reads a cluster and its pods' registries. As a kubelet
// does, it watches the node's pods, the Services, and only those ConfigMaps and Secrets
// that the node's unfinished pods name.
type Source struct {
	client        kubernetes.Interface
	caches        *caches
	objects       *objectWatches
	images        *imagefacts.Client
	tokenLifetime time.Duration
}

var (
	_ provider.ImageSource   = (*Source)(nil)
	_ provider.SourceWatcher = (*Source)(nil)
)

// NewSource returns the source for a node. Call [Source.Start] before the provider runs.
func NewSource(client kubernetes.Interface, node string, cfg SourceConfig) (*Source, error) {
	cfg.setDefaults()
	return newSource(newCaches(client, node), cfg)
}

func newSource(c *caches, cfg SourceConfig) (*Source, error) {
	if cfg.TokenLifetime != 0 && cfg.TokenLifetime < 10*time.Minute {
		return nil, podbridge.Errorf(podbridge.ErrInvalid, "host: SourceConfig.TokenLifetime must be at least 10m, the API server's minimum")
	}
	images, err := imagefacts.New(imagefacts.Options{Mirrors: cfg.RegistryMirrors, Architecture: cfg.Architecture})
	if err != nil {
		return nil, err
	}
	s := &Source{client: c.client, caches: c, objects: newObjectWatches(c.client), images: images, tokenLifetime: cfg.TokenLifetime}
	if _, err := s.caches.pods.Informer().AddEventHandler(s.objects.podHandler()); err != nil {
		return nil, err
	}
	if _, err := s.caches.services().Informer().AddEventHandler(namespaceEvents(s.objects.servicesChanged)); err != nil {
		return nil, err
	}
	return s, nil
}

// Start returns once the caches are full. The source then follows the cluster until ctx
// ends. It starts only once.
func (s *Source) Start(ctx context.Context) error {
	context.AfterFunc(ctx, s.objects.stop)
	if err := s.caches.checkAccess(ctx); err != nil {
		return err
	}
	return s.caches.start(ctx)
}

// Pod returns a pod of the node from the cache. It is for provider.Config.Pods.
func (s *Source) Pod(namespace, name string) (*v1.Pod, error) {
	return s.caches.podLister.Pods(namespace).Get(name)
}

// ConfigMap returns a ConfigMap from its watch, or else from the API server.
func (s *Source) ConfigMap(ctx context.Context, namespace, name string) (*v1.ConfigMap, error) {
	return watchedOr(ctx, s.objects, objectKey{kindConfigMap, namespace, name}, s.client.CoreV1().ConfigMaps(namespace).Get)
}

// Secret returns a Secret from its watch, or else from the API server.
func (s *Source) Secret(ctx context.Context, namespace, name string) (*v1.Secret, error) {
	return watchedOr(ctx, s.objects, objectKey{kindSecret, namespace, name}, s.client.CoreV1().Secrets(namespace).Get)
}

// Watch calls changed whenever a "ConfigMap" or "Secret" may have appeared, changed or
// gone, until stop is called. With "Service" and no name it does so for every Service of the
// namespace. It makes the source a provider.SourceWatcher.
func (s *Source) Watch(kind, namespace, name string, changed func()) (stop func()) {
	return s.objects.hold(objectKey{kind, namespace, name}, changed)
}

// Services returns a namespace's Services from the cache.
func (s *Source) Services(_ context.Context, namespace string) ([]*v1.Service, error) {
	return s.caches.services().Lister().Services(namespace).List(labels.Everything())
}

// Claim asks the API server for a claim.
func (s *Source) Claim(ctx context.Context, namespace, name string) (*v1.PersistentVolumeClaim, error) {
	return s.client.CoreV1().PersistentVolumeClaims(namespace).Get(ctx, name, metav1.GetOptions{})
}

// Volume asks the API server for a volume.
func (s *Source) Volume(ctx context.Context, name string) (*v1.PersistentVolume, error) {
	return s.client.CoreV1().PersistentVolumes().Get(ctx, name, metav1.GetOptions{})
}

// Token returns a new service-account token that ends with the pod, if not sooner.
func (s *Source) Token(ctx context.Context, pod *v1.Pod, want plan.Token) (string, error) {
	request := &authv1.TokenRequest{Spec: authv1.TokenRequestSpec{
		ExpirationSeconds: ptr.To(s.lifetime(want)),
		BoundObjectRef:    &authv1.BoundObjectReference{APIVersion: "v1", Kind: "Pod", Name: pod.Name, UID: pod.UID},
	}}
	if want.Audience != "" {
		request.Spec.Audiences = []string{want.Audience}
	}
	account := cmp.Or(pod.Spec.ServiceAccountName, "default")
	answer, err := s.client.CoreV1().ServiceAccounts(pod.Namespace).CreateToken(ctx, account, request, metav1.CreateOptions{})
	if err != nil {
		return "", err
	}
	return answer.Status.Token, nil
}

// lifetime returns how many seconds a token is to last.
func (s *Source) lifetime(want plan.Token) int64 {
	// The API server's admission asks for this odd lifetime, and knows its own volume by it.
	const ofDefaultVolume = 3607
	if s.tokenLifetime != 0 && want.Audience == "" && want.ExpirationSeconds == ofDefaultVolume {
		return int64(s.tokenLifetime.Seconds())
	}
	return cmp.Or(want.ExpirationSeconds, int64(time.Hour.Seconds()))
}

// Image asks a container's registry, or its mirrors, for the facts about its image. It makes
// the source a provider.ImageSource.
func (s *Source) Image(ctx context.Context, container *plan.Container) (plan.ImageFacts, error) {
	return s.images.LookUp(ctx, container)
}
