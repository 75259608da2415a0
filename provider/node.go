package provider

import (
	"cmp"
	"context"
	"maps"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/lifecycle"
	"github.com/podbridge/podbridge/internal/retry"
)

const (
	// defaultPods is a kubelet's default. A scheduler sends nothing to a node that
	// states no number of pods.
	defaultPods = 110
	// readinessWait is how long NodeConditions waits for the first list.
	readinessWait = 5 * time.Second
)

// health is how lists of the back end have fared.
type health struct {
	created time.Time
	// err is the last list's error, and failingSince when the failures began.
	err          error
	failingSince time.Time
	// readySince is when lists began to succeed, the first time or after an outage.
	readySince time.Time
	// tried is set once a list has ended, listed once one has succeeded.
	tried, listed bool
}

// noteList records how a list ended. If it failed, the back end has been away since the given time.
func (p *Provider) noteList(err error, since time.Time) {
	h := &p.health
	if !h.tried {
		h.tried = true
		close(p.tried)
	}
	if !h.listed && err == nil {
		h.listed, p.node.Listed = true, true
		close(p.listed)
	}
	if retry.Throttled(err) {
		// The back end has answered, so this is no outage.
		err = nil
	}
	if ready, _ := p.readiness(); err == nil && !ready {
		h.readySince = time.Now()
	}
	if err != nil && h.err == nil {
		h.failingSince = since
	}
	h.err = err
}

// readiness reports whether the node is ready, and since when it has been so, or not.
func (p *Provider) readiness() (ready bool, since time.Time) {
	h := &p.health
	if h.readySince.IsZero() {
		return false, h.created
	}
	if down := h.failingSince.Add(p.cfg.SettleTime); h.err != nil && !time.Now().Before(down) {
		return false, down
	}
	return true, h.readySince
}

// unlisted returns an error until a list has succeeded.
func (h *health) unlisted() error {
	switch {
	case h.listed:
		return nil
	case h.err != nil:
		return podbridge.Errorf(podbridge.ErrTransient, "the back end could not be listed yet: %s", h.err.Error())
	}
	return podbridge.Errorf(podbridge.ErrTransient, "the back end has not been listed yet")
}

// Capacity asks the back end what the node can hold. If that names no number of pods,
// the number is 110, as on a kubelet. The answer also stands in for what
// Config.Node.Allocatable lacks.
func (p *Provider) Capacity(ctx context.Context) (v1.ResourceList, error) {
	stated, err := call(ctx, p, "Capacity", func(ctx context.Context, b backend.Backend) (v1.ResourceList, error) { return b.Capacity(ctx) })
	if err != nil {
		return nil, err
	}
	capacity := v1.ResourceList{v1.ResourcePods: *resource.NewQuantity(defaultPods, resource.DecimalSI)}
	for name, amount := range stated {
		capacity[name] = amount.DeepCopy()
	}
	allocatable := capacity.DeepCopy()
	maps.Copy(allocatable, p.cfg.Node.Allocatable)
	p.locked(func() { p.node.Options.Node.Allocatable = allocatable })
	return capacity, nil
}

// NodeConditions returns a kubelet's conditions. The node is ready from the first list
// of the back end, except while lists have been failing for Config.SettleTime, or
// one hangs. It is under pressure only for the disk of a backend.DiskReader. The error is always nil.
func (p *Provider) NodeConditions(ctx context.Context) ([]v1.NodeCondition, error) {
	retry.Await(ctx, p.tried, readinessWait)
	p.mu.Lock()
	defer p.mu.Unlock()
	now := metav1.Now()
	ready, since := p.readiness()
	first := v1.NodeCondition{
		Type: v1.NodeReady, Status: v1.ConditionTrue, Reason: "KubeletReady", Message: "The back end answers.",
		LastHeartbeatTime: now, LastTransitionTime: metav1.NewTime(since),
	}
	if !ready {
		first.Status, first.Reason, first.Message = v1.ConditionFalse, ReasonBackendUnavailable, "The back end has not been listed yet."
		if p.health.err != nil {
			first.Message = lifecycle.Clip(p.health.err.Error())
		}
	}
	absent := func(kind v1.NodeConditionType, reason string) v1.NodeCondition {
		return v1.NodeCondition{
			Type: kind, Status: v1.ConditionFalse, Reason: reason,
			LastHeartbeatTime: now, LastTransitionTime: metav1.NewTime(p.health.created),
		}
	}
	disk := absent(v1.NodeDiskPressure, "KubeletHasNoDiskPressure")
	if p.disk.pressure {
		disk.Status, disk.Reason, disk.Message = v1.ConditionTrue, "KubeletHasDiskPressure", "Less than a tenth of the back end's disk is free."
	}
	disk.LastTransitionTime = metav1.NewTime(cmp.Or(p.disk.since, p.health.created))
	return []v1.NodeCondition{
		first,
		absent(v1.NodeMemoryPressure, "KubeletHasSufficientMemory"),
		disk,
		absent(v1.NodePIDPressure, "KubeletHasSufficientPID"),
		absent(v1.NodeNetworkUnavailable, "RouteCreated"),
	}, nil
}

// NodeAddresses returns the node's IP as its internal address, or none if it has no
// IP. The node's name is not among them: the API server would prefer it to the IP, and
// it rarely resolves. The error is always nil.
func (p *Provider) NodeAddresses(context.Context) ([]v1.NodeAddress, error) {
	if p.cfg.Node.IP == "" {
		return []v1.NodeAddress{}, nil
	}
	return []v1.NodeAddress{{Type: v1.NodeInternalIP, Address: p.cfg.Node.IP}}, nil
}
