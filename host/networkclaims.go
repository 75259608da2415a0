package host

import (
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
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/podnet"
)

// These annotations of a claim say whose it is.
const claimNode, claimMachine = "podbridge/node", "podbridge/machine"

// claims keeps the node's claims on ranges. A claim is a ServiceAccount that is named after its range.
type claims struct {
	client kubernetes.Interface
	node   string
	// tokens holds the Secret of each claim, once the cluster has filled that in.
	tokens map[types.UID]*v1.Secret
}

// members returns the machines that have a range and a token, and why machines are not ready.
func (n *podNetwork) members(ctx context.Context, found *networkFacts, machines []backend.Machine) ([]backend.Member, map[string]error, error) {
	held, err := n.claims.release(ctx, found, machines)
	if err != nil {
		return nil, nil, err
	}
	own, problems, tokens := map[string]*v1.ServiceAccount{}, map[string]error{}, map[types.UID]*v1.Secret{}
	for _, claim := range held {
		if claim.Annotations[claimNode] == n.claims.node {
			own[claim.Annotations[claimMachine]] = claim
		}
	}
	peers := map[string]podnet.Peer{}
	for _, peer := range found.peers {
		peers[peer.Spec.Machine+" "+peer.Spec.Range] = peer
	}
	var members []backend.Member
	for _, m := range machines {
		claim := own[m.ID]
		if claim == nil && m.Usable {
			if claim, err = n.claims.claim(ctx, found.Pool, held, m.ID); err != nil {
				return nil, nil, err
			}
		}
		if claim == nil {
			problems[m.ID] = fmt.Errorf("the pool %s has no free range", found.Pool)
			continue
		}
		secret, err := n.claims.token(ctx, claim)
		if err != nil {
			return nil, nil, err
		}
		if len(secret.Data[v1.ServiceAccountTokenKey]) == 0 {
			problems[m.ID] = fmt.Errorf("the controller manager has not filled in the Secret %s/%s", secret.Namespace, secret.Name)
			continue
		}
		tokens[claim.UID] = secret
		member := n.member(found, m, claim, secret)
		switch peer, exists := peers[m.ID+" "+member.Range.String()]; {
		case !exists:
			problems[m.ID] = fmt.Errorf("its agent has not reported to the API server at %s", found.APIServer)
		case !peer.Status.Ready:
			problems[m.ID] = errors.New(peer.Status.Problem)
		}
		member.Ready = problems[m.ID] == nil
		members = append(members, member)
	}
	n.claims.tokens = tokens
	n.findDirect(ctx, members, found.Port)
	return members, problems, nil
}

func (n *podNetwork) member(found *networkFacts, m backend.Machine, claim *v1.ServiceAccount, secret *v1.Secret) backend.Member {
	r, _ := podnet.RangeOf(claim.Name)
	env := maps.Clone(found.env)
	maps.Copy(env, map[string]string{
		podnet.EnvNode: n.claims.node, podnet.EnvMachine: m.ID, podnet.EnvRange: r.String(),
		podnet.EnvAPIServer: found.APIServer, podnet.EnvCA: string(secret.Data[v1.ServiceAccountRootCAKey]),
	})
	return backend.Member{Machine: m, Range: r, Env: env, Token: string(secret.Data[v1.ServiceAccountTokenKey])}
}

// release deletes the node's claims for machines that are gone, or outside the pool, and then the
// Peers that no claim backs. It returns the claims of all nodes that remain.
func (c *claims) release(ctx context.Context, found *networkFacts, machines []backend.Machine) (map[netip.Prefix]*v1.ServiceAccount, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	// These are listed after the Peers, so a new Peer's claim is among them.
	accounts := c.client.CoreV1().ServiceAccounts(podnet.Namespace)
	list, err := accounts.List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	held := map[netip.Prefix]*v1.ServiceAccount{}
	for _, claim := range list.Items {
		r, isClaim := podnet.RangeOf(claim.Name)
		exists := slices.ContainsFunc(machines, func(m backend.Machine) bool { return m.ID == claim.Annotations[claimMachine] })
		switch {
		case !isClaim:
		case claim.Annotations[claimNode] != c.node || exists && found.Pool.Contains(r.Addr()):
			held[r] = &claim
		default:
			if err := accounts.Delete(ctx, claim.Name, *metav1.NewPreconditionDeleteOptions(string(claim.UID))); err != nil {
				return nil, err
			}
		}
	}
	for _, peer := range found.peers {
		if claim := held[peer.Range()]; peer.Spec.Node == "" && (claim == nil || claim.Annotations[claimMachine] != peer.Spec.Machine) {
			if _, err := c.client.CoreV1().RESTClient().Delete().AbsPath(peersPath, peer.Name).SetHeader("Accept", "application/json").DoRaw(ctx); err != nil && !apierrors.IsNotFound(err) {
				return nil, err
			}
		}
	}
	return held, nil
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

// token returns the Secret with a claim's token. That does not expire, so a machine can reboot
// while no kubelet runs. It ends with the claim.
func (c *claims) token(ctx context.Context, claim *v1.ServiceAccount) (*v1.Secret, error) {
	if secret := c.tokens[claim.UID]; secret != nil {
		return secret, nil
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	secrets, name := c.client.CoreV1().Secrets(podnet.Namespace), claim.Name+"-"+string(claim.UID)
	secret, err := secrets.Get(ctx, name, metav1.GetOptions{})
	if !apierrors.IsNotFound(err) {
		return secret, err
	}
	return secrets.Create(ctx, &v1.Secret{Type: v1.SecretTypeServiceAccountToken, ObjectMeta: metav1.ObjectMeta{
		Name: name, Annotations: map[string]string{v1.ServiceAccountNameKey: claim.Name, v1.ServiceAccountUIDKey: string(claim.UID)},
	}}, metav1.CreateOptions{})
}

// findDirect asks each agent, through the tunnel, which address this process comes from. Only
// under the node's own address can it reach pods whatever their policies.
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
