package eci

import (
	"slices"
	"strings"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/eci/internal/launch"
)

// security sets what ECI has of a security context. The launcher does more, and the tracker refuses the rest.
func (b *containerBuilder) security(spec *ContainerSpec) {
	c, s := b.c, &b.c.Security
	added := s.AddCapabilities.Take(b.t)
	if b.launched {
		// ECI may reject these, and the launcher checks that they are there.
		added = slices.DeleteFunc(slices.Clone(added), func(name string) bool { return launch.Named(name)&givenByDefault != 0 })
	}
	spec.SecurityContext = SecurityContext{
		RunAsUser:              b.takeOptional(s.User),
		ReadOnlyRootFilesystem: s.ReadOnlyRoot.Take(b.t),
		Capability:             Capability{Add: added},
	}
	if slices.ContainsFunc(added, func(name string) bool { return name != "NET_ADMIN" }) {
		b.t.Approximate(s.AddCapabilities.Field, podbridge.CodeUnconfirmed,
			"These are sent, but ECI's manual promises only NET_ADMIN, and NET_RAW on request. If ECI rejects the pod, ask Alibaba Cloud to allow them.")
	}
	if isPlainInit(c) {
		spec.Image = b.t.CheckNonRoot(c).Pin(spec.Image)
		b.t.Refuse(s.Group.Field, podbridge.CodeUnsupported,
			"ECI can't set an init container's group, so "+c.Name+" would run with its image's. Set runAsGroup on the other containers alone, or run the pod on a real node.")
		b.t.Refuse(s.Privileged.Field, podbridge.CodeUnsupported,
			"ECI has no privileged init containers, so this one would not be. Set kernel settings with the pod's sysctls, or run the pod on a real node.")
		return
	}
	spec.SecurityContextRunAsGroup = b.takeOptional(s.Group)
	spec.SecurityContextRunAsNonRoot = s.NonRoot.Take(b.t)
	spec.SecurityContextPrivileged = s.Privileged.Value
	b.t.Approximate(s.Privileged.Field, podbridge.CodeUnconfirmed,
		"This is sent, but privileged containers are a preview that ECI turns on for an account by request. If ECI rejects the pod, ask Alibaba Cloud to allow them. The container sees only its group's own machine, and may not be in that machine's cgroup namespace.")
}

func (b *builder) sysctls() {
	safe, unsafe := &b.spec.SecurityContext, &b.spec.HostSecurityContext
	for i, sysctl := range b.p.Sysctls.Take(b.t) {
		name := sysctl.Name
		if name == "net.ipv4.ping_group_range" || name == "net.ipv4.ip_unprivileged_port_start" {
			safe.Sysctl = append(safe.Sysctl, NameValue(sysctl))
			continue
		}
		unsafe.Sysctl = append(unsafe.Sysctl, NameValue(sysctl))
		if !isListedSysctl(name) {
			b.t.Approximate(b.p.Sysctls.Field.Index(i), podbridge.CodeUnconfirmed,
				"This is sent, but is not among the kernel settings that ECI's manual lists. If ECI rejects the pod, remove it.")
		}
	}
}

func isListedSysctl(name string) bool {
	switch name {
	case "kernel.shm_rmid_forced", "net.ipv4.tcp_syncookies", "net.ipv4.ip_local_port_range":
		return false
	}
	return slices.ContainsFunc([]string{"kernel.shm", "kernel.msg", "kernel.sem", "fs.mqueue.", "net.", "vm.min_free_kbytes"},
		func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}
