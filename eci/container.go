package eci

import (
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/plan"
)

// containers puts the plain init containers in one list, and all others in the other.
func (b *builder) containers() {
	inits, others := 0, 0
	for i, c := range b.all {
		if c.Sidecar.Value {
			b.sidecar(c, b.p.InitContainers[i+1:])
		}
		var outer int
		if isPlainInit(c) {
			inits++
			outer = b.enterItem("InitContainer", inits)
		} else {
			others++
			outer = b.enterItem("Container", others)
		}
		b.container(c)
		b.leave(outer)
	}
	b.checkLength(nil, "spec.initContainers", inits, boundInitContainers)
	b.checkLength(nil, "spec.containers", others, boundContainers)
}

func isPlainInit(c *plan.Container) bool { return c.Init && !c.Sidecar.Value }

// sidecar says what it means that a sidecar runs as an ordinary container.
func (b *builder) sidecar(c *plan.Container, later []*plan.Container) {
	switch {
	case b.p.RestartPolicy.Value != v1.RestartPolicyAlways:
		b.t.Refuse(c.Sidecar.Field, podbridge.CodeUnsupported,
			"ECI has no sidecars. This would run as an ordinary container, and keep the pod from finishing until it exits. Make it one that exits by itself, or run the pod on a real node.")
	case slices.ContainsFunc(later, isPlainInit):
		b.t.Refuse(c.Sidecar.Field, podbridge.CodeUnsupported,
			"ECI has no sidecars. This would run as an ordinary container, and so not beside the init containers that follow it. Move it after them, or run the pod on a real node.")
	default:
		b.t.Done(c.Restart.Field)
		b.t.Approximate(c.Sidecar.Field, podbridge.CodeDiffers,
			"ECI has no sidecars, so this runs as an ordinary container: the others neither wait for it to start nor stop before it. Have them retry until it answers.")
	}
}

func (b *builder) container(c *plan.Container) {
	b.t.Done(c.Field)
	b.put("Name", c.Name)
	b.put("Image", c.Image.Take(b.t))
	b.put("ImagePullPolicy", string(c.PullPolicy.Take(b.t)))
	b.putIfSet("WorkingDir", c.WorkingDir.Take(b.t))
	if c.Restart.Value == b.restartPolicyFor(c) {
		b.t.Done(c.Restart.Field)
	}
	process := newProcess(b, c)
	process.env()
	process.argv("Command", c.Command, boundCommand)
	process.argv("Arg", c.Args, boundArgs)
	b.resources(&c.Resources)
	b.ports(c)
	b.mounts(c)
	b.security(c)

	b.put("TerminationMessagePath", c.MessagePath.Take(b.t))
	if c.MessageFromLogs.Value {
		b.put("TerminationMessagePolicy", string(v1.TerminationMessageFallbackToLogsOnError))
		b.t.Approximate(c.MessageFromLogs.Field, podbridge.CodeUnconfirmed,
			"This is sent, but ECI does not say that its parameter of this name means the same. If a failed container has no message, see its logs.")
	}
	if isPlainInit(c) {
		return
	}
	b.putFlag("Stdin", c.Stdin)
	b.putFlag("StdinOnce", c.StdinOnce)
	b.putFlag("Tty", c.TTY)
	process.probes()
	b.hook("LifecyclePostStartHandler", c.PostStart, false)
	b.hook("LifecyclePreStopHandler", c.PreStop, true)
}

// restartPolicyFor returns what the group's one policy means for a container.
func (b *builder) restartPolicyFor(c *plan.Container) v1.RestartPolicy {
	if isPlainInit(c) && b.p.RestartPolicy.Value == v1.RestartPolicyAlways {
		return v1.RestartPolicyOnFailure
	}
	return b.p.RestartPolicy.Value
}

func (b *builder) ports(c *plan.Container) {
	n := 0
	for i := range c.Ports {
		port := &c.Ports[i]
		if port.Protocol == v1.ProtocolSCTP {
			b.t.Drop(port.Field.Child("protocol"), podbridge.CodeUnsupported,
				"ECI knows only TCP and UDP ports, so this one is not declared, and the VPC may not carry its traffic. Use TCP or UDP.")
			continue
		}
		n++
		outer := b.enterItem("Port", n)
		b.putInt("Port", int64(port.Port))
		b.put("Protocol", string(port.Protocol))
		b.leave(outer)
	}
	b.checkLength(c.Field, "ports", n, boundPorts)
}
