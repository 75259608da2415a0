package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net/netip"
	"sync/atomic"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/podnet"
	"github.com/podbridge/podbridge/internal/retry"
	"github.com/podbridge/podbridge/provider"
)

const (
	reasonNetworkReady      = "NetworkReady"
	reasonNetworkNotReady   = "NetworkNotReady"
	reasonNetworkNotUsed    = "NetworkNotUsed"
	reasonNetworkNotRemoved = "NetworkNotRemoved"

	// networkInterval is the time between two looks at the machines. It is a third of that while pods wait.
	networkInterval = 9 * time.Second
	// joinTime is how long a machine may take to join before an event says that it has not.
	joinTime = 30 * time.Second
)

// podNetwork joins the back end's machines to the pod network, while that is installed.
type podNetwork struct {
	caches  *caches
	backend backend.Networker
	claims  claims
	cluster types.UID
	// apiServer is the setting node.apiServer.
	apiServer string
	// foundAPIServer stands in for it.
	foundAPIServer string
	// address is the kubelet's, if this process is one. Policies let that address reach every pod.
	address  netip.Addr
	borrowed borrowedAddress
	setDNS   func(servers []string, domain string)
	event    func(provider.Event)
	logger   *slog.Logger

	state atomic.Pointer[networkState]
	// changed tells that the network may have been installed or removed.
	changed chan struct{}
	// told holds the latest event on each subject, and since when a machine has not been ready.
	told     map[string]string
	notReady map[string]time.Time
	wasUsed  bool
}

// networkState is what pods need to know. The zero value says that the network is not used.
type networkState struct {
	used bool
	// pool is not valid until the settings have been read.
	pool netip.Prefix
	// blocked says why no new pod can start.
	blocked error
}

// An unusedError says why the node does without a network that is installed.
type unusedError struct{ error }

// newPodNetwork returns one that is never used if the back end has no machines to join.
func (p *Provider) newPodNetwork(cluster types.UID) *podNetwork {
	n := &podNetwork{
		caches: p.caches, claims: claims{client: p.client, node: p.cfg.nodeName(), tokens: map[types.UID]machineToken{}},
		cluster: cluster, apiServer: p.cfg.Provider.Node.APIServer, borrowed: borrowedAddress{certified: p.cfg.certifies},
		setDNS: func(servers []string, domain string) { p.local.SetClusterDNS(servers, domain) }, event: p.events.add, logger: p.cfg.Logger,
		changed: make(chan struct{}, 1), told: map[string]string{},
	}
	n.backend, _ = p.backend.(backend.Networker)
	n.state.Store(&networkState{})
	return n
}

// admit reports whether a new pod joins the network, and returns an error if it must wait for that.
func (n *podNetwork) admit() (joins bool, _ error) {
	state := n.state.Load()
	if state.blocked != nil {
		return true, &podbridge.Error{Kind: podbridge.ErrTransient, Reason: reasonNetworkNotReady, Message: "the pod network is not ready: " + state.blocked.Error()}
	}
	return state.used, nil
}

// covers reports whether the network enforces policies for a pod, or will once that has started.
func (n *podNetwork) covers(pod *v1.Pod) bool {
	state := n.state.Load()
	address, _ := netip.ParseAddr(pod.Status.PodIP)
	return state.used && (pod.Status.Phase != v1.PodRunning || !state.pool.IsValid() || state.pool.Contains(address))
}

func (n *podNetwork) installed() bool {
	_, err := n.caches.services().Lister().Services(podnet.Namespace).Get(podnet.Agent)
	return err == nil
}

// start returns the work to do for as long as the host leads. The caches must be full. If the
// network is installed, new pods wait from now on until it is known whether they can join.
func (n *podNetwork) start(ctx context.Context) (run func() error, _ error) {
	if n.backend == nil {
		return func() error { return nil }, nil
	}
	n.noticeInstalled()
	n.keepAddress(ctx)
	_, err := n.caches.services().Informer().AddEventHandler(namespaceEvents(func(namespace string) {
		if namespace == podnet.Namespace {
			select {
			case n.changed <- struct{}{}:
			default:
			}
		}
	}))
	return func() error {
		for ctx.Err() == nil {
			retry.Await(ctx, n.changed, n.sync(ctx))
		}
		return nil
	}, err
}

func (n *podNetwork) noticeInstalled() {
	if n.installed() && !n.state.Load().used && n.told[reasonNetworkNotUsed] == "" {
		n.state.Store(&networkState{used: true, blocked: errors.New("it is being set up")})
	}
}

// sync returns the time until it is due again.
func (n *podNetwork) sync(ctx context.Context) time.Duration {
	if !n.installed() {
		return n.leave(ctx)
	}
	n.noticeInstalled()
	before := *n.state.Load()
	state, err := n.join(ctx)
	switch {
	case ctx.Err() != nil:
	case errors.As(err, &unusedError{}) && !before.pool.IsValid():
		n.state.Store(&networkState{})
		n.borrowed.current.Store(nil)
		n.tell(reasonNetworkNotUsed, v1.EventTypeWarning, reasonNetworkNotUsed, "This node's pods stay outside the pod network: "+err.Error())
		return networkInterval
	case err != nil:
		// What is set up goes on working, so pods wait only if they did before.
		n.logger.Warn("setting up the pod network failed", "error", err)
		if before.blocked != nil {
			before.blocked = err
			n.state.Store(&before)
		}
	default:
		delete(n.told, reasonNetworkNotUsed)
		n.state.Store(&state)
	}
	if n.state.Load().blocked != nil {
		return networkInterval / 3
	}
	return networkInterval
}

// leave removes the node's agents. It also runs once at the start, since the network may have
// been removed while no host ran.
func (n *podNetwork) leave(ctx context.Context) time.Duration {
	if n.state.Swap(&networkState{}).used {
		n.setDNS(nil, "")
		clear(n.told)
		n.borrowed.current.Store(nil)
		n.wasUsed = true
	}
	delete(n.told, reasonNetworkNotUsed)
	_, err := n.backend.SetNetwork(ctx, backend.Network{ClusterUID: n.cluster})
	if err == nil {
		return math.MaxInt64
	}
	if n.wasUsed && ctx.Err() == nil {
		n.tell(reasonNetworkNotRemoved, v1.EventTypeWarning, reasonNetworkNotRemoved, "Removing the pod network has failed, and is tried again: "+err.Error())
	}
	return networkInterval * 3
}

// join brings the claims and the agents in line with the machines.
func (n *podNetwork) join(ctx context.Context) (networkState, error) {
	if err := backend.CheckLease(ctx); err != nil {
		return networkState{}, err
	}
	machines, err := n.backend.Machines(ctx)
	if podbridge.KindOf(err) == podbridge.ErrUnsupported {
		err = unusedError{err}
	}
	if err != nil {
		return networkState{}, err
	}
	found, err := n.discover(ctx)
	var wrong settingError
	switch {
	case apierrors.IsForbidden(err):
		return networkState{}, unusedError{fmt.Errorf("network.yaml does not name this node: %w", err)}
	case errors.As(err, &wrong):
		n.tell("settings", v1.EventTypeWarning, reasonNetworkNotReady, "New pods wait, because "+wrong.Error())
		return networkState{used: true, pool: n.state.Load().pool, blocked: wrong}, nil
	case err != nil:
		return networkState{}, err
	}
	delete(n.told, "settings")
	n.setDNS(found.dns, found.domain)

	network := backend.Network{ClusterUID: n.cluster, Image: found.image, MTU: found.MTU, CNIConfigDir: found.CNIConfigDir}
	problems, err := n.members(ctx, found, machines, &network)
	if err != nil {
		return networkState{}, err
	}
	failures, err := n.backend.SetNetwork(ctx, network)
	if err != nil {
		return networkState{}, err
	}
	n.borrowAddress(ctx, network.Members)
	for machine, failure := range failures {
		if problem := problems[machine]; problem != nil {
			failure = fmt.Errorf("%w; %w", problem, failure)
		}
		problems[machine] = failure
	}
	return networkState{used: true, pool: found.Pool, blocked: n.report(machines, found.peers, problems)}, nil
}

// report tells of each machine and node whose state has changed. It returns an error unless some
// machine can take pods.
func (n *podNetwork) report(machines []backend.Machine, peers []podnet.Peer, problems map[string]error) error {
	for _, peer := range peers {
		if subject := "node " + peer.Spec.Node; peer.Status.Ready {
			delete(n.told, subject)
		} else if peer.Spec.Node != "" {
			n.tell(subject, v1.EventTypeWarning, reasonNetworkNotReady, fmt.Sprintf("The node %s can't join the pod network: %s", peer.Spec.Node, peer.Status.Problem))
		}
	}
	blocked, ready := errors.New("the back end has no machine that could take pods"), false
	notReady := map[string]time.Time{}
	for _, m := range machines {
		subject, problem := "machine "+m.ID, problems[m.ID]
		switch {
		case !m.Usable:
		case problem == nil:
			ready = true
			n.tell(subject, v1.EventTypeNormal, reasonNetworkReady, fmt.Sprintf("The machine %s has joined the pod network.", m.Name))
		default:
			blocked = fmt.Errorf("the machine %s has not joined: %w", m.Name, problem)
			if notReady[m.ID] = cmp.Or(n.notReady[m.ID], time.Now()); time.Since(notReady[m.ID]) > joinTime {
				n.tell(subject, v1.EventTypeWarning, reasonNetworkNotReady, fmt.Sprintf("The machine %s takes no pods, since it has not joined the pod network: %v", m.Name, problem))
			}
		}
	}
	if n.notReady = notReady; ready {
		return nil
	}
	return blocked
}

// tell gives the node an event, unless that was the last one on its subject.
func (n *podNetwork) tell(subject, kind, reason, message string) {
	if n.told[subject] != message {
		n.told[subject] = message
		n.logger.Info(reason, "message", message)
		n.event(provider.Event{Type: kind, Reason: reason, Message: message})
	}
}
