package plan

import (
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/node/util/sysctl"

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

// dottedSysctls returns a copy of the settings, with each name in the form that has dots.
func dottedSysctls(given []v1.Sysctl) []v1.Sysctl {
	dotted := slices.Clone(given)
	for i := range dotted {
		dotted[i].Name = sysctl.NormalizeName(dotted[i].Name)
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
		_, allowed, isPrefix := sysctl.GetNamespace(pattern)
		return name == allowed || isPrefix && strings.HasPrefix(name, allowed)
	}
	switch namespace, _, _ := sysctl.GetNamespace(name); {
	case namespace == sysctl.UnknownNamespace:
		return "belongs to the whole machine, so no pod may set it. Remove it."
	case namespace == sysctl.NetNamespace && p.HostNetwork.Value:
		return "would change the node's own network, which the pod shares. Remove it, or hostNetwork."
	case namespace == sysctl.IPCNamespace && p.HostIPC.Value:
		return "would change the node's own IPC namespace, which the pod shares. Remove it, or hostIPC."
	case !slices.Contains(safeSysctls, name) && !slices.ContainsFunc(p.unsafeSysctls, allows):
		return "is unsafe on a kernel that pods share. Remove it, or have the operator list it in the node's allowedUnsafeSysctls."
	}
	return ""
}

func validateUnsafeSysctls(patterns []string) error {
	for i, pattern := range patterns {
		if namespace, _, _ := sysctl.GetNamespace(pattern); namespace == sysctl.UnknownNamespace {
			return podbridge.Errorf(podbridge.ErrInvalid, "node.allowedUnsafeSysctls[%d]: %q names no sysctl that a pod has its own copy of", i, pattern)
		}
	}
	return nil
}
