package main

import (
	"context"
	"log/slog"
	"time"

	vknode "github.com/virtual-kubelet/virtual-kubelet/node"
	"github.com/virtual-kubelet/virtual-kubelet/node/nodeutil"
	"golang.org/x/sync/errgroup"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/podbridge/podbridge/provider"
	"github.com/podbridge/podbridge/web"
)

const nodeInterval = 15 * time.Second

// startNode registers the node, and keeps its capacity and conditions up to date.
func startNode(ctx context.Context, group *errgroup.Group, o *options, c *cluster, p web.Node) error {
	node := refreshed(ctx, newNode(o), p)
	updates := vknode.NewNaiveNodeProvider()
	controller, err := vknode.NewNodeController(updates, node.DeepCopy(), c.client.CoreV1().Nodes(),
		vknode.WithNodeEnableLeaseV1(nodeutil.NodeLeaseV1Client(c.client), vknode.DefaultLeaseDuration))
	if err != nil {
		return err
	}
	group.Go(func() error { return controller.Run(ctx) })
	go wait.UntilWithContext(ctx, func(ctx context.Context) {
		next := refreshed(ctx, node, p)
		if !equality.Semantic.DeepEqual(node, next) && updates.UpdateStatus(ctx, next.DeepCopy()) == nil {
			node = next
		}
	}, nodeInterval)
	return await(ctx, controller.Ready())
}

func newNode(o *options) *v1.Node {
	return &v1.Node{
		ObjectMeta: metav1.ObjectMeta{
			Name:   o.node,
			Labels: map[string]string{"type": "virtual-kubelet", v1.LabelHostname: o.node, v1.LabelOSStable: "linux"},
		},
		// Only pods that ask for this node come to it.
		Spec: v1.NodeSpec{Taints: []v1.Taint{{Key: "virtual-kubelet.io/provider", Value: o.backend, Effect: v1.TaintEffectNoSchedule}}},
		Status: v1.NodeStatus{
			NodeInfo: v1.NodeSystemInfo{OperatingSystem: "linux"},
			// The API server comes here for logs and exec, also if a broker runs the pods.
			Addresses:       []v1.NodeAddress{{Type: v1.NodeInternalIP, Address: o.listen.Addr().String()}},
			DaemonEndpoints: v1.NodeDaemonEndpoints{KubeletEndpoint: v1.DaemonEndpoint{Port: int32(o.listen.Port())}},
		},
	}
}

// refreshed returns a copy of node with what the provider says now.
func refreshed(ctx context.Context, node *v1.Node, p web.Node) *v1.Node {
	node = node.DeepCopy()
	if capacity, err := p.Capacity(ctx); err == nil {
		node.Status.Capacity, node.Status.Allocatable = capacity, capacity
	} else {
		slog.Warn("asking for the node's capacity failed", "error", err)
	}
	conditions, err := p.NodeConditions(ctx)
	if err != nil {
		down := v1.NodeCondition{Type: v1.NodeReady, Status: v1.ConditionFalse, Reason: provider.ReasonBackendUnavailable, Message: err.Error(), LastTransitionTime: metav1.Now()}
		if was := node.Status.Conditions; len(was) == 1 && was[0].Reason == down.Reason {
			down.LastTransitionTime = was[0].LastTransitionTime
		}
		conditions = []v1.NodeCondition{down}
	}
	for i := range conditions {
		conditions[i].LastHeartbeatTime = metav1.Time{} // It is virtual-kubelet's to set, and no news.
	}
	node.Status.Conditions = conditions
	return node
}
