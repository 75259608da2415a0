package host

import (
	"context"
	"fmt"

	"github.com/virtual-kubelet/virtual-kubelet/node/nodeutil"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/informers"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
)

// caches holds the node's pods and the cluster's Services.
type caches struct {
	client kubernetes.Interface
	node   string
	pods   coreinformers.PodInformer
	// podLister is kept, since the informer allocates a whole pod each time that it is asked for one.
	podLister corelisters.PodLister
	// cluster has informers of all namespaces. Only those that start names ever run.
	cluster informers.SharedInformerFactory
}

func newCaches(client kubernetes.Interface, node string) *caches {
	lean := informers.WithTransform(func(object any) (any, error) {
		dropManagedFields(object)
		return object, nil
	})
	pods := informers.NewSharedInformerFactoryWithOptions(client, 0, lean, nodeutil.PodInformerFilter(node)).Core().V1().Pods()
	return &caches{
		client:    client,
		node:      node,
		pods:      pods,
		podLister: pods.Lister(),
		cluster:   informers.NewSharedInformerFactoryWithOptions(client, 0, lean),
	}
}

// dropManagedFields saves what is often most of an object. The API server keeps them when an
// update has none.
func dropManagedFields(object any) {
	if meta, ok := object.(metav1.Object); ok {
		meta.SetManagedFields(nil)
	}
}

func (c *caches) services() coreinformers.ServiceInformer { return c.cluster.Core().V1().Services() }

// checkAccess finds a wrong address or missing rights, on which an informer would wait for ever.
func (c *caches) checkAccess(ctx context.Context) error {
	if _, err := c.client.CoreV1().Pods("").List(ctx, metav1.ListOptions{FieldSelector: "spec.nodeName=" + c.node, Limit: 1}); err != nil {
		return fmt.Errorf("listing the node's pods: %w", err)
	}
	return nil
}

// start runs the given informers and its own until ctx ends, and returns once they are
// full. The pods come last, so that none is started before its service variables are known.
func (c *caches) start(ctx context.Context, more ...cache.SharedIndexInformer) error {
	for _, informer := range append(more, c.services().Informer(), c.pods.Informer()) {
		go informer.RunWithContext(ctx)
		if !cache.WaitForCacheSync(ctx.Done(), informer.HasSynced) {
			return ctx.Err()
		}
	}
	return nil
}

// pod returns a pod of the node, which the caller must not change, or nil.
func (c *caches) pod(name cache.ObjectName) *v1.Pod {
	pod, _ := c.podLister.Pods(name.Namespace).Get(name.Name) // The only error is not-found.
	return pod
}

// listPods returns the node's pods, which the caller must not change.
func (c *caches) listPods() []*v1.Pod {
	pods, _ := c.podLister.List(labels.Everything()) // A cache can't fail.
	return pods
}

// podEvents tells pods apart by their UIDs. After a broken watch, an informer shows a pod that
// was deleted and made again as one update, and a deletion as a tombstone.
func podEvents(changed, gone func(*v1.Pod)) cache.ResourceEventHandler {
	return cache.ResourceEventHandlerFuncs{
		AddFunc: func(pod any) { changed(pod.(*v1.Pod)) },
		UpdateFunc: func(before, pod any) {
			if before.(*v1.Pod).UID != pod.(*v1.Pod).UID {
				gone(before.(*v1.Pod))
			}
			changed(pod.(*v1.Pod))
		},
		DeleteFunc: func(object any) {
			if tombstone, ok := object.(cache.DeletedFinalStateUnknown); ok {
				object = tombstone.Obj
			}
			if pod, ok := object.(*v1.Pod); ok {
				gone(pod)
			}
		},
	}
}

// namespaceEvents calls changed with the namespace of each object that appears, changes or goes.
func namespaceEvents(changed func(namespace string)) cache.ResourceEventHandler {
	handle := func(object any) {
		if name, err := cache.DeletionHandlingObjectToName(object); err == nil {
			changed(name.Namespace)
		}
	}
	return cache.ResourceEventHandlerFuncs{AddFunc: handle, UpdateFunc: func(_, object any) { handle(object) }, DeleteFunc: handle}
}
