package host

import (
	"context"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge/internal/podspec"
)

// removeIfStopped ends a deletion as soon as the pod has stopped, as a kubelet does.
// virtual-kubelet waits out the whole grace period, which remains the fallback.
func (p *Provider) removeIfStopped(ctx context.Context, pod *v1.Pod) {
	grace := pod.DeletionGracePeriodSeconds
	if !podspec.Terminal(pod.Status.Phase) || grace == nil || *grace == 0 {
		return
	}
	err := p.client.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, metav1.DeleteOptions{
		GracePeriodSeconds: ptr.To(int64(0)),
		Preconditions:      &metav1.Preconditions{UID: &pod.UID},
	})
	if err != nil && !apierrors.IsNotFound(err) && !apierrors.IsConflict(err) {
		p.cfg.Logger.Warn("removing a stopped pod failed", "pod", pod.Namespace+"/"+pod.Name, "error", err)
	}
}

// stopIfForced tells the provider that a deletion has no grace period. The object goes right
// after that update, so virtual-kubelet may miss it, and the pod would get its spec's.
// A broker is not told: one that goes by names could take a late call for a namesake's.
func (p *Provider) stopIfForced(ctx context.Context, before, pod *v1.Pod) {
	if p.local == nil || !forced(before, pod, time.Now()) {
		return
	}
	if err := p.local.DeletePod(ctx, pod); err != nil {
		p.cfg.Logger.Warn("stopping a force-deleted pod failed", "pod", pod.Namespace+"/"+pod.Name, "error", err)
	}
}

// forced reports whether an update takes the grace period from a pod that has not ended.
// It does not count virtual-kubelet's own removal of a terminating pod, which comes at the
// deadline, or as soon as no app container runs, even if an init container does.
func forced(before, pod *v1.Pod, now time.Time) bool {
	if grace := pod.DeletionGracePeriodSeconds; grace == nil || *grace > 0 || podspec.Terminal(pod.Status.Phase) {
		return false
	}
	if before.DeletionTimestamp == nil {
		return true
	}
	return now.Before(before.DeletionTimestamp.Time) &&
		slices.ContainsFunc(pod.Status.ContainerStatuses, func(c v1.ContainerStatus) bool { return c.State.Running != nil })
}
