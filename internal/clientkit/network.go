package clientkit

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
)

// Members holds what a backend.Networker was last told. The zero value has no members.
type Members struct {
	network atomic.Pointer[backend.Network]
	// done holds, by subject, the version for which Once has succeeded.
	done sync.Map
}

// Set replaces the members. One that has a problem is not ready, whatever its agent last said.
func (m *Members) Set(n backend.Network, problems map[string]error) {
	n.Members = slices.Clone(n.Members)
	for i, member := range n.Members {
		n.Members[i].Ready = member.Ready && problems[member.ID] == nil
	}
	m.network.Store(&n)
}

// All returns the members, which the caller must not change.
func (m *Members) All() []backend.Member {
	if n := m.network.Load(); n != nil {
		return n.Members
	}
	return nil
}

// Avoided returns the IDs of the machines that may have an agent, but must get no new pod.
func (m *Members) Avoided() []string {
	n := cmp.Or(m.network.Load(), &backend.Network{})
	ids := slices.Clone(n.Taken)
	for _, member := range n.Members {
		if !member.Ready {
			ids = append(ids, member.ID)
		}
	}
	return ids
}

// Once calls do, unless its latest success on the subject was for this version.
func (m *Members) Once(subject, version string, do func() error) error {
	if done, _ := m.done.Load(subject); done == version {
		return nil
	}
	err := do()
	if err == nil {
		m.done.Store(subject, version)
	}
	return err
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
	return digest("%q %q", n.Image, m.Env)
}

func digest(format string, args ...any) string {
	sum := sha256.Sum256(fmt.Appendf(nil, format, args...))
	return hex.EncodeToString(sum[:8])
}
