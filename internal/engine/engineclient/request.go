package engineclient

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/docker/docker/api/types/mount"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/docker"
	"github.com/podbridge/podbridge/internal/clientkit"
	"github.com/podbridge/podbridge/internal/engine/layout"
	"github.com/podbridge/podbridge/internal/engine/podstate"
	"github.com/podbridge/podbridge/internal/podnet"
	"github.com/podbridge/podbridge/plan"
)

// prepare translates a plan for the negotiated version, and runs the operator's hook on the
// request. Claims adds to the setting of that name. With joined, the pod is in the pod network.
func (e engine) prepare(p *plan.Plan, claims map[string]string, joined bool) (*docker.Request, []podbridge.Finding, error) {
	settings := e.cfg.Settings
	if joined {
		settings.Network, settings.Routed = podnet.Name, true
	}
	if api := e.negotiated.Load(); api != nil && e.cfg.pinnedVersion() == "" {
		settings.APIVersion = api.ClientVersion()
	}
	if len(claims) > 0 {
		settings.Claims = map[string]string{}
		maps.Copy(settings.Claims, e.cfg.Settings.Claims)
		maps.Copy(settings.Claims, claims)
	}
	request, findings, err := clientkit.Creation[*docker.Request]{
		Backend: cmp.Or(string(settings.Dialect), "docker"), Cluster: e.cfg.Cluster, Node: e.cfg.Node, Mutate: e.cfg.Mutate, Address: reliedOn,
		Translate: func(p *plan.Plan) (*docker.Request, []podbridge.Finding, error) { return e.cfg.Translate(p, settings) },
	}.Prepare(p)
	if err != nil {
		return nil, findings, err
	}
	for _, c := range slices.Concat(request.Containers, request.Ephemeral) {
		layout.Reserve(c.Create.Labels)
		// The status has the image as the pod names it, whatever Mutate made of that.
		if planned := planOf(p, c.Create.Labels[layout.Container]); planned != nil {
			c.Create.Labels[layout.Image] = planned.Image.Value
		}
	}
	return request, findings, nil
}

// prepareFor is prepare for a pod that exists. That keeps its stamp, its network, and the volumes of its claims.
func (e engine) prepareFor(p *plan.Plan, state podstate.State) (*docker.Request, []podbridge.Finding, error) {
	stamped := *p
	stored, _ := podbridge.IdentityFromLabels(cmp.Or(state.Anchor, state.Containers[0]).Config.Labels)
	stamped.Identity.ClusterUID = stored.ClusterUID
	claims := map[string]string{}
	for _, v := range p.Volumes {
		if m := heldVolume(state.Sandbox, v.Name); v.Claim != nil && m != nil && m.VolumeOptions.Labels[layout.Workload] == "" {
			claims[layout.ClaimKey(p, v)] = m.Source
		}
	}
	return e.prepare(&stamped, claims, inPodNetwork(state.Sandbox) || state.Sandbox == nil && e.joined())
}

// heldVolume returns the sandbox's mount of one of the pod's volumes, or nil.
func heldVolume(sandbox *podstate.Container, name string) *mount.Mount {
	if sandbox == nil || sandbox.HostConfig == nil {
		return nil
	}
	for _, m := range sandbox.HostConfig.Mounts {
		if m.Target == layout.VolumeRoot+"/"+name && m.VolumeOptions != nil {
			return &m
		}
	}
	return nil
}

// planOf returns a container of the plan, or nil.
func planOf(p *plan.Plan, name string) *plan.Container {
	for _, c := range slices.Concat(p.AllContainers(), p.EphemeralContainers) {
		if c.Name == name {
			return c
		}
	}
	return nil
}

// requestOf returns one of the pod's containers in a request, or nil.
func requestOf(request *docker.Request, name string) *docker.Container {
	for _, c := range slices.Concat(request.Containers, request.Ephemeral) {
		if name != "" && c.Create.Labels[layout.Container] == name {
			return &c
		}
	}
	return nil
}

// reliedOn returns all of a request that Mutate must leave alone.
func reliedOn(request *docker.Request) map[string]string {
	parts := map[string]string{"the number of containers": strconv.Itoa(len(request.Containers) + len(request.Ephemeral))}
	for i, c := range slices.Concat(request.Containers, request.Ephemeral) {
		of := " of container " + strconv.Itoa(i)
		if c.Create.Config == nil || c.Create.HostConfig == nil {
			continue
		}
		parts["the name"+of] = c.Name
		for key, value := range c.Create.Labels {
			if strings.HasPrefix(key, "podbridge.") {
				parts["the label "+key+of] = value
			}
		}
		for _, m := range c.Create.HostConfig.Mounts {
			if m.VolumeOptions != nil && m.VolumeOptions.Labels[layout.Workload] != "" {
				for key, value := range m.VolumeOptions.Labels {
					parts["the label "+key+" of volume "+m.Source] = value
				}
			}
		}
	}
	return parts
}
