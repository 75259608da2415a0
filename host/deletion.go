package host

import (
	"context"
	"slices"
	"time"

	"github.com/virtual-kubelet/virtual-kubelet/errdefs"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/status"
)

// stop has a terminating pod deleted, and fails until the provider confirms that nothing of it
// runs. Neither the end of the grace period nor a final phase, which others may write, shows that.
func (c *podController) stop(ctx context.Context, pod, given *v1.Pod) error {
	name := cache.MetaObjectToName(pod)
	if given == nil || !sameWish(given, pod) {
		if err := c.deletePod(ctx, pod); err != nil {
			return err
		}
		c.setGiven(pod)
	}
	held, err := c.provider.GetPod(ctx, pod.Namespace, pod.Name)
	switch {
	case err != nil && !isNotFound(err):
		return err
	case held == nil || held.UID != "" && held.UID != pod.UID:
		if c.remote {
			c.reportForgotten(pod)
		}
	case c.remote && allTerminated(held):
		// virtual-kubelet's contract lets a provider keep a pod that it has stopped.
		c.setStatus(pod, held.Status)
	default:
		return errStillRunning
	}
	c.update(name, func(s *podState) { s.stopped = pod.UID })
	c.toCluster.Add(name)
	return nil
}

func (c *podController) deletePod(ctx context.Context, pod *v1.Pod) error {
	err := c.provider.DeletePod(ctx, pod.DeepCopy())
	if isNotFound(err) {
		return nil
	}
	if err != nil && ctx.Err() == nil {
		c.warn(pod, "ProviderDeleteFailed", err.Error())
	}
	return err
}

// reportForgotten gives a last status to a pod that its broker no longer has. If the pod
// stopped while this process was away, nothing else would.
func (c *podController) reportForgotten(pod *v1.Pod) {
	last := *pod
	if r := c.state(cache.MetaObjectToName(pod)).reported; r != nil && r.uid == pod.UID {
		last.Status = r.status
	}
	if !finished(&last) {
		c.setStatus(pod, status.Compute(&last, status.Observation{Outcome: status.Deleted}, time.Now()))
	}
}

func allTerminated(pod *v1.Pod) bool {
	running := func(c v1.ContainerStatus) bool { return c.State.Running != nil }
	s := &pod.Status
	return finished(pod) && !slices.ContainsFunc(slices.Concat(s.InitContainerStatuses, s.ContainerStatuses, s.EphemeralContainerStatuses), running)
}

// remove ends the deletion of a pod that has stopped. It waits for the pod's last status,
// since a Job counts its pods by their final phase.
func (c *podController) remove(ctx context.Context, pod *v1.Pod) error {
	if !finished(pod) || ptr.Deref(pod.DeletionGracePeriodSeconds, 0) == 0 {
		return nil // Without a grace period, only a finalizer keeps the object.
	}
	err := c.caches.client.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, metav1.DeleteOptions{
		GracePeriodSeconds: ptr.To[int64](0),
		Preconditions:      metav1.NewUIDPreconditions(string(pod.UID)),
	})
	if err != nil && !apierrors.IsNotFound(err) && !apierrors.IsConflict(err) {
		return err
	}
	c.update(cache.MetaObjectToName(pod), func(s *podState) { s.removed = pod.UID })
	return nil
}

func isNotFound(err error) bool {
	return podbridge.KindOf(err) == podbridge.ErrNotFound || errdefs.IsNotFound(err) || apierrors.IsNotFound(err)
}
