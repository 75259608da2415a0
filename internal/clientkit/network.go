package clientkit

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net/netip"
	"slices"
	"sync/atomic"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
)

// Members holds what a backend.Networker was last told. The zero value has no members.
type Members struct {
	list atomic.Pointer[[]backend.Member]
}

// Set replaces the members. One that has a problem is not ready, whatever its agent last said.
func (m *Members) Set(members []backend.Member, problems map[string]error) {
	members = slices.Clone(members)
	for i := range members {
		members[i].Ready = members[i].Ready && problems[members[i].ID] == nil
	}
	m.list.Store(&members)
}

// All returns the members, which the caller must not change.
func (m *Members) All() []backend.Member {
	if list := m.list.Load(); list != nil {
		return *list
	}
	return nil
}

// Direct reports whether the host reaches a pod's address through the pod network.
func (m *Members) Direct(ip string) bool {
	address, _ := netip.ParseAddr(ip) // No range contains the zero value.
	return slices.ContainsFunc(m.All(), func(member backend.Member) bool { return member.Direct && member.Range.Contains(address) })
}

// AgentOwner returns a short name for the node and the cluster whose agents these are.
func AgentOwner(cluster, node string, n backend.Network) string {
	_, owner := podbridge.OwnerLabel(cluster, node)
	return digest("%q %q", owner, n.ClusterUID)
}

// AgentVersion returns a short text that changes whenever a member's agent must be replaced.
func AgentVersion(n backend.Network, m backend.Member) string {
	return digest("%q %q %q", n.Image, m.Env, m.Token)
}

func digest(format string, args ...any) string {
	sum := sha256.Sum256(fmt.Appendf(nil, format, args...))
	return hex.EncodeToString(sum[:8])
}
