// Package host makes a Kubernetes node of a back end, with virtual-kubelet.
//
// [Run] does all of it: it registers the node, runs its pods, and serves kubectl, health
// checks and metrics. A kubelet that exists already takes the parts instead: a [Provider]
// for nodeutil.NewNode. A [Source] and an [EventSink] serve a provider.Provider of its own.
//
// The package links no back end's SDK. Package command, which does, is podbridge-kubelet.
package host
