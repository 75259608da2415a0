package main

import (
	"context"
	"log/slog"
	"time"

	vknode "github.com/virtual-kubelet/virtual-kubelet/node"
	"golang.org/x/sync/errgroup"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
)

// workers is how many pods each of virtual-kubelet's queues works on at once.
const workers = 32

// startKubelet serves logs and exec, hands the node's pods to p, and then registers the node.
func startKubelet(ctx context.Context, group *errgroup.Group, o *options, c *cluster, p podProvider) error {
	handler, err := guard(o, c.client, kubeletAPI(p))
	if err != nil {
		return err
	}
	if err := serve(ctx, group, o, handler); err != nil {
		return err
	}
	if err := startPods(ctx, group, o, c, p); err != nil {
		return err
	}
	return startNode(ctx, group, o, c, p)
}

func startPods(ctx context.Context, group *errgroup.Group, o *options, c *cluster, p podProvider) error {
	// virtual-kubelet's own limiters pass 10 pods a second. These only slow down retries.
	limiter := func() workqueue.TypedRateLimiter[any] {
		return workqueue.NewTypedItemExponentialFailureRateLimiter[any](5*time.Millisecond, time.Minute)
	}
	controller, err := vknode.NewPodController(vknode.PodControllerConfig{
		Provider: p,
		// podbridge resolves env itself, and so knows which values are secret.
		SkipDownwardAPIResolution: !o.resolveEnv,

		PodClient:         c.client.CoreV1(),
		EventRecorder:     c.recorder,
		PodInformer:       c.pods,
		ConfigMapInformer: c.objects.ConfigMaps(),
		SecretInformer:    c.objects.Secrets(),
		ServiceInformer:   c.objects.Services(),

		SyncPodsFromKubernetesRateLimiter:    limiter(),
		DeletePodsFromKubernetesRateLimiter:  limiter(),
		SyncPodStatusFromProviderRateLimiter: limiter(),
	})
	if err != nil {
		return err
	}
	if _, err := c.pods.Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{
		UpdateFunc: func(_, pod any) { c.removeIfStopped(ctx, pod.(*v1.Pod)) },
	}); err != nil {
		return err
	}
	group.Go(func() error { return controller.Run(ctx, workers) })
	return await(ctx, controller.Ready())
}

// removeIfStopped ends a deletion as soon as the pod has stopped, as a kubelet does.
// virtual-kubelet waits out the whole grace period, which remains the fallback.
func (c *cluster) removeIfStopped(ctx context.Context, pod *v1.Pod) {
	stopped := pod.Status.Phase == v1.PodSucceeded || pod.Status.Phase == v1.PodFailed
	if grace := pod.DeletionGracePeriodSeconds; !stopped || grace == nil || *grace == 0 {
		return
	}
	err := c.client.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, metav1.DeleteOptions{
		GracePeriodSeconds: new(int64(0)),
		Preconditions:      &metav1.Preconditions{UID: &pod.UID},
	})
	if err != nil && !apierrors.IsNotFound(err) && !apierrors.IsConflict(err) {
		slog.Warn("removing a stopped pod failed", "pod", pod.Namespace+"/"+pod.Name, "error", err)
	}
}

func await(ctx context.Context, ready <-chan struct{}) error {
	select {
	case <-ready:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
