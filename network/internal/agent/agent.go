//go:build linux

// Package agent joins one network stack to the pod network: an ordinary node's, or that of a
// back end's machine.
//
// All that carries traffic is in the kernel, and an agent that stops leaves it there. The next
// one takes it over. Only wireguard-go, where it is needed, ends with its agent.
package agent

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/netip"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/connrotation"

	"github.com/podbridge/podbridge/internal/podnet"
	"github.com/podbridge/podbridge/internal/retry"
	"github.com/podbridge/podbridge/network/internal/firewall"
	"github.com/podbridge/podbridge/network/internal/tunnel"
)

const (
	// checkInterval is the time between two looks at the device and the machine's address.
	checkInterval = 2 * time.Second
	// repairInterval is the time between two writes of the rules, which others may have removed.
	repairInterval = 30 * time.Second
	requestTimeout = 10 * time.Second
)

// A Part is something that a machine needs beside the tunnel, before it can take pods.
type Part interface {
	// Run works until ctx ends. An error ends the agent. It leaves its rules in place.
	Run(ctx context.Context, cluster Cluster) error
	// Check returns what is not yet in order. It is called again and again, once all
	// the parts before it are in order.
	Check() error
	// Remove undoes what the part has done to the machine.
	Remove() error
}

// A Guard is a part that must act before the machine carries any of its pods' traffic.
type Guard interface {
	Part
	Guard() error
}

// Cluster is a part's view of the cluster.
type Cluster struct {
	Client kubernetes.Interface
	// Node returns the agent's node, or nil while that is not known.
	Node func() *v1.Node
}

type agent struct {
	Config
	Cluster
	parts   []Part
	dialer  *connrotation.Dialer
	records *records
	peers   *peers
	// failure is the error of the first part that has ended.
	failure atomic.Pointer[error]

	key      wgtypes.Key
	tunnel   *tunnel.Tunnel
	repaired time.Time
}

// Run keeps the machine in the network until ctx ends. If the network has been removed from the
// cluster by then, it also removes it from the machine.
func Run(ctx context.Context, cfg Config, parts ...Part) error {
	held, err := lock()
	if err != nil {
		return err
	}
	defer held.Close()
	a := &agent{Config: cfg, parts: parts, dialer: connrotation.NewDialer((&net.Dialer{Timeout: requestTimeout}).DialContext)}
	a.API = rest.CopyConfig(cfg.API)
	a.API.Dial = a.dialer.DialContext
	if a.Client, err = kubernetes.NewForConfig(a.API); err != nil {
		return err
	}
	err = a.run(ctx)
	if a.tunnel != nil {
		a.tunnel.Close()
	}
	switch {
	case ctx.Err() == nil:
		return err
	case a.dismissed(context.WithoutCancel(ctx)):
		slog.Info("the network has been removed, so its devices and rules go")
		return remove(parts)
	}
	return nil
}

// Remove removes the network's devices and rules from a machine on which no agent runs.
func Remove(parts ...Part) error {
	held, err := lock()
	if err != nil {
		return err
	}
	defer held.Close()
	return remove(parts)
}

func remove(parts []Part) error {
	err := tunnel.DeleteLink(podnet.Tunnel)
	for _, part := range parts {
		err = errors.Join(err, part.Remove())
	}
	return errors.Join(err, firewall.Remove())
}

// lock takes an abstract socket, of which a network stack has one of each name.
func lock() (io.Closer, error) {
	listener, err := net.Listen("unix", "@"+podnet.Namespace)
	if err != nil {
		return nil, fmt.Errorf("another agent runs on this machine, which can serve only one node: %w", err)
	}
	return listener, nil
}

// dismissed reports whether the API server says that the network, or this agent's part in it, is gone.
func (a *agent) dismissed(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	_, err := a.Client.CoreV1().Services(podnet.Namespace).Get(ctx, podnet.Agent, metav1.GetOptions{})
	if err == nil && a.OnMachine() {
		// The API server accepts a token for some seconds after its account has gone.
		_, err = a.Client.CoreV1().ServiceAccounts(podnet.Namespace).Get(ctx, podnet.Account(a.Range), metav1.GetOptions{})
	}
	return apierrors.IsNotFound(err) || apierrors.IsUnauthorized(err) && !a.tokenHasExpired() || apierrors.IsForbidden(err)
}

func (a *agent) run(ctx context.Context) (err error) {
	for _, part := range a.parts {
		if guard, ok := part.(Guard); ok {
			if err := guard.Guard(); err != nil {
				return err
			}
		}
	}
	if a.key, err = tunnel.PrivateKey(); err != nil {
		return err
	}
	client, err := dynamic.NewForConfig(a.API)
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	a.Cluster.Node = watchNode(ctx, a.Client, a.Config.Node)
	for _, part := range a.parts {
		group.Go(func() error { return a.runPart(ctx, part) })
	}
	group.Go(func() (err error) {
		if !a.OnMachine() {
			if a.Range, err = awaitPodCIDR(ctx, a.Cluster.Node); err != nil {
				return err
			}
		}
		a.peers = newPeers(&a.Config)
		if a.records, err = watchRecords(ctx, client, a.peers); err != nil {
			return err
		}
		return a.keep(ctx)
	})
	return group.Wait()
}

// runPart leaves time for a part's error to reach the agent's record, before it ends the agent.
func (a *agent) runPart(ctx context.Context, part Part) error {
	err := part.Run(ctx, a.Cluster)
	if err != nil && a.failure.CompareAndSwap(nil, &err) {
		retry.Sleep(ctx, requestTimeout)
	}
	return err
}

// keep holds the machine in order, and its record up to date.
func (a *agent) keep(ctx context.Context) error {
	var told podnet.PeerStatus
	var last netip.AddrPort
	for ctx.Err() == nil {
		endpoint, err := a.endpoint(ctx)
		if err == nil {
			if last.IsValid() && endpoint != last {
				a.dialer.CloseAll() // Those from the old address would take most of a minute to fail.
			}
			last, err = endpoint, a.sync()
		}
		record := a.record(endpoint, err)
		if record.Status != told {
			told = record.Status
			slog.Info("the state has changed", "ready", told.Ready, "problem", told.Problem)
		}
		if err := a.records.publish(ctx, record); err != nil && ctx.Err() == nil {
			slog.Warn("writing the Peer failed", "error", err)
		}
		retry.Sleep(ctx, checkInterval)
	}
	return ctx.Err()
}

// sync returns the first thing that keeps the machine from taking pods.
func (a *agent) sync() error {
	if failure := a.failure.Load(); failure != nil {
		return *failure
	}
	intact := a.tunnel != nil && a.tunnel.Intact()
	if !intact || time.Since(a.repaired) > repairInterval {
		if err := a.repair(intact); err != nil {
			return err
		}
		a.repaired = time.Now()
	}
	if err := a.peers.check(); err != nil {
		return err
	}
	for _, part := range a.parts {
		if err := part.Check(); err != nil {
			return err
		}
	}
	return nil
}

func (a *agent) repair(intact bool) (err error) {
	local, err := readLocalNetworks()
	if err != nil {
		return err
	}
	if err := local.checkPool(&a.Config); err != nil {
		return err
	}
	a.peers.avoid(local)
	if err := errors.Join(Sysctl("net/ipv4/ip_forward"), firewall.Translate(a.Range, !a.OnMachine()), firewall.Forward(a.Range)); err != nil || intact {
		return err
	}
	if a.tunnel != nil {
		a.peers.use(nil)
		a.tunnel.Close()
	}
	if a.tunnel, err = tunnel.Open(tunnel.Config{PrivateKey: a.key, Port: a.Port, MTU: a.MTU, Address: a.address(), Pool: a.Pool}); err != nil {
		return err
	}
	slog.Info("the tunnel is up", "range", a.Range, "kernel", a.tunnel.InKernel())
	a.peers.use(a.tunnel)
	return nil
}

// address returns the machine's own address in the tunnel. On an ordinary node that is the
// first of the range, which no CNI gives to a pod or a bridge.
func (a *agent) address() netip.Addr {
	if a.OnMachine() {
		return podnet.Gateway(a.Range)
	}
	return a.Range.Addr()
}
