package plan

import (
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
)

// safeSysctls are those that a kubelet allows by default, since they touch no other pod.
var safeSysctls = []string{
	"kernel.shm_rmid_forced",
	"net.ipv4.ip_local_port_range", "net.ipv4.ip_local_reserved_ports", "net.ipv4.ip_unprivileged_port_start",
	"net.ipv4.ping_group_range", "net.ipv4.tcp_fin_timeout", "net.ipv4.tcp_keepalive_intvl",
	"net.ipv4.tcp_keepalive_probes", "net.ipv4.tcp_keepalive_time", "net.ipv4.tcp_rmem",
	"net.ipv4.tcp_syncookies", "net.ipv4.tcp_wmem",
}

// ipcSysctls are the names, and the starts of patterns, that belong to an IPC namespace.
var ipcSysctls = []string{
	"kernel.sem", "kernel.shm", "kernel.shmall", "kernel.shmmax", "kernel.shmmni", "kernel.shm_rmid_forced",
	"kernel.msg", "kernel.msgmax", "kernel.msgmnb", "kernel.msgmni",
}

func isNetSysctl(name string) bool { return strings.HasPrefix(name, "net.") }

func isIPCSysctl(name string) bool {
	return slices.Contains(ipcSysctls, name) || strings.HasPrefix(name, "fs.mqueue.")
}

// isNamespacedSysctl reports whether a pod can have its own copy of a sysctl.
func isNamespacedSysctl(name string) bool {
	return isNetSysctl(name) || isIPCSysctl(name) || name == "kernel.domainname" || strings.HasPrefix(name, "user.")
}

// dottedName returns a sysctl's name with dots between its parts. If the first separator is a
// slash, dots and slashes change places, as sysctl.d(5) has it.
func dottedName(name string) string {
	if i := strings.IndexAny(name, "./"); i < 0 || name[i] == '.' {
		return name
	}
	return strings.NewReplacer(".", "/", "/", ".").Replace(name)
}

// dottedSysctls returns a copy of the settings, with each name in the form that has dots.
func dottedSysctls(given []v1.Sysctl) []v1.Sysctl {
	dotted := slices.Clone(given)
	for i := range dotted {
		dotted[i].Name = dottedName(dotted[i].Name)
	}
	return dotted
}

// SharedKernelSysctls takes the pod's sysctls for a back end whose pods share a kernel. As a
// kubelet does, it refuses one that is neither safe nor in [Node.AllowedUnsafeSysctls], and
// one that would change a namespace of the node's. It returns the others.
func (t *Tracker) SharedKernelSysctls() (allowed []v1.Sysctl) {
	for i, setting := range t.plan.Sysctls.Take(t) {
		if why := t.plan.forbids(setting.Name); why != "" {
			t.Refuse(t.plan.Sysctls.Field.Index(i), podbridge.CodeSysctlForbidden, "The sysctl "+quote(setting.Name)+" "+why)
		} else {
			allowed = append(allowed, setting)
		}
	}
	return allowed
}

// forbids returns why the pod may not set a sysctl, or "" if it may.
func (p *Plan) forbids(name string) string {
	allows := func(pattern string) bool {
		allowed, _, isPrefix := strings.Cut(dottedName(pattern), "*")
		return name == allowed || isPrefix && strings.HasPrefix(name, allowed)
	}
	switch {
	case !isNamespacedSysctl(name):
		return "belongs to the whole machine, so no pod may set it. Remove it."
	case isNetSysctl(name) && p.HostNetwork.Value:
		return "would change the node's own network, which the pod shares. Remove it, or hostNetwork."
	case isIPCSysctl(name) && p.HostIPC.Value:
		return "would change the node's own IPC namespace, which the pod shares. Remove it, or hostIPC."
	case !slices.Contains(safeSysctls, name) && !slices.ContainsFunc(p.unsafeSysctls, allows):
		return "is unsafe on a kernel that pods share. Remove it, or have the operator list it in the node's allowedUnsafeSysctls."
	}
	return ""
}

func validateUnsafeSysctls(patterns []string) error {
	for i, pattern := range patterns {
		if name, _, _ := strings.Cut(dottedName(pattern), "*"); !isNamespacedSysctl(name) {
			return podbridge.Errorf(podbridge.ErrInvalid, "node.allowedUnsafeSysctls[%d]: %q names no sysctl that a pod has its own copy of", i, pattern)
		}
	}
	return nil
}
