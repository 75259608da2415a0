package host

import (
	"context"

	vknode "github.com/virtual-kubelet/virtual-kubelet/node"
	"github.com/virtual-kubelet/virtual-kubelet/node/nodeutil"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/podbridge/podbridge"
)

// Provide is a nodeutil.NewProviderFunc. It adds the host's labels, taints and status to
// the node. It fails without [Provider.NodeOpt].
func (p *Provider) Provide(c nodeutil.ProviderConfig) (nodeutil.Provider, vknode.NodeProvider, error) {
	if c.Node.Name != p.cfg.nodeName() {
		return nil, nil, invalid("Provider.Node.Name is %q, but the node is %q", p.cfg.nodeName(), c.Node.Name)
	}
	if !p.hasNodeOpt {
		return nil, nil, podbridge.Errorf(podbridge.ErrInvalid, "host: nodeutil.NewNode needs the option Provider.NodeOpt, or it would remove pods that still run")
	}
	p.node = c.Node
	p.describe(p.node)
	return p, p, nil
}

// NodeOpt gives nodeutil.NewNode the provider's client, and a server for kubectl's calls with
// the Config's address and authentication. Options that come after it can change those.
//
// It leaves virtual-kubelet's pod controller idle. [Provider.Run] does that work, and calls the
// provider that NewNode was given, which may wrap this one. It honours a PodEventFilterFunc.
//
// NewNode would watch every ConfigMap and Secret of the cluster. With this option its
// listers of those stay empty.
func (p *Provider) NodeOpt() nodeutil.NodeOpt {
	return func(c *nodeutil.NodeConfig) error {
		p.hasNodeOpt = true
		if _, restricted := p.client.(nodeClient); restricted {
			delete(c.NodeSpec.Labels, "kubernetes.io/role") // NodeRestriction forbids it.
		}
		c.Client = narrowClient{p.client}
		c.NodeStatusUpdateErrorHandler = p.registerAgain
		c.HTTPListenAddr, c.TLSConfig, c.Handler = p.cfg.Listen.String(), p.tls, p.handler
		c.StreamIdleTimeout = streamIdleTimeout
		// nodeutil.AttachProviderRoutes takes this one for a forwarded port's idle timeout.
		c.StreamCreationTimeout = streamIdleTimeout
		c.PodControllerConfigOpts = append(c.PodControllerConfigOpts, p.takeOverPods)
		return nil
	}
}

// An embedder is what a kubelet has told virtual-kubelet's pod controller.
type embedder struct {
	provider vknode.PodLifecycleHandler
	// config may still be changed by later options.
	config *vknode.PodControllerConfig
}

func (p *Provider) takeOverPods(c *vknode.PodControllerConfig) error {
	p.embedder.Store(&embedder{c.Provider, c})
	// The node is registered once this informer is full, and so only by the Lease's holder.
	c.Provider, c.PodInformer = noPods{}, silentPods{p.caches.pods}
	return nil
}

// noPods has the only methods that a pod controller calls while it hears of no pod.
type noPods struct{ vknode.PodLifecycleHandler }

func (noPods) GetPods(context.Context) ([]*v1.Pod, error) { return nil, nil }
func (noPods) NotifyPods(context.Context, func(*v1.Pod))  {}

// silentPods tells its handlers of no pod.
type silentPods struct{ coreinformers.PodInformer }

func (s silentPods) Informer() cache.SharedIndexInformer {
	return silentInformer{s.PodInformer.Informer()}
}

type silentInformer struct{ cache.SharedIndexInformer }

func (s silentInformer) AddEventHandler(cache.ResourceEventHandler) (cache.ResourceEventHandlerRegistration, error) {
	return s.SharedIndexInformer.AddEventHandler(cache.ResourceEventHandlerFuncs{})
}

// narrowClient lists and watches no ConfigMap and no Secret. NewNode has no setting for that.
type narrowClient struct{ kubernetes.Interface }

// IsWatchListSemanticsUnSupported has informers start with a list, and not wait for a watch.
func (narrowClient) IsWatchListSemanticsUnSupported() bool { return true }

func (c narrowClient) CoreV1() corev1.CoreV1Interface { return narrowCore{c.Interface.CoreV1()} }

type narrowCore struct{ corev1.CoreV1Interface }

func (c narrowCore) ConfigMaps(namespace string) corev1.ConfigMapInterface {
	return noConfigMaps{c.CoreV1Interface.ConfigMaps(namespace)}
}

func (c narrowCore) Secrets(namespace string) corev1.SecretInterface {
	return noSecrets{c.CoreV1Interface.Secrets(namespace)}
}

type noConfigMaps struct{ corev1.ConfigMapInterface }

func (noConfigMaps) List(context.Context, metav1.ListOptions) (*v1.ConfigMapList, error) {
	return &v1.ConfigMapList{}, nil
}

func (noConfigMaps) Watch(context.Context, metav1.ListOptions) (watch.Interface, error) {
	return watch.NewFake(), nil
}

type noSecrets struct{ corev1.SecretInterface }

func (noSecrets) List(context.Context, metav1.ListOptions) (*v1.SecretList, error) {
	return &v1.SecretList{}, nil
}

func (noSecrets) Watch(context.Context, metav1.ListOptions) (watch.Interface, error) {
	return watch.NewFake(), nil
}
