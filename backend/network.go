package backend

import (
	"context"
	"net/netip"

	"k8s.io/apimachinery/pkg/types"
)

// Networker is a back end whose machines can join the pod network. The host claims a range for
// each machine, and the back end runs the network's agent there.
type Networker interface {
	// Machines returns all machines that exist, also those that are down. The range of one
	// that is left out goes to another. It gives podbridge.ErrUnsupported if the client's
	// settings rule the network out.
	Machines(ctx context.Context) ([]Machine, error)
	// SetNetwork runs an agent on each member, and removes this node's agents from all other
	// machines. It changes nothing that is right already, and is called again and again. While
	// there are members, new pods join the network, on members that are ready.
	//
	// It returns, by machine ID, why an agent does not run.
	SetNetwork(ctx context.Context, n Network) (problems map[string]error, err error)
}

// Machine is a computer that a back end runs pods on.
type Machine struct {
	// ID stays the same for as long as the machine exists. Name is for messages.
	ID, Name string
	// Usable says that it could take pods now.
	Usable bool
	// Excluded says that the settings keep the node's pods off it. The node then gives it up
	// to other nodes, once it has no pod there.
	Excluded bool
}

// Network is what a back end needs to know of the pod network.
type Network struct {
	// ClusterUID tells this cluster's agents from those of others that share the back end.
	ClusterUID types.UID
	// Image is that of the agent, the program that joins a machine to the network.
	Image string
	// MTU is that of the pods' devices.
	MTU int
	// CNIConfigDir is where a machine keeps its CNI lists.
	CNIConfigDir string
	Members      []Member
	// Taken holds the IDs of the machines that serve other nodes. New pods must stay off them.
	Taken []string
}

// Member is a machine that has been given a range of addresses for its pods.
type Member struct {
	Machine
	Range netip.Prefix
	// Env holds the agent's variables.
	Env map[string]string
	// Token is a secret, which the agent reads from the file that the variable TOKEN_FILE names.
	// It is renewed from time to time, and the agent keeps running meanwhile.
	Token string
	// Ready says that the agent has joined the machine to the network.
	Ready bool
	// Direct says that the host reaches the machine's pods at their own addresses.
	Direct bool
}
