//go:build linux

package agent

import (
	"fmt"
	"net"
	"net/netip"

	"github.com/vishvananda/netlink"

	"github.com/podbridge/podbridge/internal/podnet"
)

// A localNetwork is the destination of one of the machine's routes.
type localNetwork struct {
	netip.Prefix
	// direct is set if no gateway lies between.
	direct bool
}

// localNetworks leaves out the default route, and the routes of the pod network itself.
type localNetworks []localNetwork

func readLocalNetworks() (localNetworks, error) {
	ours := map[int]bool{}
	for _, name := range []string{podnet.Tunnel, podnet.Bridge} {
		if link, err := netlink.LinkByName(name); err == nil {
			ours[link.Attrs().Index] = true
		}
	}
	routes, err := netlink.RouteList(nil, netlink.FAMILY_V4)
	if err != nil {
		return nil, fmt.Errorf("reading the machine's routes: %w", err)
	}
	var local localNetworks
	for _, route := range routes {
		if to := prefixOf(route.Dst); to.Bits() > 0 && !ours[route.LinkIndex] {
			local = append(local, localNetwork{to, route.Gw == nil && route.LinkIndex != 0})
		}
	}
	return local, nil
}

func prefixOf(n *net.IPNet) netip.Prefix {
	p, _ := netip.ParsePrefix(n.String()) // No destination gives a prefix that is not valid.
	return p
}

// attached returns a network of the machine's own devices that overlaps r.
func (l localNetworks) attached(r netip.Prefix) (netip.Prefix, bool) {
	for _, n := range l {
		if n.direct && n.Overlaps(r) {
			return n.Prefix, true
		}
	}
	return netip.Prefix{}, false
}

// checkPool returns an error if addresses of the pool are in use for something else. A wider
// route through a gateway, such as one for all of 10.0.0.0/8, does not show that they are.
func (l localNetworks) checkPool(cfg *Config) error {
	overlap := func(what string, r netip.Prefix) error {
		return fmt.Errorf("the pool %s overlaps %s %s: choose another %s in network.yaml", cfg.Pool, what, r, podnet.EnvPool)
	}
	if !cfg.OnMachine() && cfg.Pool.Overlaps(cfg.Range) {
		return overlap("the node's podCIDR", cfg.Range)
	}
	for _, n := range l {
		if n.Overlaps(cfg.Pool) && (n.direct || n.Bits() >= cfg.Pool.Bits()) {
			return overlap("the machine's own network", n.Prefix)
		}
	}
	return nil
}
