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
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/clientcmd"
)

// NewClient returns a client of the cluster that kubectl would talk to: that of
// $KUBECONFIG, of ~/.kube/config, or in which this process runs. The API server sets its
// pace. A client with client-go's defaults writes only five statuses a second.
func NewClient() (kubernetes.Interface, error) {
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(clientcmd.NewDefaultClientConfigLoadingRules(), nil).ClientConfig()
	if err != nil {
		return nil, fmt.Errorf("KUBECONFIG: %w", err)
	}
	config.QPS = -1
	return kubernetes.NewForConfig(config)
}

// caches holds the node's pods and the cluster's Services.
type caches struct {
	client kubernetes.Interface
	node   string
	pods   coreinformers.PodInformer
	// cluster has informers of all namespaces. Only those that start names ever run.
	cluster coreinformers.Interface
}

func newCaches(client kubernetes.Interface, node string) *caches {
	return &caches{
		client:  client,
		node:    node,
		pods:    informers.NewSharedInformerFactoryWithOptions(client, 0, nodeutil.PodInformerFilter(node)).Core().V1().Pods(),
		cluster: informers.NewSharedInformerFactory(client, 0).Core().V1(),
	}
}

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
	if err := c.checkAccess(ctx); err != nil {
		return err
	}
	for _, informer := range append(more, c.cluster.Services().Informer(), c.pods.Informer()) {
		go informer.RunWithContext(ctx)
		if !cache.WaitForCacheSync(ctx.Done(), informer.HasSynced) {
			return ctx.Err()
		}
	}
	return nil
}

// listPods returns the node's pods, which the caller must not change.
func (c *caches) listPods() []*v1.Pod {
	pods, _ := c.pods.Lister().List(labels.Everything()) // A cache can't fail.
	return pods
}
