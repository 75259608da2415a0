package hyper

import (
	"strconv"
	"strings"

	"github.com/docker/docker/api/types/container"
	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/docker"
	"github.com/podbridge/podbridge/internal/engine/layout"
	"github.com/podbridge/podbridge/internal/engine/translator"
	"github.com/podbridge/podbridge/plan"
)

// Hyper.sh's labels and limits.
const (
	// labelNoAutoVolume spares the account a billed volume for each VOLUME of an image.
	labelNoAutoVolume = "sh_hyper_noauto_volume"

	maxHyperName    = 48
	maxHyperPorts   = 32
	maxHyperVolumes = 4
)

// Translate returns the request for a plan in the settings' dialect, and a finding for each field
// that does not mean there what it means on a kubelet. With an error the request is nil.
func Translate(p *plan.Plan, cfg Config) (*Request, []podbridge.Finding, error) {
	if cfg.Dialect != HyperSh {
		return docker.Translate(p, cfg)
	}
	if err := cfg.Validate(); err != nil {
		return nil, nil, err
	}
	// There is no room for a container's name, so it is known by its place.
	maxName := maxHyperName - layout.MaxSuffix - len("-"+strconv.Itoa(len(p.AllContainers())-1))
	x := translation{Base: translator.New(p, cfg.Duties(), cfg.Routed, maxName), cfg: &cfg, attached: map[*plan.Volume]bool{}}
	request := &Request{}
	for i, c := range x.All {
		request.Containers = append(request.Containers, *x.member(x.PodName+"-"+strconv.Itoa(i), c))
	}
	x.LabelAnchor(request.Containers[0].Create.Labels)
	x.apart()
	x.Approximate(x.SecretEnv, podbridge.CodeSecretExposed, "Secret values are part of the container's settings, which all who hold one of the account's keys can read. Limit who has keys.")
	for _, v := range x.Plan.Volumes {
		if v.Claim != nil && x.claimed(v) == "" {
			x.Unmapped(v, x.HowToMap(v))
		}
	}
	findings, err := x.Finish()
	if err != nil {
		return nil, findings, err
	}
	return request, findings, nil
}

// A translation is one call of Translate.
type translation struct {
	*translator.Base
	cfg *Config
	// attached holds the volumes that have been given their one place.
	attached map[*plan.Volume]bool
}

func (x *translation) claimed(v *plan.Volume) string { return x.cfg.Claims[layout.ClaimKey(x.Plan, v)] }

func (x *translation) member(name string, c *plan.Container) *docker.Container {
	cfg, secretArgs := x.Process(c)
	cfg.Hostname = x.Plan.Hostname.Take(x.Tracker)
	cfg.Labels[layout.HyperSize], cfg.Labels[labelNoAutoVolume] = x.size(c), "true"
	host := &container.HostConfig{RestartPolicy: container.RestartPolicy{Name: container.RestartPolicyDisabled}, ReadonlyRootfs: c.Security.ReadOnlyRoot.Take(x.Tracker)}
	out := &docker.Container{Name: name, Create: container.CreateRequest{Config: cfg, HostConfig: host}, PullPolicy: c.PullPolicy.Take(x.Tracker), SecretArgs: secretArgs}
	for _, login := range c.Credentials {
		x.Done(login.Field)
		out.Credentials = append(out.Credentials, docker.Credential{Username: login.Username, Password: login.Password})
	}
	x.ports(out.Create, c)
	x.mounts(out.Create, c)
	if len(cfg.Volumes)+len(host.Binds) > 0 && c.Restart.Value != v1.RestartPolicyNever {
		x.Approximate(c.Restart.Field, podbridge.CodeDiffers,
			"On Hyper.sh a volume belongs to one container, so a container with volumes is restarted as it is, with the image, env and files of its last run. Replace the pod to get new ones.")
	}
	return out
}

// apart tells of containers that run beside the first app, whose address is the pod's.
func (x *translation) apart() {
	const message = "On Hyper.sh each container is a machine with its own address, so this one is reached neither at localhost nor at the pod's IP. Put processes that need that in one container."
	for _, c := range x.Plan.InitContainers {
		x.Approximate(c.Sidecar.Field, podbridge.CodeDiffers, message)
	}
	for _, c := range x.Plan.Containers[1:] {
		x.Approximate(c.Field, podbridge.CodeDiffers, message)
	}
}

func (x *translation) ports(on container.CreateRequest, c *plan.Container) {
	published := 0
	for _, p := range translator.HostPorts(c) {
		switch {
		case p.Protocol == v1.ProtocolSCTP:
			x.Drop(p.Field, podbridge.CodeUnsupported, "Hyper.sh publishes TCP and UDP ports only, and not this one. Use one of those.")
		case published < maxHyperPorts:
			published++
			x.Publish(on, p, "")
			x.Approximate(p.HostPort.Field, podbridge.CodeDiffers, "The port is published on the container's own machine, not on the node. Attach a floating IP to reach it from outside.")
		default:
			x.Drop(p.HostPort.Field, podbridge.CodeUnsupported, "Hyper.sh publishes at most 32 ports of a container, and not this one. Reach it at the pod's IP.")
		}
	}
}

// mounts mounts what Hyper.sh can: block volumes, each in one place.
func (x *translation) mounts(on container.CreateRequest, c *plan.Container) {
	cfg, host := on.Config, on.HostConfig
	for i := range c.Mounts {
		m := &c.Mounts[i]
		v, claimed := m.Volume, x.claimed(m.Volume)
		if v.Files != nil && !v.Field.IsNodeScope() {
			x.Refuse(v.Field, podbridge.CodeUnsupported, "Hyper.sh's API has no way to put files in a container, so they would be missing. Pass the values as env, or build them into the image.")
		}
		if v.EmptyDir == nil && claimed == "" {
			continue
		}
		x.Done(v.Field)
		switch {
		case x.attached[v]:
			x.Refuse(m.Field, podbridge.CodeUnsupported, "On Hyper.sh a volume is mounted in one place only, so it would be missing here. Give each container its own.")
			continue
		case len(cfg.Volumes)+len(host.Binds) == maxHyperVolumes:
			x.Refuse(m.Field, podbridge.CodeUnsupported, "Hyper.sh gives a container at most 4 volumes, so this one would be missing. Use fewer.")
			continue
		case m.Path == "/" || strings.Contains(m.Path, ":"):
			x.Refuse(m.Field, podbridge.CodeUnsupported, "Hyper.sh mounts nothing at / or at a path with a colon, so the volume would be missing. Choose another path.")
			continue
		case claimed != "":
			bind := claimed + ":" + m.Path
			if m.ReadOnly.Take(x.Tracker) {
				bind += ":ro"
			}
			host.Binds = append(host.Binds, bind)
			x.ReplacedByOperator(v)
		default:
			if cfg.Volumes == nil {
				cfg.Volumes = map[string]struct{}{}
			}
			cfg.Volumes[m.Path] = struct{}{}
			x.Refuse(v.EmptyDir.Memory.Field, podbridge.CodeUnsupported, "Hyper.sh has no tmpfs mounts, so the directory would be on disk. Remove the medium, or run the pod on a real node.")
			x.Approximate(v.Field, podbridge.CodeDiffers, "The directory is a billed 10 GB volume that belongs to root, and goes with the pod. For scratch files, use the container's own file system.")
		}
		x.attached[v] = true
		x.Done(m.Field)
	}
}
