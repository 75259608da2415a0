package docker

import (
	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/plan"
)

// differences tells how every pod differs on Docker, whatever it asks for.
func (x *translation) differences() {
	first := x.Plan.Containers[0].Field.NodeScope()
	x.Approximate(first.Child("resources"), podbridge.CodeDiffers,
		"Out of memory, the kernel kills one of a container's processes and not all, and the pod's QoS class does not decide which container goes first. Set memory limits.")
	x.Approximate(first, podbridge.CodeDiffers,
		"The engine can't end an exec, so a probe, hook or command may run on after its timeout.")
	if x.SecretEnv != nil {
		x.Approximate(x.SecretEnv.NodeScope(), podbridge.CodeSecretExposed, "Secret values in env are part of the container's settings, which the engine keeps on its disk and shows to all who can use it. Mount the Secret as files, which stay in memory.")
	}
	x.Approximate(x.Plan.ShareProcessNamespace.Field, podbridge.CodeDiffers,
		"The containers share their processes, network and IPC, but the engine gives each a UTS namespace of its own. All have the same host name, unless one changes its own.")
	if !x.cfg.Routed && !x.Plan.HostNetwork.Value {
		x.Approximate(plan.At("spec.hostNetwork").NodeScope(), podbridge.CodeNotConfigured,
			"Pod IPs are the engine's, so the cluster does not reach pods, and pods do not reach Services. "+
				"The operator can install the pod network, or add routes and set routed.")
	}
}
