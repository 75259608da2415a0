package eci

import (
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/plan"
)

// A containerBuilder makes one container of a request.
type containerBuilder struct {
	*builder
	c *plan.Container
	// list and n say where it goes: the parameters start with "Container.1".
	list string
	n    int
	// ipVariable is the name of a variable that holds just the pod's IP, if there is one.
	ipVariable string
	// launched says that it starts through the launcher. If it sets no command, image is where that comes from.
	launched bool
	image    *plan.ImageFacts
}

// containers puts the plain init containers in one list, and all others in the other.
func (b *builder) containers() {
	whole := b.whole.AllContainers()
	for i, c := range b.all {
		var orderVars []EnvironmentVar
		if c.Sidecar.Value {
			orderVars = b.sidecar(c, b.p.InitContainers[i+1:])
		}
		name, list := "Container", &b.spec.Container
		if isPlainInit(c) {
			name, list = "InitContainer", &b.spec.InitContainer
		}
		one := containerBuilder{builder: b, c: c, list: name, n: len(*list) + 1}
		*list = append(*list, one.build(orderVars, whole[i]))
	}
	b.checkLength(nil, "spec.initContainers", len(b.spec.InitContainer), boundInitContainers)
	b.checkLength(nil, "spec.containers", len(b.spec.Container), boundContainers)
}

// build returns the container. Whole also has the probes that the host runs.
func (b *containerBuilder) build(orderVars []EnvironmentVar, whole *plan.Container) ContainerSpec {
	c := b.c
	b.t.Done(c.Field)
	if c.Restart.Value == b.restartPolicyFor(c) {
		b.t.Done(c.Restart.Field)
	}
	b.ipVariable = b.findIPVariable()
	launcherVars := b.confine()
	spec := ContainerSpec{
		Name:                   c.Name,
		Image:                  c.Image.Take(b.t),
		ImagePullPolicy:        string(c.PullPolicy.Take(b.t)),
		WorkingDir:             c.WorkingDir.Take(b.t),
		Command:                b.argv("Command", b.lead(), c.Command, boundCommand),
		Arg:                    b.argv("Arg", nil, c.Args, boundArgs),
		Port:                   b.ports(c),
		VolumeMount:            b.mounts(c),
		TerminationMessagePath: c.MessagePath.Take(b.t),
	}
	if b.launched {
		b.mountLauncher(&spec)
	}
	b.checkLength(c.Field, "volumeMounts", len(spec.VolumeMount), boundMounts)
	b.env(&spec, slices.Concat(orderVars, launcherVars))
	b.resources(&spec, &c.Resources)
	b.security(&spec)
	if c.MessageFromLogs.Value {
		spec.TerminationMessagePolicy = string(v1.TerminationMessageFallbackToLogsOnError)
		b.t.Approximate(c.MessageFromLogs.Field, podbridge.CodeUnconfirmed,
			"This is sent, but ECI does not say that its parameter of this name means the same. If a failed container has no message, see its logs.")
	}
	if isPlainInit(c) {
		return spec
	}
	spec.Stdin, spec.StdinOnce, spec.TTY = c.Stdin.Take(b.t), c.StdinOnce.Take(b.t), c.TTY.Take(b.t)
	b.probes(&spec, whole)
	spec.LifecyclePostStartHandler = b.hook("LifecyclePostStartHandlerExec", c.PostStart, false)
	spec.LifecyclePreStopHandler = b.hook("LifecyclePreStopHandlerExec", c.PreStop, true)
	return spec
}

// restartPolicyFor returns what the group's one policy means for a container.
func (b *builder) restartPolicyFor(c *plan.Container) v1.RestartPolicy {
	if isPlainInit(c) && b.p.RestartPolicy.Value == v1.RestartPolicyAlways {
		return v1.RestartPolicyOnFailure
	}
	return b.p.RestartPolicy.Value
}

func (b *builder) ports(c *plan.Container) (ports []Port) {
	for i := range c.Ports {
		port := &c.Ports[i]
		if port.Protocol == v1.ProtocolSCTP {
			b.t.Drop(port.Field.Child("protocol"), podbridge.CodeUnsupported,
				"ECI knows only TCP and UDP ports, so this one is not declared, and the VPC may not carry its traffic. Use TCP or UDP.")
			continue
		}
		if port.Port == 111 || port.Port == 10250 || port.Port == 10255 {
			b.t.Approximate(port.Field, podbridge.CodeDiffers, "ECI itself uses the ports 111, 10250 and 10255 of every container group, so the container may not be able to listen here. Use another port.")
		}
		ports = append(ports, Port{port.Port, string(port.Protocol)})
	}
	b.checkLength(c.Field, "ports", len(ports), boundPorts)
	return ports
}
