// Package provider runs pods on any [backend.Backend], with one lifecycle for all.
//
// A [Provider] meets virtual-kubelet's PodLifecycleHandler and PodNotifier without
// importing it. The program that embeds it, the host, registers the node, hands it
// pods, and writes the statuses that come back to the API server. Where the back end
// leaves them to it, the provider also does a kubelet's duties, such as probes and hooks.
//
// A provider keeps no state that must outlive its process. After a restart it finds
// its workloads on the back end by their labels, and reads from each pod's status
// whether the pod has run before.
package provider
