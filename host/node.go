package host

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/provider"
)

const nodeInterval = 15 * time.Second

var (
	// newestKubelet is the release whose API types this module is built with.
	newestKubelet = version.MustParseSemantic("1.37.0")
	// declaredFeaturesSince is the first release that knows status.declaredFeatures.
	declaredFeaturesSince = version.MustParseSemantic("1.35.0")
	// resizeFeatures are what an API server asks of a node before it admits a resize of a
	// Guaranteed pod's CPU, or of an init container. They are sorted, as it demands.
	resizeFeatures = []string{"GuaranteedQoSPodCPUResize", "InPlacePodVerticalScalingInitContainers"}
)

// kubeletVersion returns the API server's release, up to newestKubelet. Tools refuse a
// kubelet that is newer than its API server, and admission fails on a version that it
// can't parse.
func (p *Provider) kubeletVersion() (*version.Version, error) {
	info, err := p.client.Discovery().ServerVersion()
	if err != nil {
		return nil, fmt.Errorf("asking the API server for its version: %w", err)
	}
	server, err := version.ParseGeneric(info.GitVersion)
	if err != nil {
		return nil, fmt.Errorf("the API server's version: %w", err)
	}
	if server.AtLeast(newestKubelet) {
		return newestKubelet, nil
	}
	return server, nil
}

// describe adds to a node all that does not change while it runs.
func (p *Provider) describe(node *v1.Node) {
	cfg := &p.cfg
	if node.Labels == nil {
		node.Labels = map[string]string{}
	}
	maps.Copy(node.Labels, map[string]string{
		"type": "virtual-kubelet", v1.LabelHostname: node.Name, v1.LabelOSStable: "linux", v1.LabelArchStable: cfg.Source.Architecture,
	})
	maps.Copy(node.Labels, cfg.Labels)
	for _, taint := range cfg.Taints {
		if !slices.ContainsFunc(node.Spec.Taints, func(t v1.Taint) bool { return t.MatchTaint(&taint) }) {
			node.Spec.Taints = append(node.Spec.Taints, taint)
		}
	}
	// Until the back end answers there is no room. Without a list, the heartbeat would also
	// remove what others have added.
	noRoom := v1.ResourceList{v1.ResourcePods: {}}
	node.Status = v1.NodeStatus{
		Capacity: noRoom, Allocatable: noRoom,
		NodeInfo: v1.NodeSystemInfo{
			OperatingSystem:         "linux",
			Architecture:            cfg.Source.Architecture,
			OSImage:                 "podbridge",
			ContainerRuntimeVersion: cfg.BackendName + "://podbridge",
			KubeletVersion:          "v" + p.version.String() + "+podbridge",
		},
		Addresses:       p.addresses(),
		DaemonEndpoints: v1.NodeDaemonEndpoints{KubeletEndpoint: v1.DaemonEndpoint{Port: int32(cfg.Listen.Port())}},
	}
	resizes := p.local != nil && p.local.Duties().Has(podbridge.DutyResize)
	if resizes && p.version.AtLeast(declaredFeaturesSince) {
		node.Status.DeclaredFeatures = slices.Clone(resizeFeatures)
	}
}

// Ping lets the node's lease be renewed for as long as this process runs. A back end that
// is away shows in the Ready condition.
func (p *Provider) Ping(ctx context.Context) error { return ctx.Err() }

// NotifyNodeStatus has notify called whenever the node's capacity or conditions change,
// until ctx ends.
func (p *Provider) NotifyNodeStatus(ctx context.Context, notify func(*v1.Node)) {
	// The node controller is about to register this very object. Without its conditions,
	// a restart would take the Ready condition off the node for a moment.
	p.refresh(ctx, p.node)
	node := p.node.DeepCopy()
	p.reported.Store(node)
	go func() {
		// Only an update records which labels are ours, so that a later start can remove them.
		notify(node.DeepCopy())
		ticker := time.NewTicker(nodeInterval)
		defer ticker.Stop()
		for {
			select {
			case <-ctx.Done():
				return
			case <-ticker.C:
			}
			next := node.DeepCopy()
			p.refresh(ctx, next)
			if err := p.allocateExtended(ctx, next.Status.Capacity); err != nil && ctx.Err() == nil {
				p.cfg.Logger.Warn("following the node's extended resources failed", "error", err)
			}
			if ctx.Err() == nil && !equality.Semantic.DeepEqual(node, next) {
				node = next
				p.reported.Store(node)
				notify(node.DeepCopy())
			}
		}
	}()
}

// refresh writes the present labels, addresses, capacity and conditions into node.
func (p *Provider) refresh(ctx context.Context, node *v1.Node) {
	p.provisioning.label(node)
	node.Status.Addresses = p.addresses()
	if capacity, err := p.capacity(ctx); err == nil {
		node.Status.Capacity, node.Status.Allocatable = capacity, capacity
		if p.local != nil {
			node.Status.Allocatable = p.local.Allocatable()
		}
	} else {
		p.cfg.Logger.Warn("asking for the node's capacity failed", "error", err)
	}
	conditions, err := p.runner.NodeConditions(ctx)
	if err != nil {
		down := v1.NodeCondition{
			Type: v1.NodeReady, Status: v1.ConditionFalse, Reason: provider.ReasonBackendUnavailable,
			Message: err.Error(), LastTransitionTime: metav1.Now(),
		}
		if was := node.Status.Conditions; len(was) == 1 && was[0].Reason == down.Reason {
			down.LastTransitionTime = was[0].LastTransitionTime
		}
		conditions = []v1.NodeCondition{down}
	}
	for i := range conditions {
		conditions[i].LastHeartbeatTime = metav1.Time{} // It is virtual-kubelet's to set, and no news.
	}
	node.Status.Conditions = conditions
}

// capacity is bounded, so that a back end that hangs does not hold up the conditions.
func (p *Provider) capacity(ctx context.Context) (v1.ResourceList, error) {
	ctx, cancel := context.WithTimeout(ctx, nodeInterval)
	defer cancel()
	return p.runner.Capacity(ctx)
}

// registerAgain brings back a node that was deleted while this process ran.
func (p *Provider) registerAgain(ctx context.Context, err error) error {
	if apierrors.IsNotFound(err) {
		_, err = p.client.CoreV1().Nodes().Create(ctx, p.reported.Load(), metav1.CreateOptions{})
	}
	return err
}
