package host

import (
	"context"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/tools/cache"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/provider"
)

// boundPods is the provider that a broker serves. A caller only says which pod to look at.
// What runs, and whether it stops, is the cluster's word.
type boundPods struct {
	*provider.Provider
	caches *caches
}

func (b boundPods) CreatePod(ctx context.Context, sent *v1.Pod) error {
	pod, err := b.find(ctx, sent)
	if err != nil {
		return err
	}
	if pod == nil {
		return podbridge.Errorf(podbridge.ErrRefused, "the cluster binds no pod %s with the UID %q to the node %s", cache.MetaObjectToName(sent), sent.UID, b.caches.node)
	}
	return b.Provider.CreatePod(ctx, pod)
}

// Capacity returns what is for pods, since the protocol has only one list.
func (b boundPods) Capacity(ctx context.Context) (v1.ResourceList, error) {
	_, err := b.Provider.Capacity(ctx)
	return b.Allocatable(), err
}

func (b boundPods) UpdatePod(ctx context.Context, sent *v1.Pod) error { return b.CreatePod(ctx, sent) }

func (b boundPods) DeletePod(ctx context.Context, sent *v1.Pod) error {
	pod, err := b.find(ctx, sent)
	switch {
	case err != nil:
		return err
	case pod == nil:
		return b.Provider.DeletePod(ctx, sent)
	case pod.DeletionTimestamp == nil:
		return podbridge.Errorf(podbridge.ErrRefused, "the cluster is not deleting the pod %s", cache.MetaObjectToName(pod))
	}
	return b.Provider.DeletePod(ctx, pod)
}

// find returns the cluster's copy of a pod, or nil if it binds no such pod to the node.
func (b boundPods) find(ctx context.Context, sent *v1.Pod) (*v1.Pod, error) {
	same := func(pod *v1.Pod) bool {
		return pod != nil && pod.Name == sent.Name && pod.Spec.NodeName == b.caches.node && (pod.UID == sent.UID || sent.UID == "")
	}
	if pod := b.caches.pod(cache.MetaObjectToName(sent)); same(pod) && pod.ResourceVersion == sent.ResourceVersion {
		return pod, nil
	}
	// The caller may be ahead of the cache. A get would not do: it tells a node that it is
	// forbidden to read a pod that does not exist.
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	selector := fields.Set{"spec.nodeName": b.caches.node, metav1.ObjectNameField: sent.Name}.AsSelector()
	list, err := b.caches.client.CoreV1().Pods(sent.Namespace).List(ctx, metav1.ListOptions{FieldSelector: selector.String()})
	if err != nil {
		return nil, podbridge.Errorf(podbridge.ErrTransient, "asking the cluster for the pod: %w", err)
	}
	for i := range list.Items {
		if pod := &list.Items[i]; same(pod) {
			return pod, nil
		}
	}
	return nil, nil
}
