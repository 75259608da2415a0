package lifecycle

import (
	"fmt"
	"time"

	"github.com/podbridge/podbridge/status"
)

// A back end shows only the workloads of its own cluster and node. After node.cluster has
// changed, every workload seems lost, though all run on. Failing their pods would start each
// a second time, so this file tells that case from a real loss.

// inOtherCluster reports whether the workload may run where the back end does not show it.
func (p *Pod) inOtherCluster() bool {
	if p.cluster == "" {
		return !p.Node.ClusterConfirmed
	}
	return p.cluster != p.ID.Cluster
}

// confirmCluster notes that the back end has shown the pod's workload.
func (p *Pod) confirmCluster() {
	p.Node.ClusterConfirmed = p.Node.ClusterConfirmed || p.cluster == ""
	p.cluster = p.ID.Cluster
}

// reportOtherCluster says why a pod is left as it is.
func (p *Pod) reportOtherCluster(now time.Time) {
	message := fmt.Sprintf("The pod was started with node.cluster %q, but the setting is now %q. "+
		"Its workload is left as it is, and can't be followed until the setting is changed back.", p.cluster, p.ID.Cluster)
	if p.cluster == "" {
		message = fmt.Sprintf("No workload from before the upgrade is found under node.cluster %q. If the setting has changed, "+
			"the pod's workload still runs: change the setting back. If not, the workload is lost: delete the pod.", p.ID.Cluster)
	}
	p.setStatus(status.Observation{Reason: ReasonClusterMismatch, Message: message}, now)
	p.WarnOnce(Cause{ReasonClusterMismatch, message}, nil)
}

// warnIfLeftBehind tells that deleting a pod could not reach its workload.
func (p *Pod) warnIfLeftBehind() {
	if p.cluster != "" && p.cluster != p.ID.Cluster {
		message := fmt.Sprintf("The workload was started with node.cluster %q, and is left behind. A node with that setting removes it.", p.cluster)
		p.WarnOnce(Cause{ReasonFailedKillPod, message}, nil)
	}
}
