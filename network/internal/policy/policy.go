//go:build linux

// Package policy enforces NetworkPolicies on a machine, with kube-network-policies.
//
// That controller learns a pod's address from the API server, some time after the pod can send.
// So this package holds back every address until the controller has what it needs to judge it.
package policy

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"sync/atomic"
	"time"

	"github.com/google/nftables"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/informers"
	networkinglisters "k8s.io/client-go/listers/networking/v1"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/kube-network-policies/pkg/networkpolicy"

	"github.com/podbridge/podbridge/network/internal/agent"
	"github.com/podbridge/podbridge/network/internal/firewall"
)

const (
	// queue is the number of the controller's netfilter queue.
	queue = 5183
	// onMachine is both the name and the only value of the index of this machine's pods.
	onMachine = "machine"

	// retryInterval is the time between two looks at the controller's rules while they lag, and
	// repairInterval while they don't.
	retryInterval, repairInterval = 50 * time.Millisecond, 10 * time.Second
	// patience is how long the controller may lag before the agent ends, to start afresh.
	patience = time.Minute
)

// The controller queues the first packet of each connection of the addresses in this set.
var (
	table  = &nftables.Table{Family: nftables.TableFamilyINet, Name: "podbridge-policy"}
	judged = &nftables.Set{Table: table, Name: "podips-v4"}
)

// Enforcer is an agent.Guard.
type Enforcer struct {
	Config *agent.Config

	pods     cache.Indexer
	policies networkinglisters.NetworkPolicyLister
	waiting  *waitingRoom
	// node is set before working is, and kubelet holds its address.
	node    func() *v1.Node
	kubelet atomic.Pointer[netip.Addr]
	working atomic.Bool
}

// Guard holds back all pods that no earlier agent has admitted. It needs no API server.
func (e *Enforcer) Guard() error { return firewall.HoldUnknown(e.Config.Range) }

// Run enforces policies. When it has ended, pods that a policy selects get no new connections.
func (e *Enforcer) Run(ctx context.Context, cluster agent.Cluster) (err error) {
	if e.waiting, err = openWaitingRoom(ctx, e.Config.Range); err != nil {
		return err
	}
	all := informers.NewSharedInformerFactory(cluster.Client, 0)
	// A finished pod keeps its address in its status, though another may have it by now.
	unfinished := informers.NewSharedInformerFactoryWithOptions(cluster.Client, 0, informers.WithTweakListOptions(func(opts *metav1.ListOptions) {
		opts.FieldSelector = "status.phase!=Succeeded,status.phase!=Failed"
	}))
	pods, policies := unfinished.Core().V1().Pods(), all.Networking().V1().NetworkPolicies()
	// NRI stays on, though it has no runtime to talk to. Without it, v0.8.0 panics on an address that no pod has.
	controller, err := networkpolicy.NewController(cluster.Client, allowingNode{policies, e}, all.Core().V1().Namespaces(), pods,
		nil, nil, nil, nil, networkpolicy.Config{NodeName: e.Config.Node, QueueID: queue, NFTableName: table.Name, NetfilterBug1766Fix: true})
	if err != nil {
		return err
	}
	e.pods, e.policies, e.node = pods.Informer().GetIndexer(), policies.Lister(), cluster.Node
	changed, err := e.follow(pods.Informer(), policies.Informer())
	if err != nil {
		return err
	}
	all.Start(ctx.Done())
	unfinished.Start(ctx.Done())
	all.WaitForCacheSync(ctx.Done())
	unfinished.WaitForCacheSync(ctx.Done())

	failed := make(chan error, 1)
	// The controller would delete its rules when its context ends, and so let everything through.
	go func() { failed <- controller.Run(context.WithoutCancel(ctx)) }()
	for inStep := time.Now(); ctx.Err() == nil; {
		pause := retryInterval
		if err := e.admit(); err == nil {
			e.working.Store(true)
			inStep, pause = time.Now(), repairInterval
		} else if time.Since(inStep) > patience {
			return fmt.Errorf("enforcing NetworkPolicies: %w", err)
		}
		select {
		case err := <-failed:
			_ = e.admit() // The controller has deleted its rules, so this holds back the pods that it judged.
			return fmt.Errorf("enforcing NetworkPolicies: %w", err)
		case <-ctx.Done():
		case <-changed:
		case <-time.After(pause):
		}
	}
	return nil
}

// follow returns a channel that tells of changes to policies, and to the machine's pods.
func (e *Enforcer) follow(pods, policies cache.SharedIndexInformer) (<-chan struct{}, error) {
	changed := make(chan struct{}, 1)
	tell := func(object any) {
		if pod, ok := object.(*v1.Pod); !ok || pod.Spec.NodeName == e.Config.Node {
			select {
			case changed <- struct{}{}:
			default:
			}
		}
	}
	handler := cache.ResourceEventHandlerFuncs{AddFunc: tell, UpdateFunc: func(_, object any) { tell(object) }, DeleteFunc: tell}
	_, podsErr := pods.AddEventHandler(handler)
	_, policiesErr := policies.AddEventHandler(handler)
	return changed, errors.Join(podsErr, policiesErr, pods.SetTransform(e.trim), pods.AddIndexers(cache.Indexers{
		onMachine: func(object any) ([]string, error) {
			if pod := object.(*v1.Pod); pod.Spec.NodeName == e.Config.Node && e.Config.Range.Contains(addressOf(pod)) {
				return []string{onMachine}, nil
			}
			return nil, nil
		},
	}))
}

// admit lets through the pods that the controller judges, and those that no policy selects. It
// returns an error if the controller lags.
func (e *Enforcer) admit() error {
	elements, lag := new(nftables.Conn).GetSetElements(judged)
	known := sets.New[netip.Addr]()
	for _, element := range elements {
		address, _ := netip.AddrFromSlice(element.Key)
		known.Insert(address)
	}
	pods, _ := e.pods.ByIndex(onMachine, onMachine) // The index exists.
	admitted := sets.New[netip.Addr]()
	for _, object := range pods {
		if pod := object.(*v1.Pod); known.Has(addressOf(pod)) || !e.selected(pod) {
			admitted.Insert(addressOf(pod))
		} else {
			lag = fmt.Errorf("the controller has no rule for the pod %s/%s", pod.Namespace, pod.Name)
		}
	}
	e.waiting.admit(admitted)
	return errors.Join(firewall.Admit(e.Config.Range, admitted.UnsortedList()), lag)
}

func (e *Enforcer) selected(pod *v1.Pod) bool {
	policies, _ := e.policies.NetworkPolicies(pod.Namespace).List(labels.Everything()) // A cache can't fail.
	for _, policy := range policies {
		if selector, err := metav1.LabelSelectorAsSelector(&policy.Spec.PodSelector); err == nil && selector.Matches(labels.Set(pod.Labels)) {
			return true
		}
	}
	return false
}

// Check returns an error until policies are enforced. It also follows the kubelet's address.
func (e *Enforcer) Check() error {
	if !e.working.Load() {
		return errors.New("NetworkPolicies are not enforced yet")
	}
	e.kubelet.Store(kubeletAddress(e.node()))
	return nil
}

// Remove deletes the controller's rules.
func (*Enforcer) Remove() error { return firewall.DeleteTable(table.Family, table.Name) }
