package provider

import (
	"cmp"
	"context"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/internal/lifecycle"
	"github.com/podbridge/podbridge/internal/retry"
)

// readinessWait is how long NodeConditions waits for the first list.
const readinessWait = 5 * time.Second

// health is how lists of the back end have fared.
type health struct {
	created time.Time
	// err is the last list's error, and failingSince when the failures began.
	err          error
	failingSince time.Time
	// readySince is when lists began to succeed, the first time or after an outage.
	readySince time.Time
	// tried is set once a list has ended.
	tried bool
}

// noteList records how a list ended. If it failed, the back end has been away since the given time.
func (p *Provider) noteList(err error, since time.Time) {
	h := &p.health
	if !h.tried {
		h.tried = true
		close(p.tried)
	}
	if !p.node.Listed && err == nil {
		p.node.Listed = true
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

// unlisted returns the error for a question that needs a list, before one has succeeded.
func (h *health) unlisted() error {
	if h.err != nil {
		return podbridge.Errorf(podbridge.ErrTransient, "the back end could not be listed yet: %s", h.err.Error())
	}
	return podbridge.Errorf(podbridge.ErrTransient, "the back end has not been listed yet")
}

// SetClusterDNS gives new pods the DNS servers and the domain that the host has found in the
// cluster. Config.Node's own values win. With no servers and no domain, it takes them back.
func (p *Provider) SetClusterDNS(servers []string, domain string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.cfg.Node.ClusterDNS) == 0 {
		p.node.Options.Node.ClusterDNS = slices.Clone(servers)
	}
	p.node.Options.Node.ClusterDomain = cmp.Or(p.cfg.Node.ClusterDomain, domain)
}

// NodeConditions returns a kubelet's conditions. The node is ready from the first list
// of the back end, except while lists have been failing for Config.SettleTime, or
// one hangs. It is under pressure only for the disk of a backend.DiskReader. The error is always nil.
func (p *Provider) NodeConditions(ctx context.Context) ([]v1.NodeCondition, error) {
	retry.Await(ctx, p.tried, readinessWait)
	p.mu.Lock()
	defer p.mu.Unlock()
	condition := func(kind v1.NodeConditionType, reason string, since time.Time) v1.NodeCondition {
		return v1.NodeCondition{
			Type: kind, Status: v1.ConditionFalse, Reason: reason,
			LastHeartbeatTime: metav1.Now(), LastTransitionTime: metav1.NewTime(since),
		}
	}
	isReady, since := p.readiness()
	ready := condition(v1.NodeReady, ReasonBackendUnavailable, since)
	switch {
	case isReady:
		ready.Status, ready.Reason, ready.Message = v1.ConditionTrue, "KubeletReady", "The back end answers."
	case p.health.err != nil:
		ready.Message = lifecycle.Clip(p.health.err.Error())
	default:
		ready.Message = "The back end has not been listed yet."
	}
	disk := condition(v1.NodeDiskPressure, "KubeletHasNoDiskPressure", cmp.Or(p.disk.since, p.health.created))
	if p.disk.pressure {
		disk.Status, disk.Reason, disk.Message = v1.ConditionTrue, "KubeletHasDiskPressure", "Less than a tenth of the back end's disk is free."
	}
	return []v1.NodeCondition{
		ready,
		condition(v1.NodeMemoryPressure, "KubeletHasSufficientMemory", p.health.created),
		disk,
		condition(v1.NodePIDPressure, "KubeletHasSufficientPID", p.health.created),
		condition(v1.NodeNetworkUnavailable, "RouteCreated", p.health.created),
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
