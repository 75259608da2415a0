package eci

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/eci/internal/launch"
	"github.com/podbridge/podbridge/plan"
)

// ECI's API can't drop capabilities, forbid privilege escalation or apply seccomp. A process
// can do all three to itself, so such a container starts through the program in ./launcher.

// assumedLauncherImage stands in for the setting while a pod is only being checked.
const assumedLauncherImage = "example.invalid/" + launch.Name

// givenByDefault holds the capabilities that a container has without asking. That is a
// runtime's usual set, less NET_RAW, which ECI gives only on request.
var givenByDefault = launch.Named("CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "SETGID", "SETUID", "SETPCAP",
	"NET_BIND_SERVICE", "SYS_CHROOT", "MKNOD", "AUDIT_WRITE", "SETFCAP")

// confinement returns what the launcher would have to do for a container, which may be nothing.
func confinement(s *plan.Security) launch.Settings {
	settings := launch.Settings{NoNewPrivileges: s.NoNewPrivileges.Value}
	// A kubelet's runtime gives a privileged container every capability, and no profile.
	if !s.Privileged.Value {
		settings.Seccomp = s.Seccomp.Value.Type == v1.SeccompProfileTypeRuntimeDefault
		settings.Drop = launch.Named(s.DropCapabilities.Value...)
		if slices.ContainsFunc(s.DropCapabilities.Value, func(name string) bool { return strings.EqualFold(name, "ALL") }) {
			settings.Drop = launch.All &^ launch.Named(s.AddCapabilities.Value...)
		}
	}
	return settings
}

func needsLauncher(c *plan.Container) bool { return confinement(&c.Security) != launch.Settings{} }

// launcher adds the init container that installs the launcher, if the pod needs and can have it.
func (b *builder) launcher() {
	b.checkLaunchersName()
	if !slices.ContainsFunc(b.all, needsLauncher) {
		return
	}
	image := b.cfg.LauncherImage
	if image == "" && b.t.Assumes() {
		image = assumedLauncherImage
		b.t.Approximate(plan.At("spec.containers"), podbridge.CodeAssumed,
			"The node is assumed to have the setting launcherImage. Without it, ECI can't confine these containers, and the pod is refused.")
	}
	if image == "" {
		return
	}
	b.hasLauncher = true
	b.spec.Volume = append(b.spec.Volume, Volume{Name: launch.Name, Type: "EmptyDirVolume"})
	b.spec.InitContainer = append(b.spec.InitContainer, ContainerSpec{
		Name: launch.Name, Image: image, ImagePullPolicy: string(v1.PullIfNotPresent), Arg: []string{launch.Install, launch.Path},
		VolumeMount: []VolumeMount{{Name: launch.Name, MountPath: launch.Dir}},
	})
	b.t.Approximate(plan.At("spec.containers").NodeScope(), podbridge.CodeDiffers,
		"A container that drops capabilities, forbids privilege escalation or asks for seccomp starts through a launcher, which is mounted at "+launch.Dir+
			". If its command can't start, it exits with 128 and the reason Error. Its image can't be changed. Commands that ECI's own console runs in it are not confined.")
}

// checkLaunchersName keeps the name free, since a group's state is read by it.
func (b *builder) checkLaunchersName() {
	const taken = "The name " + launch.Name + " is reserved for the virtual kubelet. Choose another."
	for _, c := range b.all {
		if c.Name == launch.Name {
			b.t.Refuse(c.Field.Child("name"), podbridge.CodeInvalid, taken)
		}
	}
	for _, v := range b.p.Volumes {
		if v.Name == launch.Name {
			b.t.Refuse(v.Field, podbridge.CodeInvalid, taken)
		}
	}
}

// confine decides whether the container starts through the launcher, and reports what differs.
// It returns the variable that tells the launcher what to do.
func (b *containerBuilder) confine() []EnvironmentVar {
	s := &b.c.Security
	settings := confinement(s)
	asked := []*plan.Field{s.NoNewPrivileges.Field, s.DropCapabilities.Field}
	if s.Seccomp.Value.Type == v1.SeccompProfileTypeRuntimeDefault {
		asked = append(asked, s.Seccomp.Field)
	}
	b.t.Done(asked...)
	if settings == (launch.Settings{}) {
		return nil
	}
	if b.hasLauncher && !b.c.Command.Set() {
		b.image = b.t.ImageFacts(b.c)
	}
	if !b.hasLauncher || !b.c.Command.Set() && b.image == nil {
		why := "ECI can't do this without the launcher, so the container would be less confined. The operator can set launcherImage."
		if b.hasLauncher {
			why = "The launcher that does this on ECI needs the container's command, and the image's entrypoint is not known. Set command."
		}
		for _, f := range asked {
			b.t.Refuse(f, podbridge.CodeUnsupported, why)
		}
		return nil
	}

	b.launched = true
	b.checkLaunchersPlace()
	b.reportConfinement(settings)
	settings.Need = launch.Named(s.AddCapabilities.Value...)
	return []EnvironmentVar{{Key: launch.Variable, Value: settings.String()}}
}

// checkLaunchersPlace refuses a container that would replace the launcher or its settings.
func (b *containerBuilder) checkLaunchersPlace() {
	for _, v := range b.c.Env {
		if v.Name == launch.Variable {
			b.t.Refuse(v.Field, podbridge.CodeInvalid, "The variable "+launch.Variable+" is reserved for the virtual kubelet. Choose another name.")
		}
	}
	for _, m := range b.c.Mounts {
		if strings.HasPrefix(m.Path+"/", launch.Dir+"/") {
			b.t.Refuse(m.Field, podbridge.CodeInvalid, "The path "+launch.Dir+" is reserved for the virtual kubelet. Choose another.")
		}
	}
}

func (b *containerBuilder) reportConfinement(settings launch.Settings) {
	s := &b.c.Security
	noGain := ""
	if !settings.NoNewPrivileges {
		noGain = " The process gets no-new-privileges for that, so setuid programs gain nothing."
	}
	if !b.runsAsRoot() && (settings.Drop != 0 || settings.NoNewPrivileges) {
		message := "Unless the process is root, a program's file capabilities grant nothing under the launcher."
		if settings.Drop != 0 {
			message += " Its bounding set still lists the dropped capabilities, though it can't get them." + noGain
		}
		b.t.Approximate(cmp.Or(s.DropCapabilities.Field, s.NoNewPrivileges.Field), podbridge.CodeDiffers, message)
	}
	if settings.Seccomp {
		b.t.Approximate(s.Seccomp.Field, podbridge.CodeDiffers, "The launcher applies Docker's default profile, under which 32-bit programs don't run here."+noGain)
	}
}

// runsAsRoot reports false if that is not known.
func (b *containerBuilder) runsAsRoot() bool {
	if user := b.c.Security.User; user.Set() {
		return user.Value == 0
	}
	if b.image == nil {
		return false
	}
	uid, numeric := b.image.UID()
	return numeric && uid == 0
}

// lead returns the words that go before a command of the container.
func (b *containerBuilder) lead() []string {
	if !b.launched {
		return nil
	}
	return []string{launch.Path}
}

// maxLaunchersHeaders is what the first words of the launcher's HTTP probe leave room for.
const maxLaunchersHeaders = maxProbeWords - 5

// launchersProbe returns the first words of a command that has the launcher make a probe's request.
func (b *containerBuilder) launchersProbe(f *plan.Field, kind string, tls plan.Part[bool], port int32) []string {
	b.t.Approximate(f.NodeScope(), podbridge.CodeDiffers,
		"ECI has no gRPC probes and sends no headers, so the launcher makes such a probe's request from inside the container, with some of its memory and CPU.")
	scheme := "http"
	if tls.Take(b.t) {
		scheme = "https"
	}
	return []string{launch.Path, kind, scheme, strconv.Itoa(int(port))}
}

// mountLauncher completes a container that starts through the launcher. That takes the place of
// the image's entrypoint, which therefore is spelled out, for the very image that it was read from.
func (b *containerBuilder) mountLauncher(spec *ContainerSpec) {
	spec.VolumeMount = append(spec.VolumeMount, VolumeMount{Name: launch.Name, MountPath: launch.Dir, ReadOnly: true})
	if b.image == nil {
		return
	}
	spec.Image = b.image.Pin(spec.Image)
	spec.Command = b.appendImagesWords(spec.Command, b.image.Entrypoint, boundCommand)
	if !b.c.Args.Set() {
		spec.Arg = b.appendImagesWords(nil, b.image.Cmd, boundArgs)
	}
}

func (b *containerBuilder) appendImagesWords(list, words []string, limit bound) []string {
	for _, word := range words {
		list = append(list, b.text(b.c.Image.Field, -1, plan.PlainText(word)))
	}
	b.checkLength(b.c.Image.Field, "", len(list), limit)
	return list
}
