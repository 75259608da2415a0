// Package translator holds the part of a translation that Docker and Hyper.sh share.
package translator

import (
	"cmp"
	"maps"
	"math"
	"path"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/go-connections/nat"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/internal/engine/layout"
	"github.com/podbridge/podbridge/plan"
)

// Base is one translation.
type Base struct {
	*plan.Tracker
	// Plan is what is left of the pod once the host has its Duties.
	Plan   *plan.Plan
	Duties podbridge.Duties
	All    []*plan.Container
	// PodName starts the name of every container and volume, and Labels are on each.
	PodName string
	Labels  map[string]string
	// Grace is the pod's grace period in seconds.
	Grace int
	// FillsGaps says that the pod has its addresses before its containers are made.
	FillsGaps bool
	// SecretEnv is the first variable with a secret value.
	SecretEnv *plan.Field
}

// New begins a translation. Dials says that the host can connect to the pod's ports.
func New(p *plan.Plan, can podbridge.Duties, dials bool, maxName int) *Base {
	if !dials {
		dialing := p.DutiesThatDial()
		if dialing.Has(podbridge.DutyProbes) {
			dialing |= podbridge.DutyProbes // They go together, since each kind has a say in when the others run.
		}
		can &^= dialing
	}
	p, duties := p.Delegate(can)
	b := &Base{Tracker: p.Track(), Plan: p, Duties: duties, All: p.AllContainers(), PodName: p.Identity.WorkloadName(maxName), Labels: p.Identity.Labels()}
	b.Labels[layout.Workload] = layout.KeyIn(b.PodName)
	b.Grace = int(min(max(0, p.GracePeriod.Take(b.Tracker)/time.Second), math.MaxInt32))
	b.Done(p.RestartPolicy.Field)
	return b
}

// Config returns a config with the labels that all containers have. Member is empty for the sandbox.
func (b *Base) Config(member string) *container.Config {
	cfg := &container.Config{Labels: maps.Clone(b.Labels)}
	cfg.Labels[layout.Container], cfg.Labels[layout.Members], cfg.Labels[layout.SecretEnv] = member, "", ""
	cfg.Labels[layout.Grace] = strconv.Itoa(b.Grace)
	return cfg
}

// LabelAnchor writes what holds for the whole pod on its first container.
func (b *Base) LabelAnchor(labels map[string]string) {
	members := make([]layout.Member, len(b.All))
	for i, c := range b.All {
		members[i] = layout.Member{Name: c.Name, Role: layout.App}
		if c.Sidecar.Value {
			members[i].Role = layout.Sidecar
		} else if c.Init {
			members[i].Role = layout.Init
		}
	}
	labels[layout.Members], labels[layout.Duties] = layout.FormatMembers(members), b.Duties.String()
}

// Process returns the config of one of the pod's containers, and its arguments that hold a secret.
func (b *Base) Process(c *plan.Container) (cfg *container.Config, secretArgs []string) {
	cfg, t := b.Config(c.Name), b.Tracker
	b.Done(c.Field, c.Sidecar.Field, c.Restart.Field, c.RestartRules.Field)
	argv := func(part plan.Part[[]plan.Text]) (args []string) {
		for i, text := range part.Take(t) {
			args = append(args, b.text(part.Field, text))
			if text.Secret() {
				secretArgs = append(secretArgs, args[i])
			}
		}
		return args
	}
	cfg.Image, cfg.Entrypoint, cfg.Cmd = c.Image.Take(t), argv(c.Command), argv(c.Args)
	if len(cfg.Entrypoint) == 1 && cfg.Entrypoint[0] == "" {
		b.Refuse(c.Command.Field, podbridge.CodeAltered, "The engine takes an empty command to mean that the args are the program. Name the program.")
	}
	b.env(cfg, c.Env)
	cfg.WorkingDir = c.WorkingDir.Take(t)
	if cfg.WorkingDir != "" && !path.IsAbs(cfg.WorkingDir) {
		cfg.WorkingDir = ""
		b.Refuse(c.WorkingDir.Field, podbridge.CodeUnsupported, "The engine takes no relative directory, so the process would start in the image's. Give an absolute path.")
	}
	cfg.OpenStdin, cfg.StdinOnce, cfg.Tty = c.Stdin.Take(t), c.StdinOnce.Take(t), c.TTY.Take(t)
	return cfg, secretArgs
}

func (b *Base) env(cfg *container.Config, vars []plan.EnvVar) {
	if len(vars) == 0 {
		return
	}
	cfg.Env = make([]string, len(vars))
	var secret []string
	for i, v := range vars {
		b.Done(v.Field)
		cfg.Env[i] = v.Name + "=" + b.text(v.Field, v.Value)
		if v.Value.Secret() {
			secret, b.SecretEnv = append(secret, v.Name), cmp.Or(b.SecretEnv, v.Field)
		}
	}
	cfg.Labels[layout.SecretEnv] = strings.Join(secret, "=")
}

// text returns a value as it is sent. A gap that can't be filled stays unmarked, and so refuses the pod.
func (b *Base) text(f *plan.Field, text plan.Text) string {
	value := text.Reveal()
	if !utf8.ValidString(value) {
		b.Refuse(f, podbridge.CodeAltered, "The value is not UTF-8, which the engine's JSON can't carry, so its bytes would change. Mount it as a file instead.")
	}
	if text.Deferred() == nil || !b.FillsGaps {
		return value
	}
	var filled strings.Builder
	for _, piece := range text.Pieces() {
		if piece.FieldPath == "" {
			filled.WriteString(piece.Literal.Reveal())
		} else {
			filled.WriteString(layout.Gap(piece.FieldPath))
		}
	}
	b.Done(text.Deferred())
	return filled.String()
}

// HostPorts returns the ports that a container publishes. A kubelet publishes none of a plain init container.
func HostPorts(c *plan.Container) (ports []plan.Port) {
	for _, p := range c.Ports {
		if p.HostPort.Set() && (!c.Init || c.Sidecar.Value) {
			ports = append(ports, p)
		}
	}
	return ports
}

// Publish publishes a port on the container that has the network.
func (b *Base) Publish(on container.CreateRequest, p plan.Port, hostIP string) {
	if on.ExposedPorts == nil {
		on.ExposedPorts, on.HostConfig.PortBindings = nat.PortSet{}, nat.PortMap{}
	}
	port := nat.Port(strconv.Itoa(int(p.Port)) + "/" + strings.ToLower(string(p.Protocol)))
	on.ExposedPorts[port] = struct{}{}
	binding := nat.PortBinding{HostIP: hostIP, HostPort: strconv.Itoa(int(p.HostPort.Take(b.Tracker)))}
	on.HostConfig.PortBindings[port] = append(on.HostConfig.PortBindings[port], binding)
}

// ReplacedByOperator accounts for the parts of a claim's own volume, which is not used.
func (b *Base) ReplacedByOperator(v *plan.Volume) {
	if d := v.Driver; d != nil {
		b.Done(d.FSType.Field, d.Attributes.Field, d.Secret.Field)
	}
	if v.HostPath != nil {
		b.Done(v.HostPath.Type.Field)
	}
}

// Unmapped refuses a claim that only the operator can give a volume.
func (b *Base) Unmapped(v *plan.Volume, advice string) {
	b.Refuse(v.Field, podbridge.CodeNotConfigured, "The back end has no volume for this claim, so its mounts would be missing."+advice+".")
}

// HowToMap begins the advice on a claim without a volume.
func (b *Base) HowToMap(v *plan.Volume) string {
	return " The operator can map " + strconv.Quote(layout.ClaimKey(b.Plan, v)) + " to a volume in the setting claims"
}
