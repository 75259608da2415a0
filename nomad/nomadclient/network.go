package nomadclient

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/clientkit"
	"github.com/podbridge/podbridge/internal/podnet"
	"github.com/podbridge/podbridge/internal/scrub"
	"github.com/podbridge/podbridge/nomad"
	"github.com/podbridge/podbridge/nomad/internal/podjob"
	"github.com/podbridge/podbridge/plan"
)

const (
	// metaJoined is set on the job of a pod that is in the pod network.
	metaJoined = "podbridge.network"
	// metaAgentVersion holds clientkit.AgentVersion, on an agent's job.
	metaAgentVersion = "podbridge.network.version"

	agentTask = "agent"

	// agentPatience is the time that an agent has to take a token, or to remove its rules.
	agentPatience = 30 * time.Second
	// renewTime is how long one call of SetNetwork goes on to further machines with new tokens.
	renewTime = 3 * time.Second
)

// Machines implements backend.Networker. A machine exists until Nomad forgets it.
func (c *Client) Machines(ctx context.Context) ([]backend.Machine, error) {
	cfg := &c.cfg.Translate
	switch {
	case cmp.Or(cfg.Driver, nomad.DriverDocker) != nomad.DriverDocker:
		return nil, podbridge.Errorf(podbridge.ErrUnsupported, "nomad: pods of the driver %s have their machine's network", cfg.Driver)
	case cfg.Network != "" || cfg.RouteToPods:
		return nil, podbridge.Errorf(podbridge.ErrUnsupported, "nomad: the setting network or routeToPods says that pods have a network of their own")
	}
	nodes, err := c.readMachines(ctx)
	var machines []backend.Machine
	for _, node := range nodes {
		machines = append(machines, backend.Machine{
			ID: node.ID, Name: node.Name, Usable: usable(node, cfg), Excluded: !chosen(node, cfg) && !cfg.AllowDatacenterAnnotation,
		})
	}
	return machines, err
}

// SetNetwork implements backend.Networker. Each machine has a system job of its own, so that it
// can read no token but its own.
func (c *Client) SetNetwork(ctx context.Context, n backend.Network) (map[string]error, error) {
	prefix := "pb-net-" + clientkit.AgentOwner(c.cfg.Cluster, c.cfg.Node, n) + "-"
	problems := map[string]error{}
	defer func() { c.members.Set(n, problems) }()
	listed, err := c.jobs(ctx, prefix)
	if err != nil || len(listed)+len(n.Members) == 0 {
		return nil, err
	}
	jobs, allocations := map[string]*api.JobListStub{}, map[string]*api.AllocationListStub{}
	for _, job := range listed {
		jobs[job.ID] = job
	}
	all, err := list[api.AllocationListStub](ctx, c.api, "/v1/allocations", url.Values{"filter": {"JobID matches " + strconv.Quote("^"+prefix)}})
	if err != nil {
		return nil, err
	}
	for _, a := range all {
		if other := allocations[a.JobID]; other == nil || a.CreateIndex > other.CreateIndex {
			allocations[a.JobID] = a
		}
	}
	// A new host has new tokens for all. The old ones last, so pods need not wait for that.
	renews, until := len(c.members.All()) > 0, time.Now().Add(renewTime)
	for _, i := range rand.Perm(len(n.Members)) {
		m := n.Members[i]
		jobID := prefix + m.ID
		if job := jobs[jobID]; job == nil || job.Stop || job.Meta[metaAgentVersion] != clientkit.AgentVersion(n, m) {
			problems[m.ID] = c.registerAgent(ctx, jobID, n, m)
		} else {
			problems[m.ID] = c.checkAgent(ctx, job, allocations[jobID])
			if renews && time.Now().Before(until) {
				// A later call tries again, so only a refusal keeps pods off the machine.
				err := c.renewToken(ctx, jobID, m, placement{job, allocations[jobID]})
				problems[m.ID] = errors.Join(problems[m.ID], clientkit.Ignore(err, podbridge.ErrTransient))
			}
		}
		delete(jobs, jobID)
	}
	maps.DeleteFunc(problems, func(_ string, err error) bool { return err == nil })
	for jobID := range jobs {
		// The job goes last, so that a later call finds the work that is left.
		err = errors.Join(err, c.deleteVariables(ctx, podjob.SecretsPath(jobID)))
		if err == nil {
			err = c.deregister(ctx, jobID, true)
		}
	}
	return problems, err
}

func (c *Client) registerAgent(ctx context.Context, jobID string, n backend.Network, m backend.Member) error {
	// The new agent starts with this token, so that counts as its renewal.
	if err := c.members.Once(jobID, m.Token, func() error { return c.storeToken(ctx, jobID, m) }); err != nil {
		return err
	}
	return c.api.run(ctx, putJob(c.agentJob(jobID, n, m)))
}

func (c *Client) storeToken(ctx context.Context, jobID string, m backend.Member) error {
	token := &api.Variable{Path: podjob.SecretsPath(jobID), Items: api.VariableItems{"token": m.Token}}
	return c.api.run(ctx, putVariable(token, func(text string) string { return scrub.Text(text, m.Token) }))
}

// renewToken also hands the token to an agent that runs. Its task does not watch the Variable,
// since Nomad would then kill it in a long outage of the servers.
func (c *Client) renewToken(ctx context.Context, jobID string, m backend.Member, agent placement) error {
	return c.members.Once(jobID, m.Token, func() error {
		// An agent that has no allocation yet will start with the Variable's.
		if err := c.storeToken(ctx, jobID, m); err != nil || agent.alloc == nil || podjob.Over(agent.alloc) {
			return err
		}
		ctx, cancel := context.WithTimeout(ctx, agentPatience)
		defer cancel()
		var said strings.Builder
		streams := backend.Streams{Stdin: strings.NewReader(m.Token), Stderr: &said}
		code, err := c.exec(ctx, false, agent.alloc.ID, agentTask, []string{podnet.Program, podnet.SetToken}, streams)
		if err == nil && code != 0 {
			err = fmt.Errorf("exit code %d: %s", code, strings.TrimSpace(said.String()))
		}
		if err != nil {
			return fmt.Errorf("renewing the token of the job %s: %w", jobID, err)
		}
		return nil
	})
}

func (c *Client) agentJob(jobID string, n backend.Network, m backend.Member) *api.Job {
	cfg, version := &c.cfg.Translate, clientkit.AgentVersion(n, m)
	env := map[string]string{podnet.EnvNomad: "1", podnet.MachinesLock: podnet.MachinesLockPath}
	maps.Copy(env, m.Env)
	task := &api.Task{
		Name: agentTask, Driver: nomad.DriverDocker, Env: env, KillTimeout: ptr.To(agentPatience),
		Config: map[string]any{
			"image": n.Image, "image_pull_timeout": podjob.PullTimeout, "privileged": true, "network_mode": "host", "pid_mode": "host",
			"volumes": []string{podnet.ModulesDir + ":" + podnet.ModulesDir + ":ro", n.CNIConfigDir + ":" + n.CNIConfigDir},
		},
		Templates: []*api.Template{{
			EmbeddedTmpl: ptr.To(`{{ with nomadVar "` + podjob.SecretsPath(jobID) + `" }}{{ .token }}{{ end }}`),
			DestPath:     ptr.To(strings.TrimPrefix(podnet.TokenFile, "/")), Perms: ptr.To("0600"), ChangeMode: ptr.To("noop"), Once: ptr.To(true),
		}},
		Resources: &api.Resources{CPU: ptr.To(100), MemoryMB: ptr.To(512)},
	}
	job := &api.Job{
		ID: &jobID, Name: &jobID, Type: ptr.To(api.JobTypeSystem), Datacenters: podjob.Datacenters(cfg.Datacenters),
		Meta: map[string]string{metaAgentVersion: version},
		TaskGroups: []*api.TaskGroup{{
			Name: ptr.To(agentTask), Tasks: []*api.Task{task},
			RestartPolicy: &api.RestartPolicy{Mode: ptr.To("delay"), Attempts: ptr.To(3), Delay: ptr.To(5 * time.Second), Interval: ptr.To(time.Minute)},
		}},
	}
	return c.onMachine(job, m.ID)
}

// checkAgent returns why an agent does not run.
func (c *Client) checkAgent(ctx context.Context, job *api.JobListStub, alloc *api.AllocationListStub) error {
	if alloc == nil || alloc.CreateIndex < job.CreateIndex {
		return fmt.Errorf("the job %s is not placed; `nomad job status` says why", job.ID)
	}
	task := alloc.TaskStates[agentTask]
	if task != nil && task.State == podjob.TaskRunning && !podjob.Over(alloc) {
		return nil
	}
	if alloc.ClientStatus == api.AllocClientStatusFailed && time.Since(time.Unix(0, alloc.ModifyTime)) > time.Minute {
		// Nomad does not replace a system job's failed allocation by itself.
		if err := c.api.run(ctx, call{method: http.MethodPut, path: "/v1/job/" + job.ID + "/evaluate", body: &api.JobEvaluateRequest{JobID: job.ID}}); err != nil {
			return err
		}
	}
	return fmt.Errorf("the job %s does not run: %s", job.ID, whyNotRunning(task))
}

func whyNotRunning(task *api.TaskState) string {
	why := "it has not started yet"
	for _, event := range ptr.Deref(task, api.TaskState{}).Events {
		if slices.Contains([]string{api.TaskDriverFailure, api.TaskSetupFailure, api.TaskFailedValidation, api.TaskTerminated}, event.Type) {
			why = strings.TrimSpace(event.DisplayMessage)
		}
	}
	return why
}

// translateWith is nomad.Translate, in the pod network if the node has joined that.
func (c *Client) translateWith(p *plan.Plan, cfg nomad.Config) (*nomad.Request, []podbridge.Finding, error) {
	members := c.members.All()
	if len(members) == 0 {
		return nomad.Translate(p, cfg)
	}
	cfg.Network = "cni/" + podnet.Name
	// Probes of a pod outside the tunnel need the helper task.
	cfg.RouteToPods = !cfg.PortForward && !p.HostNetwork.Value &&
		!slices.ContainsFunc(members, func(m backend.Member) bool { return m.Ready && !m.Direct })
	req, findings, err := nomad.Translate(p, cfg)
	if err != nil {
		return req, findings, err
	}
	req.Job.Meta[metaJoined] = "true"
	// Nomad itself passes over a machine that never had the CNI list.
	for _, id := range c.members.Avoided() {
		req.Job.Constrain(api.NewConstraint(machineID, "!=", id))
	}
	return req, findings, nil
}

func inPodNetwork(job *api.JobListStub) bool { return job != nil && job.Meta[metaJoined] != "" }
