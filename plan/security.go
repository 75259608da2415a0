package plan

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// Security is how a container is confined: its own security context over the pod's.
type Security struct {
	User, Group Part[int64]
	// NonRoot asks for a check that the process does not run as root. It needs no mark
	// if User is set and carried out, since that is then not 0.
	NonRoot      Part[bool]
	Privileged   Part[bool]
	ReadOnlyRoot Part[bool]
	// NoNewPrivileges is set by "allowPrivilegeEscalation: false".
	NoNewPrivileges Part[bool]
	// AddCapabilities and DropCapabilities are written as in the pod: "NET_ADMIN", "ALL". What
	// a kubelet would not grant is not among the additions: a name that is dropped too, or that
	// starts with "CAP_".
	AddCapabilities, DropCapabilities Part[[]string]
	Seccomp                           Part[v1.SeccompProfile]
	// AppArmor may come from the container's annotation, which is the field's older form.
	AppArmor Part[v1.AppArmorProfile]
	SELinux  Part[v1.SELinuxOptions]
	// UnmaskedProc is set by "procMount: Unmasked".
	UnmaskedProc Part[bool]
	Windows      Part[v1.WindowsSecurityContextOptions]
}

func (b *builder) podSecurity() {
	p, spec, sc := b.plan, &b.spec, b.spec.SecurityContext
	p.HostPID = part(b, b.root, "hostPID", leftHostPID, spec.HostPID)
	p.HostIPC = part(b, b.root, "hostIPC", leftHostIPC, spec.HostIPC)
	p.ShareProcessNamespace = part(b, b.root, "shareProcessNamespace", leftSharedProcesses, ptr.Deref(spec.ShareProcessNamespace, false))
	p.UserNamespace = part(b, b.root, "hostUsers", leftUserNamespace, !ptr.Deref(spec.HostUsers, true))
	p.Sysctls = partIf(b, len(sc.Sysctls) > 0, b.root, "securityContext.sysctls", leftSysctls, dottedSysctls(sc.Sysctls))
	p.SupplementalGroups = partIf(b, len(sc.SupplementalGroups) > 0, b.root, "securityContext.supplementalGroups", leftGroups, slices.Clone(sc.SupplementalGroups))
	for i, group := range sc.SupplementalGroups {
		b.checkID(p.SupplementalGroups.Field.Index(i), group)
	}
	p.StrictGroups = part(b, b.root, "securityContext.supplementalGroupsPolicy", leftStrictGroups,
		enum(b, b.root, "securityContext.supplementalGroupsPolicy", ptr.Deref(sc.SupplementalGroupsPolicy, ""), v1.SupplementalGroupsPolicyMerge, v1.SupplementalGroupsPolicyStrict))
	if sc.FSGroup != nil {
		// What its loss means depends on the volumes: see weighFSGroup.
		p.FSGroup = Part[int64]{b.field(b.root, "securityContext.fsGroup", nil), *sc.FSGroup}
		b.checkID(p.FSGroup.Field, *sc.FSGroup)
		p.FSGroupOnRootMismatch = part(b, b.root, "securityContext.fsGroupChangePolicy", leftRelabelPolicy,
			ptr.Deref(sc.FSGroupChangePolicy, v1.FSGroupChangeAlways) != v1.FSGroupChangeAlways)
	}
	if sc.SELinuxChangePolicy != nil {
		b.field(b.root, "securityContext.seLinuxChangePolicy", leftRelabelPolicy)
	}
}

// weighFSGroup decides what it means to leave fsGroup out, once the volumes are known.
func (b *builder) weighFSGroup() {
	f, volumes := b.plan.FSGroup.Field, b.plan.Volumes
	if f == nil || len(volumes) == 0 {
		return
	}
	f.left = leftHarmlessFSGroup
	if slices.ContainsFunc(volumes, (*Volume).needsGroup) {
		f.left = leftFSGroup
	}
	f.defaultIf(!slices.ContainsFunc(volumes, func(v *Volume) bool { return !v.Field.nodeScope }))
}

// inherited returns a container's own setting, else the pod's. Each container gets a
// field of its own, so that carrying a setting out for one does not hide its loss in another.
func inherited[T any](b *builder, container *Field, name string, left *leftover, own, pods *T) Part[T] {
	switch {
	case own != nil:
		return Part[T]{b.field(container, name, left), *own}
	case pods != nil:
		return Part[T]{b.field(b.root, name, left).inside(container), *pods}
	}
	return Part[T]{}
}

var noSecurityContext v1.SecurityContext

func (b *builder) security(f *Field, name string, own *v1.SecurityContext) Security {
	if own == nil {
		own = &noSecurityContext
	}
	s := Security{
		Privileged:      part(b, f, "securityContext.privileged", leftPrivileged, ptr.Deref(own.Privileged, false)),
		ReadOnlyRoot:    part(b, f, "securityContext.readOnlyRootFilesystem", leftReadOnlyRoot, ptr.Deref(own.ReadOnlyRootFilesystem, false)),
		NoNewPrivileges: part(b, f, "securityContext.allowPrivilegeEscalation", leftNoNewPrivileges, !ptr.Deref(own.AllowPrivilegeEscalation, true)),
		UnmaskedProc: part(b, f, "securityContext.procMount", leftProcMount,
			enum(b, f, "securityContext.procMount", ptr.Deref(own.ProcMount, ""), v1.DefaultProcMount, v1.UnmaskedProcMount)),
	}
	if own.Capabilities != nil {
		b.capabilities(&s, f, own.Capabilities)
	}
	b.identity(&s, f, own)
	b.profiles(&s, f, name, own)
	return s
}

// identity plans whom the process runs as.
func (b *builder) identity(s *Security, f *Field, own *v1.SecurityContext) {
	pods := b.spec.SecurityContext
	s.User = inherited(b, f, "securityContext.runAsUser", leftUser, own.RunAsUser, pods.RunAsUser)
	s.Group = inherited(b, f, "securityContext.runAsGroup", leftGroup, own.RunAsGroup, pods.RunAsGroup)
	b.checkID(s.User.Field, s.User.Value)
	b.checkID(s.Group.Field, s.Group.Value)
	if !ptr.Deref(own.RunAsNonRoot, ptr.Deref(pods.RunAsNonRoot, false)) {
		return
	}
	s.NonRoot = inherited(b, f, "securityContext.runAsNonRoot", leftNonRoot, own.RunAsNonRoot, pods.RunAsNonRoot)
	if s.User.Set() {
		s.NonRoot.Field.left = nil
		b.plan.implied = append(b.plan.implied, implication{s.User.Field, note{s.NonRoot.Field, *leftNonRootUser}})
		if s.User.Value == 0 {
			b.invalid(s.NonRoot.Field, "runAsNonRoot forbids the runAsUser of 0. Change one of them.")
		}
	}
}

// profiles plans the settings of the kernel's security modules, and of Windows.
func (b *builder) profiles(s *Security, f *Field, name string, own *v1.SecurityContext) {
	pods := b.spec.SecurityContext
	s.Seccomp = inherited(b, f, "securityContext.seccompProfile", leftProfile, own.SeccompProfile.DeepCopy(), pods.SeccompProfile.DeepCopy())
	switch s.Seccomp.Value.Type {
	case v1.SeccompProfileTypeUnconfined:
		s.Seccomp.Field.left = leftUnconfined
	case v1.SeccompProfileTypeRuntimeDefault:
		s.Seccomp.Field.left = leftRuntimeDefault
	}
	if own.AppArmorProfile == nil {
		s.AppArmor = b.annotatedAppArmor(f, name)
	}
	if !s.AppArmor.Set() {
		s.AppArmor = inherited(b, f, "securityContext.appArmorProfile", leftProfile, own.AppArmorProfile.DeepCopy(), pods.AppArmorProfile.DeepCopy())
	}
	switch s.AppArmor.Value.Type {
	case v1.AppArmorProfileTypeUnconfined:
		s.AppArmor.Field.left = leftUnconfined
	case v1.AppArmorProfileTypeRuntimeDefault:
		s.AppArmor.Field.left = leftRuntimeDefault
	}
	s.SELinux = unlessEmpty(inherited(b, f, "securityContext.seLinuxOptions", leftSELinux, own.SELinuxOptions, pods.SELinuxOptions))
	s.Windows = unlessEmpty(inherited(b, f, "securityContext.windowsOptions", leftWindowsOptions, own.WindowsOptions.DeepCopy(), pods.WindowsOptions.DeepCopy()))
	if s.Windows.Set() && b.plan.OS.Set() {
		s.Windows.Field.inside(b.plan.OS.Field).left = leftProfile
	}
}

// unlessEmpty withdraws a part that asks for nothing.
func unlessEmpty[T comparable](p Part[T]) Part[T] {
	var zero T
	if p.Set() && p.Value == zero {
		p.Field.left = nil
		return Part[T]{}
	}
	return p
}
