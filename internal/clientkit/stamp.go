package clientkit

import (
	"cmp"

	"github.com/podbridge/podbridge"
)

// A workload's stamp is the UID of its cluster. It is in the labels and not in the name, and the
// workloads of earlier releases have none.

// Unstamped returns the part of an identity that a workload is named from.
func Unstamped(id podbridge.Identity) podbridge.Identity {
	id.Cluster, id.ClusterUID = cmp.Or(id.Cluster, podbridge.DefaultCluster), ""
	return id
}

// SameCluster reports whether a workload has the pod's stamp or none. No call for the pod may touch any other.
func SameCluster(pod, workload podbridge.Identity) bool {
	return workload.ClusterUID == "" || workload.ClusterUID == pod.ClusterUID
}
