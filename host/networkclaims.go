package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/netip"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	authenticationv1 "k8s.io/api/authentication/v1"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/podnet"
)

// These annotations of a claim say whose it is.
const claimNode, claimMachine = "podbridge/node", "podbridge/machine"

const tokenLife = 10 * 24 * time.Hour

// claims keeps the node's claims on ranges. A claim is a ServiceAccount that is named after its range.
type claims struct {
	client kubernetes.Interface
	node   string
	// tokens holds the token of each claim.
	tokens map[types.UID]machineToken
}

type machineToken struct {
	text  string
	renew time.Time
}

// members fills in the machines that have a range and those that other nodes have. It returns why
// machines are not ready.
func (n *podNetwork) members(ctx context.Context, found *networkFacts, machines []backend.Machine, network *backend.Network) (map[string]error, error) {
	held, holders, err := n.claims.release(ctx, found, func(machine string, r netip.Prefix) bool {
		at := slices.IndexFunc(machines, func(m backend.Machine) bool { return m.ID == machine })
		return at >= 0 && found.Pool.Contains(r.Addr()) && (!machines[at].Excluded || n.hasPodIn(r))
	})
	if err != nil {
		return nil, err
	}
	problems, peers := map[string]error{}, map[string]podnet.Peer{}
	for _, peer := range found.peers {
		peers[peer.Spec.Machine+" "+peer.Spec.Range] = peer
	}
	for _, m := range machines {
		claim := holders[m.ID]
		if claim == nil && m.Usable {
			if claim, err = n.claims.claim(ctx, found.Pool, held, m.ID); err != nil {
				return nil, err
			}
		}
		if claim == nil {
			problems[m.ID] = fmt.Errorf("the pool %s has no free range", found.Pool)
			continue
		}
		if other := claim.Annotations[claimNode]; other != n.claims.node {
			problems[m.ID] = fmt.Errorf("it serves the node %s, and can serve only one: give each node machines of its own, "+
				"or delete the ServiceAccount %s/%s if that node is retired", other, claim.Namespace, claim.Name)
			if !m.Excluded {
				network.Taken = append(network.Taken, m.ID)
			}
			continue
		}
		member := n.member(found, m, claim)
		if member.Token, err = n.claims.token(ctx, claim); err != nil {
			return nil, err
		}
		switch peer, exists := peers[m.ID+" "+member.Range.String()]; {
		case !exists:
			problems[m.ID] = fmt.Errorf("its agent has not reported to the API server at %s", found.APIServer)
		case !peer.Status.Ready:
			problems[m.ID] = errors.New(peer.Status.Problem)
		}
		member.Ready = problems[m.ID] == nil
		network.Members = append(network.Members, member)
	}
	n.findDirect(ctx, network.Members, found.Port)
	return problems, nil
}

func (n *podNetwork) hasPodIn(r netip.Prefix) bool {
	return slices.ContainsFunc(n.caches.listPods(), func(pod *v1.Pod) bool {
		address, _ := netip.ParseAddr(pod.Status.PodIP) // No range contains the zero value.
		return r.Contains(address) && pod.Status.Phase != v1.PodSucceeded && pod.Status.Phase != v1.PodFailed
	})
}

func (n *podNetwork) member(found *networkFacts, m backend.Machine, claim *v1.ServiceAccount) backend.Member {
	r, _ := podnet.RangeOf(claim.Name)
	env := maps.Clone(found.env)
	maps.Copy(env, map[string]string{
		podnet.EnvNode: n.claims.node, podnet.EnvMachine: m.ID, podnet.EnvRange: r.String(),
		podnet.EnvAPIServer: found.APIServer, podnet.EnvCA: found.ca, podnet.EnvTokenFile: podnet.TokenFile,
	})
	return backend.Member{Machine: m, Range: r, Env: env}
}

// release deletes the node's claims that it does not need, and then the Peers that no claim backs.
// It returns the claims of all nodes that remain, by range and by machine. If two nodes have
// claimed one machine, the older claim counts.
func (c *claims) release(ctx context.Context, found *networkFacts, needs func(machine string, r netip.Prefix) bool) (
	held map[netip.Prefix]*v1.ServiceAccount, holders map[string]*v1.ServiceAccount, _ error,
) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	// These are listed after the Peers, so a new Peer's claim is among them.
	accounts := c.client.CoreV1().ServiceAccounts(podnet.Namespace)
	list, err := accounts.List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, nil, err
	}
	slices.SortFunc(list.Items, func(a, b v1.ServiceAccount) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	held, holders = map[netip.Prefix]*v1.ServiceAccount{}, map[string]*v1.ServiceAccount{}
	for _, claim := range list.Items {
		r, isClaim := podnet.RangeOf(claim.Name)
		switch machine := claim.Annotations[claimMachine]; {
		case !isClaim:
		case claim.Annotations[claimNode] != c.node || holders[machine] == nil && needs(machine, r):
			held[r], holders[machine] = &claim, cmp.Or(holders[machine], &claim)
		default:
			if err := accounts.Delete(ctx, claim.Name, *metav1.NewPreconditionDeleteOptions(string(claim.UID))); err != nil {
				return nil, nil, err
			}
			delete(c.tokens, claim.UID)
		}
	}
	for _, peer := range found.peers {
		if claim := held[peer.Range()]; peer.Spec.Node == "" && (claim == nil || claim.Annotations[claimMachine] != peer.Spec.Machine) {
			if _, err := c.client.CoreV1().RESTClient().Delete().AbsPath(peersPath, peer.Name).SetHeader("Accept", "application/json").DoRaw(ctx); err != nil && !apierrors.IsNotFound(err) {
				return nil, nil, err
			}
		}
	}
	return held, holders, nil
}

// claim takes the first free range, and adds it to held. It returns nil if there is none.
func (c *claims) claim(ctx context.Context, pool netip.Prefix, held map[netip.Prefix]*v1.ServiceAccount, machine string) (*v1.ServiceAccount, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	for r := range podnet.Ranges(pool) {
		if held[r] != nil {
			continue
		}
		// If another node has just taken the range, this fails, and the next list shows that.
		claim, err := c.client.CoreV1().ServiceAccounts(podnet.Namespace).Create(ctx, &v1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{
			Name: podnet.Account(r), Annotations: map[string]string{claimNode: c.node, claimMachine: machine},
		}}, metav1.CreateOptions{})
		held[r] = claim
		return claim, err
	}
	return nil, nil
}

// token returns a token that is bound to the claim. It is renewed after a tenth of its life, so
// the machine does without a kubelet for the rest. An API server may grant less than tokenLife.
func (c *claims) token(ctx context.Context, claim *v1.ServiceAccount) (string, error) {
	if token := c.tokens[claim.UID]; time.Now().Before(token.renew) {
		return token.text, nil
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	// A node may ask only for its pods' tokens.
	granted, err := accountOf(c.client).CoreV1().ServiceAccounts(podnet.Namespace).CreateToken(ctx, claim.Name, &authenticationv1.TokenRequest{
		Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: ptr.To(int64(tokenLife.Seconds()))},
	}, metav1.CreateOptions{})
	if err != nil {
		return "", fmt.Errorf("asking for a machine's token: %w", err)
	}
	c.tokens[claim.UID] = machineToken{granted.Status.Token, time.Now().Add(time.Until(granted.Status.ExpirationTimestamp.Time) / 10)}
	return granted.Status.Token, nil
}

// findDirect asks each agent, through the tunnel, which address this process comes from. Only
// under the kubelet's own address can it reach pods whatever their policies.
func (n *podNetwork) findDirect(ctx context.Context, members []backend.Member, port int) {
	if !n.address.Is4() || n.address.IsLoopback() {
		return
	}
	const patience, atOnce = 2 * time.Second, 256
	var group errgroup.Group
	group.SetLimit(atOnce)
	for i, m := range members {
		if !m.Ready {
			continue
		}
		group.Go(func() error {
			conn, err := (&net.Dialer{Timeout: patience}).DialContext(ctx, "tcp", netip.AddrPortFrom(podnet.Gateway(m.Range), uint16(port)).String())
			if err != nil {
				return err
			}
			defer conn.Close()
			_ = conn.SetDeadline(time.Now().Add(patience)) // It fails only on a closed connection.
			seen, err := io.ReadAll(io.LimitReader(conn, 64))
			members[i].Direct = string(seen) == n.address.String()
			return err
		})
	}
	_ = group.Wait() // A machine that does not answer is reached through the back end.
}
