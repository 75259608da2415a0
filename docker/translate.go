package docker

import (
	"strings"

	"github.com/docker/docker/api/types/container"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/internal/engine/layout"
	"github.com/podbridge/podbridge/internal/engine/translator"
	"github.com/podbridge/podbridge/plan"
)

// Translate returns the request for a plan, and a finding for each field that does
// not mean there what it means on a kubelet. With an error the request is nil.
func Translate(p *plan.Plan, cfg Config) (*Request, []podbridge.Finding, error) {
	if err := cfg.Validate(); err != nil {
		return nil, nil, err
	}
	if cfg.Dialect != "" {
		return nil, nil, podbridge.Errorf(podbridge.ErrInvalid, "docker: dialect: requests for Hyper.sh come from package hyper")
	}
	x := translation{Base: translator.New(p, cfg.Duties(), cfg.Routed || cfg.HasBusyBox(), layout.MaxPodName), cfg: &cfg, request: &Request{}}
	x.FillsGaps = true
	x.pod()
	findings, err := x.Finish()
	x.adviseOnClaims(findings)
	if err != nil {
		return nil, findings, err
	}
	return x.request, findings, nil
}

// A translation is one call of Translate.
type translation struct {
	*translator.Base
	cfg     *Config
	request *Request
	// absentClaims are the volumes whose claim or PersistentVolume was not given.
	absentClaims []*plan.Volume
	// emptyDirs are the names of those that are on disk.
	emptyDirs []string
	// groupVolumes are the names of the provisioned volumes that go to the pod's fsGroup.
	groupVolumes []string
	// sources holds how each volume is mounted.
	sources map[*plan.Volume]*source
	// renewed holds the mount points in each volume whose files the host replaces.
	renewed map[string][]layout.MountPoint
}

func (x *translation) pod() {
	sandbox := x.sandbox()
	x.volumes(sandbox.Create.HostConfig)
	x.giveVolumesToGroup(sandbox.Create)
	x.podVolume(sandbox.Create.Config, sandbox.Create.HostConfig)
	x.request.Containers = append(make([]Container, 0, len(x.All)+1), *sandbox)
	for _, c := range x.All {
		x.request.Containers = append(x.request.Containers, *x.member(c))
		for _, port := range translator.HostPorts(c) {
			x.Publish(sandbox.Create, port, port.HostIP.Take(x.Tracker))
		}
	}
	for _, c := range x.Plan.EphemeralContainers {
		x.request.Ephemeral = append(x.request.Ephemeral, *x.ephemeral(c))
	}
	x.LabelAnchor(sandbox.Create.Labels)
	if len(x.emptyDirs) > 0 {
		sandbox.Create.Labels[layout.EmptyDirs] = strings.Join(x.emptyDirs, ",")
	}
	if len(x.renewed) > 0 {
		sandbox.Create.Labels[layout.Renewed] = layout.FormatRenewed(x.renewed)
	}
	x.Done(x.Plan.FSGroup.Field, x.Plan.SupplementalGroups.Field)
	x.differences()
}

func newContainer(name string, cfg *container.Config, grace int) *Container {
	cfg.StopTimeout = ptr.To(grace)
	cfg.Healthcheck = &container.HealthConfig{Test: []string{"NONE"}} // A kubelet does not run the image's HEALTHCHECK.
	host := &container.HostConfig{RestartPolicy: container.RestartPolicy{Name: container.RestartPolicyDisabled}}
	return &Container{Name: name, Create: container.CreateRequest{Config: cfg, HostConfig: host}}
}

func (x *translation) member(c *plan.Container) *Container {
	cfg, secretArgs := x.Process(c)
	out := newContainer(x.PodName+"-"+c.Name, cfg, x.Grace)
	out.SecretArgs, out.PullPolicy = secretArgs, c.PullPolicy.Take(x.Tracker)
	for _, login := range c.Credentials {
		x.Done(login.Field)
		out.Credentials = append(out.Credentials, Credential{login.Username, login.Password})
	}
	host := out.Create.HostConfig
	cfg.StopSignal = string(c.StopSignal.Take(x.Tracker))
	// A kubelet keeps five files of 10Mi.
	host.LogConfig = container.LogConfig{Type: "json-file", Config: map[string]string{"max-size": "10485760", "max-file": "5"}}
	x.namespaces(host)
	x.resources(&host.Resources, c)
	x.security(out, c)
	x.mounts(host, c)
	x.podFiles(host, c)
	return out
}

// ephemeral returns a container that joins the running pod. As on a kubelet, its target
// counts only where the pod's containers don't share their processes anyway.
func (x *translation) ephemeral(c *plan.Container) *Container {
	out := x.member(c)
	if target, host := c.Target.Take(x.Tracker), out.Create.HostConfig; target != "" && host.PidMode == "" {
		host.PidMode = container.PidMode("container:" + x.PodName + "-" + target)
	}
	return out
}
