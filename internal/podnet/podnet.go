// Package podnet holds what the pod network's agent, the host and the clients agree on: names,
// settings and the peer record. deploy/network.yaml has the same names.
package podnet

import (
	"encoding/binary"
	"iter"
	"net/netip"
	"strings"
)

const (
	// Namespace holds all of the network's objects.
	Namespace = "podbridge-network"
	// Agent names the DaemonSet, and the Service whose presence says that the network is installed.
	Agent = "agent"

	// Name is that of the Docker network and of the CNI list.
	Name = "podbridge"
	// Bridge is the device that a machine's pods are attached to.
	Bridge = "podbridge0"
	// Tunnel is the WireGuard device.
	Tunnel = "podbridge-wg"

	// RangeBits is the prefix length of a machine's range.
	RangeBits = 24

	accountPrefix = "range-"
)

// Ranges yields the ranges of an IPv4 pool, in order.
func Ranges(pool netip.Prefix) iter.Seq[netip.Prefix] {
	return func(yield func(netip.Prefix) bool) {
		first := binary.BigEndian.Uint32(pool.Addr().AsSlice())
		for i := range uint32(1) << (RangeBits - pool.Bits()) {
			var address [4]byte
			binary.BigEndian.PutUint32(address[:], first+i<<(32-RangeBits))
			if !yield(netip.PrefixFrom(netip.AddrFrom4(address), RangeBits)) {
				return
			}
		}
	}
}

// Gateway returns a machine's own address in its range.
func Gateway(r netip.Prefix) netip.Addr { return r.Addr().Next() }

// Account returns the name of the ServiceAccount that is the claim on a range. The API server
// allows one object of a name, so two machines never hold the same range.
func Account(r netip.Prefix) string {
	return accountPrefix + strings.ReplaceAll(r.Addr().String(), ".", "-")
}

// RangeOf returns the range that a ServiceAccount claims, if it is a claim.
func RangeOf(account string) (netip.Prefix, bool) {
	address, err := netip.ParseAddr(strings.ReplaceAll(strings.TrimPrefix(account, accountPrefix), "-", "."))
	r := netip.PrefixFrom(address, RangeBits).Masked()
	return r, err == nil && Account(r) == account
}
