package engineclient

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/docker/docker/api/types/filters"
	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/docker"
	"github.com/podbridge/podbridge/internal/clientkit"
	"github.com/podbridge/podbridge/internal/engine/layout"
	"github.com/podbridge/podbridge/internal/httpx"
	"github.com/podbridge/podbridge/plan"
)

const gpu v1.ResourceName = "nvidia.com/gpu"

func gpusOf(c *plan.Container) int64 {
	for _, e := range c.Resources.Extended {
		if e.Name == gpu {
			return min(e.Amount, 1<<16)
		}
	}
	return 0
}

// createWithGPUs creates a sandbox whose label reserves the pod's GPUs until the pod is stopped.
func (e engine) createWithGPUs(ctx context.Context, p *plan.Plan, sandbox *docker.Container) (string, error) {
	needed := int(p.Peak(gpusOf))
	if needed == 0 {
		return e.createOwn(ctx, sandbox)
	}
	if err := e.choosingGPUs.Acquire(ctx, 1); err != nil {
		return "", httpx.TransportError("choose GPUs", err)
	}
	defer e.choosingGPUs.Release(1)
	taken, err := e.takenGPUs(ctx, p.Identity)
	if err != nil {
		return "", err
	}
	var chosen []string
	for n, total := int64(0), e.cfg.Capacity[gpu]; len(chosen) < needed; n++ {
		if !total.IsZero() && n >= total.Value() {
			return "", podbridge.Errorf(podbridge.ErrNoCapacity, "pod %s needs %d GPUs, and %d are free", p.Identity, needed, len(chosen))
		}
		if number := strconv.FormatInt(n, 10); !taken[number] {
			chosen = append(chosen, number)
		}
	}
	sandbox.Create.Labels[layout.GPUs] = strings.Join(chosen, ",")
	id, err := e.createOwn(ctx, sandbox)
	if err != nil {
		return "", err
	}
	// Another node's host may have chosen at the same time. Then at least one of the two sees the other.
	if taken, err = e.takenGPUs(ctx, p.Identity); err == nil && slices.ContainsFunc(chosen, func(number string) bool { return taken[number] }) {
		err = cmp.Or(e.removeContainer(ctx, id, true), error(podbridge.Errorf(podbridge.ErrTransient, "another node took the GPUs that were chosen for pod %s", p.Identity)))
	}
	return id, err
}

// takenGPUs returns the numbers of the GPUs that other pods hold, on any node of the engine.
func (e engine) takenGPUs(ctx context.Context, id podbridge.Identity) (map[string]bool, error) {
	summaries, err := e.containers(ctx, filters.NewArgs(filters.Arg("label", layout.Workload)))
	taken := map[string]bool{}
	for _, s := range summaries {
		switch _, reserves := s.Labels[layout.GPUs]; {
		case s.Labels[layout.Workload] == layout.Key(id):
		case isAnchor(s) && (mayRun(s) || layout.ParseName(nameOf(s)).Seal == ""):
			for number := range strings.SplitSeq(s.Labels[layout.GPUs], ",") {
				taken[number] = true
			}
		case mayRun(s) && (!reserves || s.Labels[layout.GPUs] != ""):
			// A pod of an earlier release has reserved nothing, and uses the first GPUs.
			c, err := e.inspect(ctx, s.ID)
			if clientkit.IgnoreNotFound(err) != nil {
				return nil, err
			} else if err == nil && c.HostConfig != nil && len(c.HostConfig.DeviceRequests) > 0 {
				for n := range c.HostConfig.DeviceRequests[0].Count {
					taken[strconv.Itoa(n)] = true
				}
			}
		}
	}
	return taken, err
}

// assignGPUs gives the container its share of the pod's. As on a kubelet, those of an init
// container go to the containers after it.
func (r newRun) assignGPUs() {
	requests := r.want.Create.HostConfig.DeviceRequests
	if len(requests) == 0 {
		return
	}
	free := strings.FieldsFunc(r.state.Label(layout.GPUs), func(c rune) bool { return c == ',' })
	for _, c := range r.plan.AllContainers() {
		switch count := int(gpusOf(c)); {
		case count > len(free): // The pod is of an earlier release.
			r.want.Create.Labels[layout.GPUs] = "first"
			return
		case c.Name == r.member():
			requests[0].Count, requests[0].DeviceIDs = 0, free[:count]
			return
		case !c.Init || c.Sidecar.Value:
			free = free[count:]
		}
	}
}
