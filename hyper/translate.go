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
	x := translator{Tracker: p.Track(), plan: p, cfg: &cfg, all: p.AllContainers(), request: &Request{}}
	x.members = make([]layout.Member, 0, len(x.all))
	x.grace = int(min(max(0, p.GracePeriod.Take(x.Tracker)/time.Second), maxGrace))
	x.Done(p.RestartPolicy.Field)
	if cfg.Dialect == HyperSh {
		x.hyperSh()
	} else {
		x.docker()
	}
	x.request.Containers[0].Create.Labels[layout.Members] = layout.FormatMembers(x.members)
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
	plan    *plan.Plan
	cfg     *Config
	all     []*plan.Container
	request *Request
	members []layout.Member
	grace   int
	// labels are on every container and volume.
	labels map[string]string

	// podIP is the first field for which the sandbox's address is written into a container.
	podIP *plan.Field
	// absentClaims are the volumes whose claim or PersistentVolume was not given.
	absentClaims []*plan.Volume

	toldOfSecrets, toldOfRestarts, toldOfGroups bool
	// sources holds how each volume is mounted on Docker.
	sources map[*plan.Volume]*source
}

// A body holds, in one allocation, all that every create body points to.
type body struct {
	config container.Config
	host   container.HostConfig
	check  container.HealthConfig
	test   [1]string
	grace  int
}

// name returns the pod's name on the engine, of at most maxLen characters.
func (x *translator) name(maxLen int) string {
	name := x.plan.Identity.WorkloadName(maxLen)
	x.labels = x.plan.Identity.Labels()
	x.labels[layout.Workload] = layout.KeyIn(name)
	return name
}

// add appends a container with the labels that all have. Member is empty for the sandbox.
func (x *translator) add(name, member string) *Container {
	labels := make(map[string]string, len(x.labels)+4)
	maps.Copy(labels, x.labels)
	labels[layout.Container], labels[layout.Members], labels[layout.SecretEnv] = member, "", ""
	labels[layout.Grace] = strconv.Itoa(x.grace)
	b := &body{}
	if b.config.Labels = labels; x.cfg.Dialect == Docker {
		// A kubelet does not run the image's HEALTHCHECK.
		b.test[0], b.grace = "NONE", x.grace
		b.check.Test, b.config.Healthcheck, b.config.StopTimeout = b.test[:], &b.check, &b.grace
	}
	x.request.Containers = append(x.request.Containers, Container{Name: name, Create: container.CreateRequest{Config: &b.config, HostConfig: &b.host}})
	return &x.request.Containers[len(x.request.Containers)-1]
}

// member appends one of the pod's containers, with all that both dialects share.
func (x *translator) member(name string, c *plan.Container) *Container {
	out, t := x.add(name, c.Name), x.Tracker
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
	if cfg.WorkingDir = c.WorkingDir.Take(t); cfg.WorkingDir != "" && !path.IsAbs(cfg.WorkingDir) {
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
	host.RestartPolicy.Name = container.RestartPolicyDisabled
	switch c.Restart.Take(x.Tracker) {
	case v1.RestartPolicyAlways:
		m.Restart, host.RestartPolicy.Name = layout.Always, container.RestartPolicyUnlessStopped
	case v1.RestartPolicyOnFailure:
		m.Restart, host.RestartPolicy.Name = layout.OnFailure, container.RestartPolicyOnFailure
	}
	if m.Restart != layout.Never && !x.toldOfRestarts {
		x.toldOfRestarts = true
		x.Approximate(c.Restart.Field.NodeScope(), podbridge.CodeDiffers,
			"A restart reuses the container, so files outside volumes stay as the last run left them, and it comes sooner than on a kubelet, without a pull. Clear stale files at start.")
	}
	x.members = append(x.members, m)
}

func (x *translator) argv(out *Container, f *plan.Field, texts []plan.Text) []string {
	if len(texts) == 0 {
		return nil
	}
	args := make([]string, len(texts))
	for i, text := range texts {
		if args[i] = x.text(f, text); text.Secret() {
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
	var all strings.Builder
	size := 0
	for i := range vars {
		size += len(vars[i].Name) + len("=") + len(vars[i].Value.Reveal())
	}
	all.Grow(size)
	for i := range vars {
		v, from := &vars[i], all.Len()
		x.Done(v.Field)
		all.WriteString(v.Name)
		all.WriteByte('=')
		all.WriteString(x.text(v.Field, v.Value))
		if cfg.Env[i] = all.String()[from:]; v.Value.Secret() {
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

// claimed returns the operator's volume for a claim, if there is one.
func (x *translator) claimed(v *plan.Volume) string {
	if v.Claim == nil || len(x.cfg.Claims) == 0 {
		return ""
	}
	return x.cfg.Claims[x.plan.Identity.Namespace+"/"+v.Claim.Name]
}

// replacedByOperator accounts for the parts of a claim's own volume, which is not used.
func (x *translator) replacedByOperator(v *plan.Volume) {
	if d := v.Driver; d != nil {
		x.Done(d.FSType.Field, d.Attributes.Field, d.Secret.Field)
	}
	if v.HostPath != nil {
		x.Done(v.HostPath.Type.Field)
	}
}

// unmapped reports a claim that only the operator can give a volume.
func (x *translator) unmapped(v *plan.Volume) {
	x.Refuse(v.Field, podbridge.CodeNotConfigured, "The back end has no volume for this claim, so its mounts would be missing."+x.howToMap(v))
}

func (x *translator) howToMap(v *plan.Volume) string {
	return " The operator can map " + strconv.Quote(x.plan.Identity.Namespace+"/"+v.Claim.Name) + " to a volume in the setting claims."
}

// adviseOnClaims adds to the plan's findings on absent claims, which an error of Finish
// shares. Only the plan knows whether such a claim is missing or assumed to exist.
func (x *translator) adviseOnClaims(findings []podbridge.Finding) {
	if len(x.absentClaims) == 0 {
		return
	}
	advice := make(map[string]string, len(x.absentClaims))
	for _, v := range x.absentClaims {
		advice[v.Field.String()] = x.howToMap(v)
	}
	for i := range findings {
		findings[i].Message += advice[findings[i].Field]
	}
}
