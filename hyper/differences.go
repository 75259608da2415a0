package hyper

import (
	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/plan"
)

// engineDifferences tells how every pod differs on Docker, whatever it asks for.
func (x *translator) engineDifferences() {
	first := x.plan.Containers[0].Field.NodeScope()
	x.Approximate(first.Child("resources"), podbridge.CodeDiffers,
		"Out of memory, the kernel kills one of a container's processes and not all, and the pod's QoS class does not decide which container goes first. Set memory limits.")
	x.Approximate(first, podbridge.CodeDiffers,
		"Logs are rotated only if the engine's log-opts say so. The engine can't end an exec, so a probe, hook or command may run on after its timeout.")
	if !x.cfg.Routed && !x.plan.HostNetwork.Value {
		x.Approximate(plan.At("spec.hostNetwork").NodeScope(), podbridge.CodeNotConfigured,
			"Pod IPs are the engine's, so the cluster reaches pods, and pods reach Services, only through routes that the operator adds. "+
				"From Engine 28 on, the network also needs the gateway mode nat-unprotected. With both in place, set routed.")
	}
}

// restartDifferences tells how a restart differs from a kubelet's.
func (x *translator) restartDifferences(c *plan.Container) {
	f := c.Restart.Field.NodeScope()
	if x.duties.Has(podbridge.DutyRestarts) {
		x.Approximate(f, podbridge.CodeDiffers,
			"A restart keeps the image and env of the run before, where a kubelet may pull again and reads env from its sources again. Replace the pod to get those.")
		return
	}
	x.Approximate(f, podbridge.CodeDiffers,
		"A restart reuses the container, so files outside volumes stay as the last run left them, and it comes sooner than on a kubelet, without a pull. Clear stale files at start.")
	if x.cfg.Dialect == Docker {
		x.Approximate(f, podbridge.CodeDiffers,
			"All runs of a container share one log, so kubectl logs --previous works only while it waits to restart, and after its first restart. Use docker logs.")
	}
}
