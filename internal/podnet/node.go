package podnet

import (
	"net/netip"

	v1 "k8s.io/api/core/v1"
)

// NodeAddresses returns the addresses of a virtual node that has a machine's address for its own.
// The agents lead the kubelet's port from there to the kubelet.
func NodeAddresses(machine, kubelet netip.Addr) []v1.NodeAddress {
	return []v1.NodeAddress{{Type: v1.NodeInternalIP, Address: machine.String()}, {Type: v1.NodeHostName, Address: kubelet.String()}}
}

// AddressesOf returns a virtual node's own address, and that of its kubelet. They are the same
// unless [NodeAddresses] gave them. One that is not IPv4 is not valid.
func AddressesOf(node *v1.Node) (own, kubelet netip.Addr) {
	first := func(kind v1.NodeAddressType, otherwise netip.Addr) netip.Addr {
		for _, address := range node.Status.Addresses {
			if ip, _ := netip.ParseAddr(address.Address); address.Type == kind && ip.Is4() {
				return ip
			}
		}
		return otherwise
	}
	own = first(v1.NodeInternalIP, netip.Addr{})
	return own, first(v1.NodeHostName, own)
}
