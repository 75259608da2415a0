package nomadclient

import (
	"context"
	"encoding/base64"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/clientkit"
	"github.com/podbridge/podbridge/internal/scrub"
	"github.com/podbridge/podbridge/nomad"
	"github.com/podbridge/podbridge/nomad/internal/podjob"
	"github.com/podbridge/podbridge/status"
)

// Get returns a pod's workload.
func (c *Client) Get(ctx context.Context, id podbridge.Identity) (backend.Workload, error) {
	if !c.owns(id) {
		return backend.Workload{}, notFound(id)
	}
	r, err := c.readOne(ctx, podjob.JobID(id))
	if err != nil {
		return backend.Workload{}, err
	}
	rs := records{r.jobID: r}
	c.refreshChecks(ctx, rs, false)
	workloads, err := c.workloads(ctx, rs)
	if err != nil {
		return backend.Workload{}, err
	}
	if len(workloads) == 0 || !clientkit.SameCluster(id, workloads[0].Identity) {
		return backend.Workload{}, notFound(id)
	}
	return workloads[0], nil
}

// List costs at most six calls for any number of pods. It also reads each pod's gate if the client
// has not seen that yet, and the termination message of each run once.
func (c *Client) List(ctx context.Context) ([]backend.Workload, error) {
	c.listedAt.Store(time.Now().UnixNano())
	rs, err := c.read(ctx, "")
	if err != nil {
		return nil, err
	}
	c.cache.forget(func(jobID string) bool { return rs[jobID] == nil })
	c.refreshChecks(ctx, rs, true)
	return c.workloads(ctx, rs)
}

func (c *Client) workloads(ctx context.Context, rs records) ([]backend.Workload, error) {
	if err := c.readGates(ctx, rs); err != nil {
		return nil, err
	}
	if err := c.readMessages(ctx, rs); err != nil {
		return nil, err
	}
	machines := c.machinesOf(ctx, rs)
	workloads := make([]backend.Workload, 0, len(rs))
	for _, jobID := range slices.Sorted(maps.Keys(rs)) {
		r := rs[jobID]
		id, ok, err := c.identity(ctx, r)
		if err != nil {
			return nil, err
		}
		if ok && c.owns(id) && podjob.JobID(id) == jobID {
			c.cache.update(jobID, func(e *entry) { e.identity = &id })
			workloads = append(workloads, c.workload(ctx, id, r, machines))
		}
	}
	return workloads, nil
}

func (c *Client) workload(ctx context.Context, id podbridge.Identity, r *record, machines map[string]*api.NodeListStub) backend.Workload {
	if r.gateVariable == nil && !r.begun() {
		return backend.Workload{Identity: id, Incomplete: true}
	}
	cached, alloc, cfg := c.cache.get(r.jobID), r.allocation(), &c.cfg.Translate
	state := nomad.State{
		Job: r.job, Allocations: r.allocations, Evaluation: r.evaluation, Address: r.address, Checks: cached.checks,
		Routed: cfg.RouteToPods || strings.HasPrefix(cfg.Network, "cni/") || inPodNetwork(r.job),
		Scrub:  func(text string) string { return c.scrub(ctx, r, text) },
	}
	if alloc != nil {
		state.Machine = machines[alloc.NodeID]
	}
	w := backend.Workload{Identity: id, NeedsAdvance: c.needsAdvance(r), Observation: nomad.Observe(state)}
	if r.job == nil {
		return w
	}
	w.Duties = podjob.Duties(r.job.Meta)
	if len(podjob.List(r.job.Meta[podjob.MetaApps])) > 1 || podjob.FirstGate(r.job.Meta).Held != "" {
		// The gate of an earlier release's job works alike, though its Meta does not name this duty.
		w.Duties |= podbridge.DutyOrder
	}
	if alloc != nil {
		for i := range w.Observation.Containers {
			seen := &w.Observation.Containers[i]
			cached.addMessages(seen, alloc.ID)
			if w.Duties.Has(podbridge.DutyImages) {
				setImage(seen, r.job.Meta, r.notes)
			}
		}
		w.Pulls = pulls(r.job.Meta, alloc, r.notes, state.Scrub)
	}
	if w.Observation.Outcome == status.Active {
		w.Observation.Containers = r.throughGate(w.Observation.Containers)
	}
	return w
}

// throughGate leaves out the containers that wait for the host. It adds those that Nomad will start
// by itself and has not told of yet, so that the host makes no call for them.
func (r *record) throughGate(seen []status.Container) []status.Container {
	for _, task := range podjob.Containers(r.job.Meta) {
		name := podjob.ContainerName(task)
		if !slices.ContainsFunc(seen, func(c status.Container) bool { return c.Name == name }) {
			seen = append(seen, status.Container{Name: name, State: status.Waiting})
		}
	}
	if !r.live() && r.allocation() != nil || r.job.Stop || r.notes.Stopping {
		return seen
	}
	return slices.DeleteFunc(seen, func(c status.Container) bool { return r.awaitsHost(podjob.TaskName(c.Name)) })
}

// begun reports whether a job is past the point where Create could complete it.
func (r *record) begun() bool {
	if r.job == nil {
		return false
	}
	alloc := r.allocation()
	if r.job.Stop || alloc == nil {
		return r.job.Stop
	}
	for _, task := range alloc.TaskStates {
		if task != nil && !task.StartedAt.IsZero() {
			return true
		}
	}
	return podjob.Over(alloc)
}

// identity reports false for a record that is not this library's, or is gone by now.
func (c *Client) identity(ctx context.Context, r *record) (podbridge.Identity, bool, error) {
	if r.job != nil {
		id, ok := podbridge.IdentityFromLabels(r.job.Meta)
		return id, ok, nil
	}
	paths := append(r.variablePaths(), r.tickets...)
	if len(paths) == 0 {
		return podbridge.Identity{}, false, nil
	}
	if id := c.cache.get(r.jobID).identity; id != nil {
		return *id, true, nil
	}
	v, err := c.variable(ctx, paths[0])
	if v == nil {
		return podbridge.Identity{}, false, err
	}
	id, ok := podbridge.IdentityFromLabels(v.Items)
	return id, ok, nil
}

// variablePaths returns those of the Variables that may hold secrets.
func (r *record) variablePaths() (paths []string) {
	for _, v := range []*api.VariableMetadata{r.gateVariable, r.secrets} {
		if v != nil {
			paths = append(paths, v.Path)
		}
	}
	return paths
}

// scrub takes a pod's secrets out of a message. They are read back from its Variables,
// since the plan may have been lost with an earlier host.
func (c *Client) scrub(ctx context.Context, r *record, text string) string {
	if r.job != nil && r.job.Meta[podjob.MetaSecrets] == "" {
		return text
	}
	if r.gateVariable == nil || r.job == nil || r.job.Meta[podjob.MetaSecrets] != podjob.InVariables {
		return podjob.Withheld
	}
	if e := c.cache.get(r.jobID); e.scrub != nil && e.scrubIndex == r.gateVariable.ModifyIndex {
		return e.scrub(text)
	}
	var variables []*api.Variable
	for _, path := range r.variablePaths() {
		v, _ := c.variable(ctx, path) // A message is not worth failing a list for.
		if v == nil {
			return podjob.Withheld
		}
		variables = append(variables, v)
	}
	clean := scrubber(variables...)
	c.cache.update(r.jobID, func(e *entry) { e.scrub, e.scrubIndex = clean, r.gateVariable.ModifyIndex })
	return clean(text)
}

func scrubber(variables ...*api.Variable) func(string) string {
	var secrets []string
	for _, v := range variables {
		for name, value := range v.Items {
			if strings.HasPrefix(name, podjob.TextItem) {
				secrets = append(secrets, value)
			} else if data, err := base64.StdEncoding.DecodeString(value); err == nil && strings.HasPrefix(name, podjob.FileItem) {
				secrets = append(secrets, string(data))
			}
		}
	}
	return func(text string) string { return scrub.Text(text, secrets...) }
}
