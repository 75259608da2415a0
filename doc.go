// Package podbridge holds the types that the library's packages share: a pod's
// [Identity], the [Finding] that tells where a back end differs from a kubelet,
// the operator's [Policy] on findings, and the one [Error] type.
//
// The library is for people who write virtual kubelets. Its promise is that a pod
// means on every back end what it means on a kubelet, or you are told, field by
// field, where it does not.
//
// Start with package translate, which turns a pod into a request for Alibaba ECI,
// OpenStack Zun, Nomad, Docker or Hyper.sh, and their state into a pod status.
// Package provider runs pods on any of them. To add a back end, read packages plan,
// status, backend and conformance.
//
// The documentation uses these words of its own:
//
//   - A back end is a service that runs pods, and a workload is all that it holds for one pod.
//   - An adapter translates pods for one back end, and a client sends its requests.
//   - The host is the virtual kubelet, the program that talks to the API server.
//   - The operator is whoever sets the node up. To waive a refusal is to let the pod run anyway.
package podbridge
