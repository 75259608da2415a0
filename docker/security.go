package docker

import (
	"slices"
	"strconv"
	"strings"

	"github.com/docker/docker/api/types/container"
	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/plan"
)

const noNewPrivileges = "no-new-privileges"

func (x *translation) security(out *Container, c *plan.Container) {
	t, host, s := x.Tracker, out.Create.HostConfig, &c.Security
	x.identity(out, s)
	host.Privileged, host.ReadonlyRootfs = s.Privileged.Take(t), s.ReadOnlyRoot.Take(t)
	if host.Privileged {
		host.CgroupnsMode = container.CgroupnsModeHost
	}
	host.CapAdd, host.CapDrop = capabilities(s.AddCapabilities.Take(t)), capabilities(s.DropCapabilities.Take(t))
	if s.NoNewPrivileges.Take(t) {
		host.SecurityOpt = append(host.SecurityOpt, noNewPrivileges)
	}
	if s.UnmaskedProc.Take(t) {
		host.MaskedPaths, host.ReadonlyPaths = []string{}, []string{}
	}
	if !s.Seccomp.Set() && !host.Privileged {
		x.Approximate(c.Field.NodeScope().Child("securityContext.seccompProfile"), podbridge.CodeDefaulted,
			"With no seccompProfile the engine's default profile applies, as on a kubelet with seccompDefault. Ask for Unconfined to have none.")
	}
	x.seccomp(host, s.Seccomp)
	x.appArmor(host, s.AppArmor)
	x.seLinux(host, s.SELinux)
}

// identity sets whom the process runs as.
func (x *translation) identity(out *Container, s *plan.Security) {
	t, cfg, host := x.Tracker, out.Create.Config, out.Create.HostConfig
	if s.User.Set() {
		cfg.User = strconv.FormatInt(s.User.Take(t), 10)
	}
	if s.Group.Set() {
		cfg.User += ":" + strconv.FormatInt(s.Group.Take(t), 10)
		// Given a group, the engine adds none from the image.
		if !x.Plan.StrictGroups.Take(t) {
			x.Approximate(s.Group.Field.NodeScope(), podbridge.CodeDiffers, "With runAsGroup, the process is not in the groups that the image's /etc/group gives its user. List those in supplementalGroups.")
		}
	} else {
		x.Refuse(x.Plan.StrictGroups.Field, podbridge.CodeUnsupported, "Without runAsGroup, the processes would also be in the groups that the image gives their user. Set runAsGroup.")
	}
	out.NonRoot = s.NonRoot.Take(t)
	if x.Plan.FSGroup.Set() {
		host.GroupAdd = append(host.GroupAdd, strconv.FormatInt(x.Plan.FSGroup.Value, 10))
	}
	for _, group := range x.Plan.SupplementalGroups.Value {
		host.GroupAdd = append(host.GroupAdd, strconv.FormatInt(group, 10))
	}
}

// capabilities returns names as Docker's client sends them.
func capabilities(names []string) []string {
	names = slices.Clone(names)
	for i, name := range names {
		names[i] = strings.ToUpper(name)
		if names[i] != "ALL" && !strings.HasPrefix(names[i], "CAP_") {
			names[i] = "CAP_" + names[i]
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (x *translation) seccomp(host *container.HostConfig, part plan.Part[v1.SeccompProfile]) {
	var profile string
	switch asked := part.Value; {
	case !part.Set():
	case host.Privileged: // A kubelet's runtime confines no privileged container.
	case asked.Type == v1.SeccompProfileTypeUnconfined:
		profile = "unconfined"
	case asked.Type == v1.SeccompProfileTypeRuntimeDefault:
		if !x.cfg.lacks("1.42") {
			profile = "builtin"
		}
	default:
		name := ptr.Deref(asked.LocalhostProfile, "")
		profile = x.cfg.SeccompProfiles[name]
		if profile == "" {
			x.Refuse(part.Field, podbridge.CodeNotConfigured, "The engine reads no profile from its disk, so its default one would apply. The operator can add "+strconv.Quote(name)+" to the setting seccompProfiles.")
		}
	}
	x.Done(part.Field)
	if profile != "" {
		host.SecurityOpt = append(host.SecurityOpt, "seccomp="+profile)
	}
}

// appArmor names the profile. The client refuses the pod if the engine has no AppArmor.
func (x *translation) appArmor(host *container.HostConfig, part plan.Part[v1.AppArmorProfile]) {
	profile := ptr.Deref(part.Value.LocalhostProfile, "")
	switch part.Value.Type {
	case v1.AppArmorProfileTypeUnconfined:
		profile = "unconfined"
	case v1.AppArmorProfileTypeRuntimeDefault:
		profile = "docker-default"
	}
	if profile == "" {
		return
	}
	host.SecurityOpt = append(host.SecurityOpt, "apparmor="+profile)
	x.Done(part.Field)
}

func (x *translation) seLinux(host *container.HostConfig, part plan.Part[v1.SELinuxOptions]) {
	if !part.Set() {
		return
	}
	label := part.Value
	for _, piece := range [...][2]string{{"user", label.User}, {"role", label.Role}, {"type", label.Type}, {"level", label.Level}} {
		if piece[1] != "" {
			host.SecurityOpt = append(host.SecurityOpt, "label="+piece[0]+":"+piece[1])
		}
	}
	x.Approximate(part.Field, podbridge.CodeUnconfirmed, "The label applies only if the engine runs with SELinux enabled. See whether docker info lists selinux.")
}
