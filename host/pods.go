package host

import (
	"context"
	"slices"
	"time"

	vknode "github.com/virtual-kubelet/virtual-kubelet/node"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/util/workqueue"

	"github.com/podbridge/podbridge/internal/podspec"
)

// workers is how many pods each of virtual-kubelet's queues works on at once.
const workers = 32

// configurePods sets what virtual-kubelet's pod controller needs, apart from its provider
// and its recorder.
func (p *Provider) configurePods(c *vknode.PodControllerConfig) {
	// podbridge resolves env itself, and so knows which values are secret.
	c.SkipDownwardAPIResolution = !p.cfg.Provider.EnvResolved
	c.PodInformer = p.caches.pods
	c.ConfigMapInformer = p.caches.cluster.ConfigMaps()
	c.SecretInformer = p.caches.cluster.Secrets()
	c.ServiceInformer = p.caches.cluster.Services()

	c.PodClient = p.client.CoreV1()
	if p.local != nil {
		c.PodClient = statusClient{c.PodClient, p.caches.pods.Lister()}
	}

	// virtual-kubelet's own limiters pass 10 pods a second. These only slow down retries.
	limiter := func() workqueue.TypedRateLimiter[any] {
		return workqueue.NewTypedItemExponentialFailureRateLimiter[any](5*time.Millisecond, time.Minute)
	}
	c.SyncPodsFromKubernetesRateLimiter = limiter()
	c.DeletePodsFromKubernetesRateLimiter = limiter()
	c.SyncPodStatusFromProviderRateLimiter = limiter()
}

// statusClient keeps a status update from undoing what others have written. After a
// conflict virtual-kubelet sends the same pod again under the newest resourceVersion, with
// the labels, annotations, finalizers and readiness gates of before.
type statusClient struct {
	corev1.PodsGetter
	cached corelisters.PodLister
}

func (c statusClient) Pods(namespace string) corev1.PodInterface {
	return statusWriter{c.PodsGetter.Pods(namespace), c.cached.Pods(namespace)}
}

type statusWriter struct {
	corev1.PodInterface
	cached corelisters.PodNamespaceLister
}

func (w statusWriter) UpdateStatus(ctx context.Context, pod *v1.Pod, opts metav1.UpdateOptions) (*v1.Pod, error) {
	latest, err := w.cached.Get(pod.Name)
	if err != nil || latest.UID != pod.UID {
		return w.PodInterface.UpdateStatus(ctx, pod, opts)
	}
	merged := *pod
	merged.ObjectMeta = latest.ObjectMeta
	merged.Status.Conditions = slices.Clone(pod.Status.Conditions)
	for _, gate := range latest.Spec.ReadinessGates {
		theirs, ours := podspec.Condition(&latest.Status, gate.ConditionType), podspec.Condition(&merged.Status, gate.ConditionType)
		switch {
		case theirs != nil && ours != nil:
			*ours = *theirs
		case theirs != nil:
			merged.Status.Conditions = append(merged.Status.Conditions, *theirs)
		}
	}
	return w.PodInterface.UpdateStatus(ctx, &merged, opts)
}
