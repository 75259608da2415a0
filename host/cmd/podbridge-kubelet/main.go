// Command podbridge-kubelet makes a Kubernetes node of Nomad, ECI, Zun, Docker, Hyper.sh or
// a web broker.
//
//	podbridge-kubelet --backend docker --node NAME
//
// It reads KUBECONFIG and the back end's usual variables. docs/deploying.md explains it.
package main

import "github.com/podbridge/podbridge/host/command"

func main() { command.Main("podbridge-kubelet") }
