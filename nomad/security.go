package nomad

import (
	"slices"
	"strconv"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/nomad/internal/podjob"
	"github.com/podbridge/podbridge/plan"
)

// defaultCapabilities are those that Nomad's drivers allow unless told otherwise.
var defaultCapabilities = []string{
	"audit_write", "chown", "dac_override", "fowner", "fsetid", "kill", "mknod",
	"net_bind_service", "setfcap", "setgid", "setpcap", "setuid", "sys_chroot",
}

func (k *task) dockerSecurity() {
	s := &k.c.Security
	if s.User.Set() {
		k.User = strconv.FormatInt(s.User.Take(k.t), 10)
		if s.Group.Set() {
			k.User += ":" + strconv.FormatInt(s.Group.Take(k.t), 10)
			// Given a group, Docker adds none from the image.
			if !k.p.StrictGroups.Set() {
				k.t.Approximate(s.Group.Field.NodeScope(), podbridge.CodeDiffers,
					"With runAsGroup, the process is not in the groups that the image's /etc/group gives its user. List those in supplementalGroups.")
			}
		}
	} else {
		k.t.Refuse(s.Group.Field, podbridge.CodeUnsupported, "Docker can't set the group and keep the image's user. Set runAsUser too.")
	}
	if s.Privileged.Set() && k.cfg.AllowPrivileged {
		k.Config["privileged"] = s.Privileged.Take(k.t)
		k.joinNodeCgroups()
	} else {
		k.t.Refuse(s.Privileged.Field, podbridge.CodeNotConfigured,
			"By default Nomad's docker driver runs nothing privileged, so the container would not be. The operator can set its allow_privileged, and allowPrivileged.")
	}
	if s.ReadOnlyRoot.Take(k.t) {
		k.Config["readonly_rootfs"] = true
	}
	if options := k.securityOptions(); len(options) > 0 {
		k.Config["security_opt"] = options
	}
	k.groups()
	k.capabilities()
	k.hostNamespaces()
	k.setSysctls()
}

// networkSysctl does nothing, but can be set only where the pod's network has its interface. When
// Docker restarts, Nomad gives the tasks a network without one. They then fail to start, and the
// client launches the job again.
const networkSysctl = "net.ipv4.conf.eth0.tag"

// setSysctls sets them for each container, which has its own IPC namespace.
func (k *task) setSysctls() {
	values := map[string]string{}
	if k.isolated() {
		values[networkSysctl] = "0"
	}
	for _, sysctl := range k.sysctls {
		values[k.hcl(k.p.Sysctls.Field, sysctl.Name)] = k.hcl(k.p.Sysctls.Field, sysctl.Value)
	}
	if len(values) > 0 {
		k.Config["sysctl"] = []map[string]string{values}
	}
}

// joinNodeCgroups puts a privileged container in the machine's cgroup namespace, as a kubelet does.
func (k *task) joinNodeCgroups() {
	if k.cfg.Version != "" && !podjob.VersionBefore(k.cfg.Version, "1.10.3") {
		k.Config["cgroupns"] = "host"
		return
	}
	k.t.Approximate(k.c.Security.Privileged.Field, podbridge.CodeDiffers,
		"Before Nomad 1.10.3 a privileged container has a cgroup namespace of its own, so it does not see the machine's cgroups.")
}

// takeSysctls returns the sysctls that the docker driver can set.
func (x *translator) takeSysctls() []v1.Sysctl {
	return slices.DeleteFunc(x.t.SharedKernelSysctls(), func(sysctl v1.Sysctl) bool {
		shared := x.network == networkHost && strings.HasPrefix(sysctl.Name, "net.")
		if shared {
			x.t.Refuse(x.p.Sysctls.Field, podbridge.CodeUnsupported, "Pods share the network of their Nomad machine, so they can't set "+sysctl.Name+".")
		}
		return shared
	})
}

// processSecurity is for the drivers without images. They find users by name only.
func (k *task) processSecurity() {
	if k.cfg.Driver == DriverExec {
		k.capabilities()
		k.hostNamespaces()
		return
	}
	for _, f := range [...]*plan.Field{k.p.HostPID.Field, k.p.HostIPC.Field, k.p.ShareProcessNamespace.Field} {
		k.t.Approximate(f, podbridge.CodeIgnored, "Under the raw_exec driver all processes share the Nomad machine's namespaces, with or without this.")
	}
	k.t.Drop(k.c.Field.Child("securityContext").NodeScope(), podbridge.CodeUnsupported,
		"The raw_exec driver confines nothing: processes run as the Nomad agent's user, with all of the machine in reach.")
}

func (k *task) hostNamespaces() {
	k.hostNamespace("pid_mode", k.p.HostPID)
	k.hostNamespace("ipc_mode", k.p.HostIPC)
	if !k.p.HostIPC.Set() && len(k.all) > 1 && k.c == k.all[0] {
		k.t.Approximate(plan.At("spec.hostIPC").NodeScope(), podbridge.CodeDiffers,
			"The containers of a pod share no IPC namespace and no /dev/shm. Have them talk over localhost or an emptyDir.")
	}
}

func (k *task) hostNamespace(key string, shared plan.Part[bool]) {
	const remedy = "The operator can allow it in the driver's allowed_modes, and set allowHostNamespaces."
	switch {
	case !shared.Set():
		return
	case !k.docker(), k.cfg.AllowPrivileged, k.cfg.AllowHostNamespaces, podjob.VersionBefore(k.cfg.Version, "2.0.4"):
		k.t.Done(shared.Field)
	case k.cfg.Version == "":
		k.t.Approximate(shared.Field, podbridge.CodeUnconfirmed, "From Nomad 2.0.4, the docker driver by default starts no container in the machine's namespace. "+remedy)
	default:
		k.t.Refuse(shared.Field, podbridge.CodeNotConfigured, "By default Nomad's docker driver starts no container in the machine's namespace. "+remedy)
		return
	}
	k.Config[key] = "host"
}

func (k *task) groups() {
	var groups []string
	if k.p.FSGroup.Set() {
		groups = append(groups, strconv.FormatInt(k.p.FSGroup.Take(k.t), 10))
		if slices.ContainsFunc(k.c.Mounts, func(m plan.Mount) bool { return m.Volume.Claim != nil && k.provisioned(m.Volume) == "" }) {
			k.t.Approximate(k.p.FSGroup.Field, podbridge.CodeDiffers,
				"The processes are in this group, but claimed volumes are not given to it. Make them writable beforehand.")
		}
	}
	for _, group := range k.p.SupplementalGroups.Take(k.t) {
		groups = append(groups, strconv.FormatInt(group, 10))
	}
	if len(groups) > 0 {
		k.Config["group_add"] = groups
	}
}

func (k *task) capabilities() {
	s := &k.c.Security
	if s.DropCapabilities.Set() {
		k.Config["cap_drop"] = k.hclList(s.DropCapabilities.Field, capabilityNames(s.DropCapabilities.Take(k.t)))
	}
	if !s.AddCapabilities.Set() {
		return
	}
	allowed := append(capabilityNames(k.cfg.AllowCapabilities), defaultCapabilities...)
	var granted []string
	for _, name := range capabilityNames(s.AddCapabilities.Take(k.t)) {
		if slices.Contains(allowed, name) || slices.Contains(allowed, "all") {
			granted = append(granted, name)
		} else {
			k.t.Refuse(s.AddCapabilities.Field, podbridge.CodeNotConfigured, "By default Nomad's driver does not grant "+strconv.Quote(name)+
				", so the process would lack it. The operator can add it to the driver's allow_caps, and to allowCapabilities.")
		}
	}
	if len(granted) > 0 {
		k.Config["cap_add"] = k.hclList(s.AddCapabilities.Field, granted)
	}
}

func capabilityNames(capabilities []string) []string {
	names := make([]string, len(capabilities))
	for i, capability := range capabilities {
		names[i] = strings.TrimPrefix(strings.ToLower(capability), "cap_")
	}
	return names
}

func (k *task) securityOptions() []string {
	s := &k.c.Security
	var options []string
	if s.NoNewPrivileges.Take(k.t) {
		options = append(options, "no-new-privileges")
	}
	switch s.Seccomp.Value.Type {
	case "":
		if !s.Privileged.Value {
			k.t.Approximate(k.c.Field.NodeScope().Child("securityContext.seccompProfile"), podbridge.CodeDefaulted,
				"With no seccompProfile Docker's default profile applies, as on a kubelet with seccompDefault. Ask for Unconfined to have none.")
		}
	case v1.SeccompProfileTypeRuntimeDefault:
		k.t.Done(s.Seccomp.Field)
	case v1.SeccompProfileTypeUnconfined:
		k.t.Done(s.Seccomp.Field)
		options = append(options, "seccomp=unconfined")
	}
	switch profile := s.AppArmor; profile.Value.Type {
	case v1.AppArmorProfileTypeRuntimeDefault:
		k.t.Done(profile.Field)
	case v1.AppArmorProfileTypeUnconfined:
		k.t.Done(profile.Field)
		options = append(options, "apparmor=unconfined")
	case v1.AppArmorProfileTypeLocalhost:
		options = append(options, k.hcl(profile.Field, "apparmor="+ptr.Deref(profile.Take(k.t).LocalhostProfile, "")))
	}
	label := s.SELinux.Take(k.t)
	for _, part := range [...][2]string{{"user", label.User}, {"role", label.Role}, {"type", label.Type}, {"level", label.Level}} {
		if part[1] != "" {
			options = append(options, k.hcl(s.SELinux.Field, "label="+part[0]+":"+part[1]))
		}
	}
	return options
}
