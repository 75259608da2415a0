package host

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"
	"sync/atomic"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/podnet"
)

const (
	reasonAddressNotUsed = "NetworkAddressNotUsed"
	// reachTime is how long the API server has to reach the kubelet at a new address.
	reachTime = time.Minute
)

// A borrowedAddress is that of a machine in the pod network, which the node has for its own. So
// NodePorts and hostPorts answer on the node's address, as they do on any other node's.
type borrowedAddress struct {
	// current is nil while the node has the kubelet's address.
	current atomic.Pointer[netip.Addr]
	// certified returns an error if the kubelet's certificate does not cover an address.
	certified func(netip.Addr) error

	// reached says that the API server has reached the kubelet at the current address, and
	// failing since when it has not.
	reached bool
	failing time.Time
	// givenUp keeps further tries from breaking logs and exec again.
	givenUp bool
}

// addresses returns the node's. The API server comes there for logs and exec, also if a broker runs the pods.
func (p *Provider) addresses() []v1.NodeAddress {
	if p.network != nil {
		if machine := p.network.borrowed.current.Load(); machine != nil {
			return podnet.NodeAddresses(*machine, p.cfg.Listen.Addr())
		}
	}
	return []v1.NodeAddress{{Type: v1.NodeInternalIP, Address: p.cfg.Listen.Addr().String()}}
}

// keepAddress takes over the address that an earlier kubelet has given the node, so that a restart
// does not change it. If that can't be read, the node has the kubelet's for a moment.
func (n *podNetwork) keepAddress(ctx context.Context) {
	if !n.installed() || !n.address.Is4() {
		return
	}
	if own, kubelet := podnet.AddressesOf(n.storedNode(ctx)); own != kubelet && own.IsValid() {
		n.borrowed.current.Store(&own)
	}
}

// storedNode returns an empty node if the API server gives none.
func (n *podNetwork) storedNode(ctx context.Context) *v1.Node {
	ctx, cancel := context.WithTimeout(ctx, networkInterval)
	defer cancel()
	node, err := n.caches.client.CoreV1().Nodes().Get(ctx, n.claims.node, metav1.GetOptions{})
	if err != nil {
		return &v1.Node{}
	}
	return node
}

// borrowAddress keeps to one machine for as long as that works, or no other does. It takes only
// one that the kubelet reaches through the tunnel, since the kubelet is then a pod that all agents reach.
func (n *podNetwork) borrowAddress(ctx context.Context, members []backend.Member) {
	b := &n.borrowed
	was := *cmp.Or(b.current.Load(), &netip.Addr{})
	rank := func(m backend.Member) int {
		switch current, works := podnet.Gateway(m.Range) == was, m.Ready && m.Usable; {
		case current && works:
			return 3
		case m.Direct && works:
			return 2
		case current:
			return 1
		}
		return 0
	}
	if b.givenUp || !slices.ContainsFunc(members, func(m backend.Member) bool { return rank(m) > 0 }) {
		b.current.Store(nil)
		return
	}
	address := podnet.Gateway(slices.MaxFunc(members, func(x, y backend.Member) int {
		return cmp.Or(rank(x)-rank(y), y.Range.Addr().Compare(x.Range.Addr()))
	}).Range)
	if address != was {
		b.reached, b.failing = false, time.Time{}
	}
	if err := cmp.Or(b.certified(address), n.checkReached(ctx, address)); err != nil {
		b.current.Store(nil)
		n.tell(reasonAddressNotUsed, v1.EventTypeWarning, reasonAddressNotUsed,
			fmt.Sprintf("The node keeps the kubelet's address, where no NodePort or hostPort answers. It can't have %s: %v", address, err))
		return
	}
	b.current.Store(&address)
}

// checkReached returns an error once the API server has failed for long to reach the kubelet at
// the address. That can be tried only while the node has it.
func (n *podNetwork) checkReached(ctx context.Context, address netip.Addr) error {
	b := &n.borrowed
	if b.reached {
		return nil
	}
	if own, kubelet := podnet.AddressesOf(n.storedNode(ctx)); own != address || kubelet != n.address {
		b.failing = time.Time{}
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, networkInterval)
	defer cancel()
	_, err := n.caches.client.CoreV1().RESTClient().Get().Resource("nodes").Name(n.claims.node).SubResource("proxy").Suffix("healthz").DoRaw(ctx)
	b.reached, b.failing = err == nil, cmp.Or(b.failing, time.Now())
	if b.givenUp = err != nil && time.Since(b.failing) > reachTime; b.givenUp {
		return fmt.Errorf("the API server does not reach the kubelet there, and only a new kubelet tries again: %w", err)
	}
	return nil
}

// certifies returns an error unless the kubelet's certificate is good for an address. Nobody
// can check one that the kubelet has signed itself.
func (c *Config) certifies(address netip.Addr) error {
	if c.CertFile == "" {
		return nil
	}
	pair, err := c.keyPair()
	if err != nil {
		return err
	}
	return pair.Leaf.VerifyHostname(address.String())
}
