// Package network is the module of the pod network's agent, cmd/podbridge-network. It has no API.
//
// It is a module of its own so that neither the library nor a kubelet links WireGuard, netlink or
// kube-network-policies. It is built from the repository, for Linux.
package network
