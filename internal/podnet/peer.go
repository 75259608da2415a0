package podnet

import (
	"net/netip"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// These name the resource of [Peer].
const (
	Group    = "network.podbridge.dev"
	Version  = "v1"
	Resource = "peers"
	Kind     = "Peer"
)

// Peer is the record that an agent keeps of itself. Its name is its public key in hex, so no two
// agents hold the same key.
type Peer struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              PeerSpec   `json:"spec"`
	Status            PeerStatus `json:"status"`
}

// PeerSpec is what other agents need. Either Node or Machine is set.
type PeerSpec struct {
	// Node is the name of an ordinary node.
	Node string `json:"node,omitempty"`
	// Machine is the ID of a back end's machine.
	Machine string `json:"machine,omitempty"`
	// Range holds the addresses of the peer's pods.
	Range string `json:"range"`
	// Endpoint is the address and UDP port of its WireGuard.
	Endpoint string `json:"endpoint,omitempty"`
}

// PeerStatus says whether a peer can take pods, or else why not.
type PeerStatus struct {
	Ready   bool   `json:"ready"`
	Problem string `json:"problem,omitempty"`
}

// Range returns the peer's range, which is not valid if the record is malformed.
func (p *Peer) Range() netip.Prefix {
	r, _ := netip.ParsePrefix(p.Spec.Range)
	return r.Masked()
}
