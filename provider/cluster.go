package provider

import (
	"cmp"
	"fmt"

	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/status"
)

// A back end shows only the workloads of its own cluster and node. After node.cluster has
// changed, every workload seems lost, though all run on. Failing their pods would start each
// a second time, so this file tells that case from a real loss.

// takeIdentity fills in the cluster and node from a back end that knows them.
func (c *Config) takeIdentity(b backend.Backend) error {
	owner, ok := b.(backend.Owner)
	if !ok {
		return nil
	}
	cluster, node := owner.Owner()
	if node == "" {
		// A wrapper has the method even if the client behind it does not.
		return nil
	}
	cluster = cmp.Or(cluster, podbridge.DefaultCluster)
	c.Node.Cluster, c.Node.Name = cmp.Or(c.Node.Cluster, cluster), cmp.Or(c.Node.Name, node)
	if c.Node.Cluster != cluster || c.Node.Name != node {
		return podbridge.Errorf(podbridge.ErrInvalid,
			"provider: Config.Node.Cluster and Config.Node.Name are %q and %q, but the back end serves the cluster %q and the node %q; leave them empty to take the back end's",
			c.Node.Cluster, c.Node.Name, cluster, node)
	}
	return nil
}

// inOtherCluster reports whether the workload may run where the back end does not show it.
func (e *entry) inOtherCluster(r rules) bool {
	if e.observed.cluster == "" {
		return !r.clusterConfirmed
	}
	return e.observed.cluster != e.id.Cluster
}

// confirmCluster notes that the back end has shown the pod's workload.
func (p *Provider) confirmCluster(e *entry) {
	if e.observed.cluster == "" {
		p.rules.clusterConfirmed = true
	}
	e.observed.cluster = e.id.Cluster
}

// reportOtherCluster tells the user and the operator why a pod is left as it is.
func (p *Provider) reportOtherCluster(e *entry) {
	message := fmt.Sprintf("The pod was started with node.cluster %q, but the setting is now %q. "+
		"Its workload is left as it is, and can't be followed until the setting is changed back.", e.observed.cluster, e.id.Cluster)
	if e.observed.cluster == "" {
		message = fmt.Sprintf("No workload from before the upgrade is found under node.cluster %q. If the setting has changed, "+
			"the pod's workload still runs: change the setting back. If not, the workload is lost: delete the pod.", e.id.Cluster)
	}
	p.setStatus(e, status.Observation{Reason: ReasonClusterMismatch, Message: message})
	p.warnOnce(e, cause{ReasonClusterMismatch, message}, nil)
	p.emitForNode(ReasonClusterMismatch, Event{
		Type: v1.EventTypeWarning, Reason: ReasonClusterMismatch, Message: fmt.Sprintf("Pod %s, and maybe others: %s", e.id, message),
	})
}

// warnIfLeftBehind tells that deleting a pod could not reach its workload.
func (p *Provider) warnIfLeftBehind(e *entry) {
	if e.observed.cluster != "" && e.observed.cluster != e.id.Cluster {
		message := fmt.Sprintf("The workload was started with node.cluster %q, and is left behind. A node with that setting removes it.", e.observed.cluster)
		p.warnOnce(e, cause{ReasonFailedKillPod, message}, nil)
	}
}

// warnOfOtherOwner tells that the back end lists a workload that is not this node's.
func (p *Provider) warnOfOtherOwner(id podbridge.Identity) {
	p.emitForNode(ReasonClusterMismatch, Event{Type: v1.EventTypeWarning, Reason: ReasonClusterMismatch, Message: fmt.Sprintf(
		"The back end lists workloads of the cluster %q and the node %q, but the provider's are %q and %q. They are left as they are.",
		cmp.Or(id.Cluster, podbridge.DefaultCluster), id.Node, p.cfg.Node.Cluster, p.cfg.Node.Name)})
}
