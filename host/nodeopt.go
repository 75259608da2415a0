package host

import (
	"context"

	vknode "github.com/virtual-kubelet/virtual-kubelet/node"
	"github.com/virtual-kubelet/virtual-kubelet/node/nodeutil"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"
)

// Provide is a nodeutil.NewProviderFunc. It adds the host's labels, taints and status to
// the node.
func (p *Provider) Provide(c nodeutil.ProviderConfig) (nodeutil.Provider, vknode.NodeProvider, error) {
	if c.Node.Name != p.cfg.nodeName() {
		return nil, nil, invalid("Provider.Node.Name is %q, but the node is %q", p.cfg.nodeName(), c.Node.Name)
	}
	p.node = c.Node
	p.describe(p.node)
	return p, p, nil
}

// NodeOpt gives nodeutil.NewNode the settings that the provider needs: its client, its
// events, a kubelet's pace, and a server for kubectl's calls with the Config's address and
// authentication. Options that come after it can change any of them.
//
// NewNode would watch every ConfigMap and Secret of the cluster. With this option its
// listers of those stay empty.
func (p *Provider) NodeOpt() nodeutil.NodeOpt {
	return func(c *nodeutil.NodeConfig) error {
		c.Client = narrowClient{p.client}
		c.EventRecorder = p.recorder
		c.NumWorkers = workers
		c.NodeStatusUpdateErrorHandler = p.registerAgain
		c.HTTPListenAddr, c.TLSConfig, c.Handler = p.cfg.Listen.String(), p.tls, p.handler
		c.StreamIdleTimeout = streamIdleTimeout
		// nodeutil.AttachProviderRoutes takes this one for a forwarded port's idle timeout.
		c.StreamCreationTimeout = streamIdleTimeout
		c.PodControllerConfigOpts = append(c.PodControllerConfigOpts, func(pods *vknode.PodControllerConfig) error {
			p.configurePods(pods)
			return nil
		})
		return nil
	}
}

// narrowClient lists and watches no ConfigMap and no Secret. NewNode has no setting for that.
type narrowClient struct{ kubernetes.Interface }

func (c narrowClient) CoreV1() corev1.CoreV1Interface { return narrowCore{c.Interface.CoreV1()} }

type narrowCore struct{ corev1.CoreV1Interface }

func (c narrowCore) ConfigMaps(namespace string) corev1.ConfigMapInterface {
	return noConfigMaps{c.CoreV1Interface.ConfigMaps(namespace)}
}

func (c narrowCore) Secrets(namespace string) corev1.SecretInterface {
	return noSecrets{c.CoreV1Interface.Secrets(namespace)}
}

type noConfigMaps struct{ corev1.ConfigMapInterface }

func (c noConfigMaps) List(ctx context.Context, opts metav1.ListOptions) (*v1.ConfigMapList, error) {
	return c.ConfigMapInterface.List(ctx, matchNothing(opts))
}

func (c noConfigMaps) Watch(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error) {
	return c.ConfigMapInterface.Watch(ctx, matchNothing(opts))
}

type noSecrets struct{ corev1.SecretInterface }

func (c noSecrets) List(ctx context.Context, opts metav1.ListOptions) (*v1.SecretList, error) {
	return c.SecretInterface.List(ctx, matchNothing(opts))
}

func (c noSecrets) Watch(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error) {
	return c.SecretInterface.Watch(ctx, matchNothing(opts))
}

// matchNothing selects a name that no object can have.
func matchNothing(opts metav1.ListOptions) metav1.ListOptions {
	opts.FieldSelector = "metadata.name=-"
	return opts
}
