package zun

import (
	"unicode/utf8"

	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/plan"
)

// Zun's bounds on names, images and directories, in characters.
const (
	minName = 2
	maxName = 255
)

func (b *builder) containers(all []*plan.Container) []Container {
	if len(all) == 0 {
		return nil
	}
	list := make([]Container, len(all))
	for i, c := range all {
		b.Done(c.Field)
		args, facts := b.args(c)
		list[i] = Container{
			Args:            args,
			Env:             b.env(c),
			Image:           b.image(c, facts),
			ImagePullPolicy: b.pullPolicy(c),
			Ports:           b.ports(c),
			Resources:       Resources{Requests{CPU: b.cpu(&c.Resources), MemoryMiB: b.memory(&c.Resources)}},
			Stdin:           c.Stdin.Take(b.Tracker),
			TTY:             c.TTY.Take(b.Tracker),
			VolumeMounts:    b.mounts(c),
			WorkDir:         b.workDir(c),
		}
		if len(c.Name) >= minName {
			list[i].Name = c.Name
		}
		for _, login := range c.Credentials {
			b.Drop(login.Field, podbridge.CodeUnsupported,
				"A capsule can't carry registry credentials, so the pull may fail. The cloud's operator can give them to the compute hosts' runtime.")
		}
		b.ownRestartPolicy(c)
		b.profiles(&c.Security)
		const silent = "Zun gives no logs, exec or termination message for a capsule's containers. Have the process send its logs elsewhere."
		b.Drop(c.MessagePath.Field, podbridge.CodeUnobservable, silent)
		b.Drop(c.MessageFromLogs.Field, podbridge.CodeUnobservable, silent)
	}
	return list
}

// profiles accepts the runtime's default profiles, which Docker applies unasked.
// Zun can say nothing else about confinement.
func (b *builder) profiles(s *plan.Security) {
	if b.cfg.Driver != Docker {
		return
	}
	if s.Seccomp.Value.Type == v1.SeccompProfileTypeRuntimeDefault {
		b.Done(s.Seccomp.Field)
	}
	if s.AppArmor.Value.Type == v1.AppArmorProfileTypeRuntimeDefault {
		b.Done(s.AppArmor.Field)
	}
}

// pullPolicy returns nothing for Always, which is what Zun does unasked.
func (b *builder) pullPolicy(c *plan.Container) v1.PullPolicy {
	if b.cfg.Driver == CRI || c.PullPolicy.Value == v1.PullAlways {
		b.alwaysPull(c)
		return ""
	}
	b.Approximate(c.PullPolicy.Field, podbridge.CodeUnconfirmed,
		"Zun follows a pull policy only for administrators, and otherwise pulls for every pod. Keep the registry within the cloud's reach.")
	return c.PullPolicy.Value
}

// alwaysPull accounts for a pull policy that is not sent.
func (b *builder) alwaysPull(c *plan.Container) {
	if c.PullPolicy.Take(b.Tracker) != v1.PullAlways {
		b.Drop(c.PullPolicy.Field, podbridge.CodeIgnored, "Zun pulls the image for every pod. Keep its registry within the cloud's reach.")
	}
}

func (b *builder) workDir(c *plan.Container) string {
	dir := c.WorkingDir.Take(b.Tracker)
	if utf8.RuneCountInString(dir) > maxName {
		b.Refuse(c.WorkingDir.Field, podbridge.CodeTooLarge, "Zun stores a working directory of 255 characters at most. Use a shorter one.")
	}
	return dir
}

func (b *builder) ports(c *plan.Container) []Port {
	if len(c.Ports) == 0 {
		return nil
	}
	ports := make([]Port, 0, len(c.Ports))
	for _, port := range c.Ports {
		switch {
		case port.Protocol == v1.ProtocolSCTP:
			b.Drop(port.Field.Child("protocol"), podbridge.CodeUnsupported,
				"Zun knows only TCP and UDP ports, so this one is not declared. Open it in the capsule's security group.")
			continue
		case b.cfg.Driver == Docker:
			b.Approximate(port.Field.Child("containerPort"), podbridge.CodeUnconfirmed,
				"Zun's Docker driver makes a security group that opens this port to every address, but as released does not attach it. Open the port in the project's default security group.")
		case len(ports) == 0:
			b.Drop(port.Field.Child("containerPort").NodeScope(), podbridge.CodeIgnored,
				"Zun's CRI driver ignores declared ports. The project's default security group decides who reaches a pod; open the ports there.")
		}
		ports = append(ports, Port{ContainerPort: port.Port, Protocol: port.Protocol})
	}
	return ports
}
