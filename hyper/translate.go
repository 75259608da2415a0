package hyper

import (
	"cmp"
	"maps"
	"path"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/docker/docker/api/types/container"
	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/hyper/internal/layout"
	"github.com/podbridge/podbridge/plan"
)

// Translate returns the request for a plan, and a finding for each field that does
// not mean there what it means on a kubelet. With an error the request is nil.
func Translate(p *plan.Plan, cfg Config) (*Request, []podbridge.Finding, error) {
	if err := cfg.Validate(); err != nil {
		return nil, nil, err
	}
	whole := p
	p, duties := delegate(whole, &cfg)
	x := translator{Tracker: p.Track(), whole: whole, plan: p, duties: duties, cfg: &cfg, all: p.AllContainers(), request: &Request{}}
	x.grace = int(min(max(0, p.GracePeriod.Take(x.Tracker)/time.Second), maxGrace))
	x.Done(p.RestartPolicy.Field)
	if cfg.Dialect == HyperSh {
		x.hyperSh()
	} else {
		x.docker()
	}
	anchor := x.request.Containers[0].Create.Labels
	anchor[layout.Members] = layout.FormatMembers(x.members[:len(x.all)])
	if duties != 0 {
		anchor[layout.Duties] = duties.String()
	}
	findings, err := x.Finish()
	x.adviseOnClaims(findings)
	if err != nil {
		return nil, findings, err
	}
	return x.request, findings, nil
}

// maxGrace, in seconds, keeps clear of overflow in the engine.
const maxGrace = 1<<31 - 1

// A translator is one call of Translate.
type translator struct {
	*plan.Tracker
	// plan is what is left of whole once the host has its duties.
	whole, plan *plan.Plan
	duties      podbridge.Duties
	cfg         *Config
	all         []*plan.Container
	request     *Request
	members     []layout.Member
	grace       int
	// podName starts the name of every container and volume.
	podName string
	// labels are on every container and volume.
	labels map[string]string

	// podIP is the first field for which the sandbox's address is written into a container.
	podIP *plan.Field
	// absentClaims are the volumes whose claim or PersistentVolume was not given.
	absentClaims []*plan.Volume

	toldOfSecrets bool
	// sources holds how each volume is mounted on Docker.
	sources map[*plan.Volume]*source
	// renewed holds the mount points in each volume whose files the host replaces.
	renewed map[string][]layout.MountPoint
}

// name gives the pod its name on the engine, of at most maxLen characters.
func (x *translator) name(maxLen int) {
	x.podName = x.plan.Identity.WorkloadName(maxLen)
	x.labels = x.plan.Identity.Labels()
	x.labels[layout.Workload] = layout.KeyIn(x.podName)
}

// container returns a container with the labels that all have. Member is empty for the sandbox.
func (x *translator) container(name, member string) *Container {
	cfg := &container.Config{Labels: maps.Clone(x.labels)}
	cfg.Labels[layout.Container], cfg.Labels[layout.Members], cfg.Labels[layout.SecretEnv] = member, "", ""
	cfg.Labels[layout.Grace] = strconv.Itoa(x.grace)
	if x.cfg.Dialect == Docker {
		cfg.StopTimeout = ptr.To(x.grace)
		cfg.Healthcheck = &container.HealthConfig{Test: []string{"NONE"}} // A kubelet does not run the image's HEALTHCHECK.
	}
	return &Container{Name: name, Create: container.CreateRequest{Config: cfg, HostConfig: &container.HostConfig{}}}
}

// member returns one of the pod's containers, with all that both dialects share.
func (x *translator) member(name string, c *plan.Container) *Container {
	out, t := x.container(name, c.Name), x.Tracker
	x.Done(c.Field)
	cfg := out.Create.Config
	cfg.Image, out.PullPolicy = c.Image.Take(t), c.PullPolicy.Take(t)
	for _, login := range c.Credentials {
		x.Done(login.Field)
		out.Credentials = append(out.Credentials, Credential{login.Username, login.Password})
	}
	cfg.Entrypoint, cfg.Cmd = x.argv(out, c.Command.Field, c.Command.Take(t)), x.argv(out, c.Args.Field, c.Args.Take(t))
	if len(cfg.Entrypoint) == 1 && cfg.Entrypoint[0] == "" {
		x.Refuse(c.Command.Field, podbridge.CodeAltered, "The engine takes an empty command to mean that the args are the program. Name the program.")
	}
	x.env(cfg, c.Env)
	cfg.WorkingDir = c.WorkingDir.Take(t)
	if cfg.WorkingDir != "" && !path.IsAbs(cfg.WorkingDir) {
		cfg.WorkingDir = ""
		x.Refuse(c.WorkingDir.Field, podbridge.CodeUnsupported, "The engine takes no relative directory, so the process would start in the image's. Give an absolute path.")
	}
	cfg.OpenStdin, cfg.StdinOnce, cfg.Tty = c.Stdin.Take(t), c.StdinOnce.Take(t), c.TTY.Take(t)
	x.lifetime(out.Create.HostConfig, c)
	return out
}

func (x *translator) lifetime(host *container.HostConfig, c *plan.Container) {
	m := layout.Member{Name: c.Name, Role: layout.App, Restart: layout.Never}
	if c.Sidecar.Take(x.Tracker) {
		m.Role = layout.Sidecar
	} else if c.Init {
		m.Role = layout.Init
	}
	policy := container.RestartPolicyDisabled
	switch c.Restart.Take(x.Tracker) {
	case v1.RestartPolicyAlways:
		m.Restart, policy = layout.Always, container.RestartPolicyUnlessStopped
	case v1.RestartPolicyOnFailure:
		m.Restart, policy = layout.OnFailure, container.RestartPolicyOnFailure
	}
	if x.duties.Has(podbridge.DutyRestarts) {
		policy = container.RestartPolicyDisabled
	}
	host.RestartPolicy.Name = policy
	if m.Restart != layout.Never {
		x.restartDifferences(c)
	}
	if c.AwaitsRelease {
		m.Add(layout.Release)
	}
	if c.Sidecar.Value && x.hostRunsPreStop(c) {
		m.Add(layout.PreStop)
	}
	x.members = append(x.members, m)
}

func (x *translator) argv(out *Container, f *plan.Field, texts []plan.Text) []string {
	if len(texts) == 0 {
		return nil
	}
	args := make([]string, len(texts))
	for i, text := range texts {
		args[i] = x.text(f, text)
		if text.Secret() {
			out.secretArgs = append(out.secretArgs, args[i])
		}
	}
	return args
}

func (x *translator) env(cfg *container.Config, vars []plan.EnvVar) {
	if len(vars) == 0 {
		return
	}
	cfg.Env = make([]string, len(vars))
	var secret []string
	for i, v := range vars {
		x.Done(v.Field)
		cfg.Env[i] = v.Name + "=" + x.text(v.Field, v.Value)
		if v.Value.Secret() {
			secret = append(secret, v.Name)
			x.exposes(v.Field)
		}
	}
	cfg.Labels[layout.SecretEnv] = strings.Join(secret, "=")
}

// exposes tells, once, where secrets end up.
func (x *translator) exposes(f *plan.Field) {
	switch {
	case x.toldOfSecrets:
	case x.cfg.Dialect == HyperSh:
		x.Approximate(f, podbridge.CodeSecretExposed, "Secret values are part of the container's settings, which all who hold one of the account's keys can read. Limit who has keys.")
	default:
		x.Approximate(f.NodeScope(), podbridge.CodeSecretExposed, "Secret values and files are kept on the engine's disk, not in memory, and all who can use the engine can read them. Limit who can.")
	}
	x.toldOfSecrets = true
}

// text returns a value as it is sent. Only a sandbox has an address before the pod's
// containers are created; gaps of other kinds stay unmarked, and so refuse the pod.
func (x *translator) text(f *plan.Field, text plan.Text) string {
	value := text.Reveal()
	if !utf8.ValidString(value) {
		x.Refuse(f, podbridge.CodeAltered, "The value is not UTF-8, which the engine's JSON can't carry, so its bytes would change. Mount it as a file instead.")
	}
	if text.Deferred() == nil || x.cfg.Dialect == HyperSh {
		return value
	}
	var b strings.Builder
	for _, piece := range text.Pieces() {
		switch {
		case piece.FieldPath == "":
			b.WriteString(piece.Literal.Reveal())
		case strings.HasPrefix(piece.FieldPath, "status.hostIP") || x.plan.HostNetwork.Value && x.plan.NodeIP == "":
			x.Refuse(text.Deferred(), podbridge.CodeNotConfigured, "The value would lack the node's address, which with hostNetwork is the pod's too. The operator can give it as the node's ip.")
		default:
			x.podIP = cmp.Or(x.podIP, text.Deferred())
			b.WriteString(layout.Gap(piece.FieldPath))
		}
	}
	x.Done(text.Deferred())
	return b.String()
}
