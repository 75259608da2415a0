package plan

import (
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/internal/newer"
	"github.com/podbridge/podbridge/internal/podspec"
)

// Container is one container of a plan.
type Container struct {
	// Field is marked by an adapter that runs the container, in its turn if it is an
	// init container.
	Field *Field
	// Name is a DNS label, unique in the pod.
	Name string
	// Init is true for init containers, sidecars included.
	Init bool
	// Sidecar is set for an init container that keeps running beside the others, and is
	// stopped when they have finished.
	Sidecar Part[bool]
	// Restart is the policy that holds for this container, and is always set. For a
	// plain init container it is never Always. Unless the container has a policy of its
	// own, the field is that of [Plan.RestartPolicy].
	Restart      Part[v1.RestartPolicy]
	RestartRules Part[[]RestartRule]

	// Image and PullPolicy are always set.
	Image      Part[string]
	PullPolicy Part[v1.PullPolicy]
	// Credentials are those that match the image, in the order in which to try them.
	Credentials []Credential

	// Command replaces the image's ENTRYPOINT, and drops its CMD. Args replaces its CMD.
	// Both are expanded already, and must arrive as they are.
	Command, Args Part[[]Text]
	// Env is sorted by name, and has each name once.
	Env        []EnvVar
	WorkingDir Part[string]

	Ports []Port
	// Mounts are in an order in which they can be made: each after any that it lies inside.
	Mounts    []Mount
	Devices   []Device
	Resources Resources
	Security  Security

	Liveness, Readiness, Startup *Probe
	PostStart, PreStop           *Hook
	StopSignal                   Part[v1.Signal]

	Stdin, StdinOnce, TTY Part[bool]
	// MessagePath is the file that a termination message is read from. It is always set.
	MessagePath Part[string]
	// MessageFromLogs takes a failed container's message from its log if the file is empty.
	MessageFromLogs Part[bool]

	// RestartOnResize names the resources that can change only with a restart.
	RestartOnResize []v1.ResourceName
	// Target is the container whose processes an ephemeral container sees.
	Target Part[string]

	// facts are those about the image, and absentFacts is what to report if an adapter asks
	// for facts that the host has yet to look up.
	facts       *ImageFacts
	absentFacts *leftover
}

// RestartRule is an item of restartPolicyRules. It has the fields of the API's
// ContainerRestartRule, which older versions of k8s.io/api lack.
type RestartRule = newer.RestartRule

func (c *Container) mayRestart() bool {
	return c.Restart.Value != v1.RestartPolicyNever || c.RestartRules.Set()
}

// Port is a port that a container declares.
type Port struct {
	// Field needs no mark: declaring a port opens and publishes nothing.
	Field    *Field
	Name     string
	Port     int32
	Protocol v1.Protocol
	// HostPort publishes the port on the node, at HostIP if that is set.
	HostPort Part[int32]
	HostIP   Part[string]
}

func (b *builder) containers() {
	if len(b.spec.Containers) == 0 {
		b.invalid(b.root.Child("containers"), "A pod needs at least one container.")
	}
	p, names := b.plan, map[string]bool{}
	add := func(list *[]*Container, c *Container, given *v1.Container) {
		if b.tooLarge {
			return
		}
		spec := *given
		podspec.DefaultContainer(&spec)
		b.checkName(c.Field, spec.Name, setKey(names, spec.Name, true))
		b.restart(c, given)
		b.container(c, &spec)
		*list = append(*list, c)
	}
	for i := range b.spec.InitContainers {
		add(&p.InitContainers, &Container{Field: b.item(b.root, "initContainers", i, leftInitContainer), Init: true}, &b.spec.InitContainers[i])
	}
	for i := range b.spec.Containers {
		add(&p.Containers, &Container{Field: b.item(b.root, "containers", i, leftContainer)}, &b.spec.Containers[i])
	}
	for i := range b.spec.EphemeralContainers {
		spec := &b.spec.EphemeralContainers[i]
		c := &Container{Field: b.item(b.root, "ephemeralContainers", i, leftEphemeral)}
		c.Target = part(b, c.Field, "targetContainerName", leftTarget, spec.TargetContainerName)
		add(&p.EphemeralContainers, c, (*v1.Container)(&spec.EphemeralContainerCommon))
		c.Restart.Value = v1.RestartPolicyNever
		if spec.RestartPolicy != nil {
			b.invalid(c.Field.Child("restartPolicy"), "An ephemeral container never restarts, and can't have a restart policy.")
		}
	}
}

func (b *builder) container(c *Container, spec *v1.Container) {
	f := c.Field
	c.Name, f.itemName = spec.Name, &c.Name
	b.image(c, spec)

	b.env(c, spec)
	env := func(f *Field, name string) (Text, bool) {
		if value, ok := findVar(c.Env, name); ok {
			return value, true
		}
		return b.absentVar(f, name)
	}
	c.Command = b.argv(f, "command", leftCommand, spec.Command, env)
	c.Args = b.argv(f, "args", leftArgs, spec.Args, env)
	c.WorkingDir = part(b, f, "workingDir", leftWorkingDir, spec.WorkingDir)
	b.checkNoNUL(c.WorkingDir.Field, spec.WorkingDir)

	b.ports(c, spec)
	b.mounts(c, spec, env)
	c.Resources = b.resources(f, &spec.Resources)
	c.Security = b.security(f, spec.Name, spec.SecurityContext)
	b.probes(c, spec)

	c.Stdin = part(b, f, "stdin", leftStdin, spec.Stdin)
	c.StdinOnce = part(b, f, "stdinOnce", leftStdinOnce, spec.StdinOnce)
	c.TTY = part(b, f, "tty", leftTTY, spec.TTY)
	c.MessagePath = part(b, f, "terminationMessagePath", leftMessagePath, spec.TerminationMessagePath)
	c.MessagePath.Field.defaultIf(spec.TerminationMessagePath == v1.TerminationMessagePathDefault)
	c.MessageFromLogs = part(b, f, "terminationMessagePolicy", leftMessagePolicy,
		enum(b, f, "terminationMessagePolicy", spec.TerminationMessagePolicy, v1.TerminationMessageReadFile, v1.TerminationMessageFallbackToLogsOnError))
	for i, policy := range spec.ResizePolicy {
		if policy.RestartPolicy == v1.RestartContainer {
			b.item(f, "resizePolicy", i, leftResizePolicy)
			c.RestartOnResize = append(c.RestartOnResize, policy.ResourceName)
		}
	}
}

func (b *builder) restart(c *Container, spec *v1.Container) {
	c.Sidecar = part(b, c.Field, "restartPolicy", leftSidecar, c.Init && podspec.IsSidecar(spec))
	c.Restart = Part[v1.RestartPolicy]{b.plan.RestartPolicy.Field, podspec.RestartPolicy(&b.spec, spec, c.Init)}
	if spec.RestartPolicy != nil {
		c.Restart.Field = b.field(c.Field, "restartPolicy", leftRestartPolicy).inside(c.Sidecar.Field)
		b.checkRestartPolicy(c.Restart)
	}
	rules := newer.RestartRules(spec)
	c.RestartRules = partIf(b, len(rules) > 0, c.Field, "restartPolicyRules", leftRestartRules, rules)
	for i, rule := range rules {
		if rule.Action == "RestartAllContainers" {
			b.field(c.RestartRules.Field.Index(i), "action", leftRestartAll)
		}
	}
}

func (b *builder) image(c *Container, spec *v1.Container) {
	c.Image = Part[string]{b.field(c.Field, "image", leftImage), spec.Image}
	if spec.Image == "" || strings.TrimSpace(spec.Image) != spec.Image {
		b.invalid(c.Image.Field, "A container needs an image, with no space around its name.")
	} else if !isImageName(spec.Image) {
		// This does not refuse: a back end may have names of its own, or use no images.
		b.report(c.Field.Child("image"), podbridge.Approximated, podbridge.CodeUnconfirmed,
			"The name is sent as it is, but a kubelet would not start the container (InvalidImageName). Write it as repository:tag, with the repository in lower case and a tag that is not empty.")
	}
	c.PullPolicy = part(b, c.Field, "imagePullPolicy", leftPullPolicy, spec.ImagePullPolicy)
	c.PullPolicy.Field.inside(c.Image.Field).defaultIf(spec.ImagePullPolicy == podspec.PullPolicy(spec.Image))
	oneOf(b, c.PullPolicy, v1.PullAlways, v1.PullIfNotPresent, v1.PullNever)
	c.Credentials = b.credentials(c.Image)
	b.imageFacts(c)
}

func (b *builder) ports(c *Container, spec *v1.Container) {
	if len(spec.Ports) == 0 {
		return
	}
	c.Ports = make([]Port, len(spec.Ports))
	for i, declared := range spec.Ports {
		port, declared := &c.Ports[i], podspec.Port(declared, b.spec.HostNetwork)
		*port = Port{Field: b.item(c.Field, "ports", i, nil), Name: declared.Name, Port: declared.ContainerPort, Protocol: declared.Protocol}
		if !isPort(port.Port) {
			b.invalid(port.Field.Child("containerPort"), notAPort)
		}
		if port.Protocol != v1.ProtocolTCP {
			oneOf(b, Part[v1.Protocol]{port.Field.Child("protocol"), port.Protocol}, v1.ProtocolTCP, v1.ProtocolUDP, v1.ProtocolSCTP)
		}
		// On the node's own network every port is open already.
		if declared.HostPort != 0 && !b.spec.HostNetwork {
			b.publish(port, declared)
		}
	}
}

func (b *builder) publish(port *Port, declared v1.ContainerPort) {
	port.HostPort = part(b, port.Field, "hostPort", leftHostPort, declared.HostPort)
	if !isPort(declared.HostPort) {
		b.invalid(port.HostPort.Field, notAPort)
	}
	if declared.HostIP != "" && declared.HostIP != "0.0.0.0" {
		port.HostIP = Part[string]{b.field(port.Field, "hostIP", leftHostIP).inside(port.HostPort.Field), declared.HostIP}
		b.checkIP(port.HostIP.Field, declared.HostIP)
	}
}
