//go:build linux

package agent

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/wait"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
)

// addressAnnotation, on an ordinary node, replaces its InternalIP as the address that machines send to.
const addressAnnotation = "podbridge/network-address"

func watchNode(ctx context.Context, client kubernetes.Interface, name string) func() *v1.Node {
	informer := coreinformers.NewFilteredNodeInformer(client, 0, nil, func(opts *metav1.ListOptions) {
		opts.FieldSelector = fields.OneTermEqualSelector("metadata.name", name).String()
	})
	go informer.RunWithContext(ctx)
	return func() *v1.Node {
		object, _, _ := informer.GetStore().GetByKey(name) // A cache can't fail.
		node, _ := object.(*v1.Node)
		return node
	}
}

// awaitPodCIDR returns the range of an ordinary node's pods.
func awaitPodCIDR(ctx context.Context, get func() *v1.Node) (netip.Prefix, error) {
	var node *v1.Node
	if err := wait.PollUntilContextCancel(ctx, 100*time.Millisecond, true, func(context.Context) (bool, error) {
		node = get()
		return node != nil, nil
	}); err != nil {
		return netip.Prefix{}, err
	}
	for _, text := range node.Spec.PodCIDRs {
		if r, err := netip.ParsePrefix(text); err == nil && r.Addr().Is4() {
			return r.Masked(), nil
		}
	}
	return netip.Prefix{}, fmt.Errorf("the node %s has no IPv4 range in spec.podCIDRs, so machines can't tell which pods are here", node.Name)
}

// endpoint returns where peers send to. A machine has no Node, so it gives the address from
// which it reaches the API server.
func (a *agent) endpoint(ctx context.Context) (netip.AddrPort, error) {
	address, err := a.nodeAddress()
	if a.OnMachine() {
		address, err = sourceFor(ctx, a.APIServer)
	}
	return netip.AddrPortFrom(address, uint16(a.Port)), err
}

func (a *agent) nodeAddress() (netip.Addr, error) {
	node := a.Cluster.Node()
	if node == nil {
		return netip.Addr{}, fmt.Errorf("the node %s does not exist", a.Config.Node)
	}
	if text, ok := node.Annotations[addressAnnotation]; ok {
		address, err := netip.ParseAddr(text)
		if err != nil {
			err = fmt.Errorf("the node's annotation %s is %q, but must be an IP address", addressAnnotation, text)
		}
		return address, err
	}
	for _, address := range node.Status.Addresses {
		if address.Type == v1.NodeInternalIP {
			return netip.ParseAddr(address.Address)
		}
	}
	return netip.Addr{}, fmt.Errorf("the node %s has no InternalIP", node.Name)
}

// sourceFor asks the kernel for a route, and sends nothing.
func sourceFor(ctx context.Context, server string) (netip.Addr, error) {
	conn, err := (&net.Dialer{Timeout: requestTimeout}).DialContext(ctx, "udp", server)
	if err != nil {
		return netip.Addr{}, fmt.Errorf("finding the machine's address: %w", err)
	}
	defer conn.Close()
	return conn.LocalAddr().(*net.UDPAddr).AddrPort().Addr().Unmap(), nil
}
