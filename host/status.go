package host

import (
	"context"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
)

// A podStatus is a status for the pod with that UID, and for no namesake.
type podStatus struct {
	uid    types.UID
	status v1.PodStatus
}

// setStatus has the status written, in place of any that still waits.
func (c *podController) setStatus(pod *v1.Pod, status v1.PodStatus) {
	name := cache.MetaObjectToName(pod)
	c.update(name, func(s *podState) { s.reported = &podStatus{pod.UID, status} })
	c.toCluster.Add(name)
}

// syncCluster writes a pod's latest status, and then removes the pod if its deletion is done.
func (c *podController) syncCluster(ctx context.Context, name cache.ObjectName) (err error) {
	s, pod := c.state(name), c.caches.pod(name)
	if pod == nil || s.reported == nil && s.stopped != pod.UID {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if r := s.reported; r != nil {
		if pod, err = c.writeStatus(ctx, pod, r); err != nil && !apierrors.IsNotFound(err) {
			return err
		}
		c.update(name, func(s *podState) {
			if s.reported == r {
				s.reported = nil
			}
		})
	}
	if err == nil && s.stopped == pod.UID && s.removed != pod.UID {
		return c.remove(ctx, pod)
	}
	return nil
}

// writeStatus returns the pod as the API server then has it. A final phase stays as it is.
func (c *podController) writeStatus(ctx context.Context, pod *v1.Pod, r *podStatus) (*v1.Pod, error) {
	pods := c.caches.client.CoreV1().Pods(pod.Namespace)
	write := func(stored *v1.Pod) (*v1.Pod, error) {
		if stored.UID != r.uid || finished(stored) {
			return stored, nil
		}
		return pods.UpdateStatus(ctx, withStatus(stored, r.status), metav1.UpdateOptions{})
	}
	written, err := write(pod)
	if !apierrors.IsConflict(err) {
		return written, err
	}
	// The cache is behind, and may stay so for as long as its watch is broken.
	if pod, err = pods.Get(ctx, pod.Name, metav1.GetOptions{}); err != nil {
		return nil, err
	}
	return write(pod)
}

// withStatus returns the stored pod with our status, and with the conditions that others write.
func withStatus(stored *v1.Pod, ours v1.PodStatus) *v1.Pod {
	pod := *stored
	pod.Status = ours
	pod.Status.Conditions = slices.Clone(ours.Conditions)
	for _, theirs := range stored.Status.Conditions {
		i := slices.IndexFunc(ours.Conditions, func(c v1.PodCondition) bool { return c.Type == theirs.Type })
		switch {
		case i < 0 && !comesAndGoes(theirs.Type):
			pod.Status.Conditions = append(pod.Status.Conditions, theirs)
		case i >= 0 && slices.Contains(stored.Spec.ReadinessGates, v1.PodReadinessGate{ConditionType: theirs.Type}):
			pod.Status.Conditions[i] = theirs
		}
	}
	return &pod
}

// comesAndGoes reports whether a provider ends such a condition by leaving it out.
func comesAndGoes(kind v1.PodConditionType) bool {
	switch kind {
	case v1.PodReady, v1.ContainersReady, v1.PodResizePending, v1.PodResizeInProgress, v1.AllContainersRestarting:
		return true
	}
	return strings.HasPrefix(string(kind), "podbridge/")
}
