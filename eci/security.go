package eci

import (
	"slices"
	"strings"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/plan"
)

// security puts what ECI has of a security context. The tracker refuses the rest.
func (b *builder) security(c *plan.Container) {
	s := &c.Security
	if s.User.Set() {
		b.putInt("SecurityContext.RunAsUser", s.User.Take(b.t))
	}
	b.putFlag("SecurityContext.ReadOnlyRootFilesystem", s.ReadOnlyRoot)
	b.putList("SecurityContext.Capability.Add", s.AddCapabilities.Take(b.t))
	if slices.ContainsFunc(s.AddCapabilities.Value, func(name string) bool { return name != "NET_ADMIN" }) {
		b.t.Approximate(s.AddCapabilities.Field, podbridge.CodeUnconfirmed,
			"These are sent, but ECI's manual promises only NET_ADMIN, and NET_RAW on request. If ECI rejects the pod, ask Alibaba Cloud to allow them.")
	}
	// The last three have no dot in their names, and no twin for init containers.
	if isPlainInit(c) {
		b.t.Refuse(s.Group.Field, podbridge.CodeUnsupported,
			"ECI can't set an init container's group, so "+c.Name+" would run with its image's. Set runAsGroup on the other containers alone, or run the pod on a real node.")
		b.t.Refuse(s.Privileged.Field, podbridge.CodeUnsupported,
			"ECI has no privileged init containers, so this one would not be. Set kernel settings with the pod's sysctls, or run the pod on a real node.")
		return
	}
	if s.Group.Set() {
		b.putInt("SecurityContextRunAsGroup", s.Group.Take(b.t))
	}
	b.putFlag("SecurityContextRunAsNonRoot", s.NonRoot)
	b.putFlag("SecurityContextPrivileged", s.Privileged)
}

func (b *builder) sysctls() {
	safe, unsafe := 0, 0
	for i, sysctl := range b.p.Sysctls.Take(b.t) {
		name := dotted(sysctl.Name)
		if name == "net.ipv4.ping_group_range" || name == "net.ipv4.ip_unprivileged_port_start" {
			safe++
			b.putPair("SecurityContext.Sysctl", safe, name, sysctl.Value)
			continue
		}
		unsafe++
		b.putPair("HostSecurityContext.Sysctl", unsafe, name, sysctl.Value)
		if !isListedSysctl(name) {
			b.t.Approximate(b.p.Sysctls.Field.Index(i), podbridge.CodeUnconfirmed,
				"This is sent, but is not among the kernel settings that ECI's manual lists. If ECI rejects the pod, remove it.")
		}
	}
}

// dotted returns a sysctl's name in the form with dots. In the form with slashes, the two
// have swapped places.
func dotted(name string) string {
	if i := strings.IndexAny(name, "./"); i < 0 || name[i] == '.' {
		return name
	}
	return strings.NewReplacer("/", ".", ".", "/").Replace(name)
}

func isListedSysctl(name string) bool {
	switch name {
	case "kernel.shm_rmid_forced", "net.ipv4.tcp_syncookies", "net.ipv4.ip_local_port_range":
		return false
	}
	return slices.ContainsFunc([]string{"kernel.shm", "kernel.msg", "kernel.sem", "fs.mqueue.", "net."},
		func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}
