package nomadclient

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"path"
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/internal/clientkit"
	"github.com/podbridge/podbridge/nomad"
	"github.com/podbridge/podbridge/nomad/internal/podjob"
)

// learnedSettings are the operator's, with what Nomad told in place of those that are not set.
type learnedSettings struct {
	nomad.Config
	at time.Time
}

func (c *Client) recentSettings() (nomad.Config, bool) {
	learned := c.learned.Load()
	if learned == nil || time.Since(learned.at) > time.Minute {
		return nomad.Config{}, false
	}
	return learned.Config, true
}

// learnSettings asks Nomad for the settings that it knows, and returns the machines that can
// take pods too. Of several speeds it takes the highest, so that no container gets less than its limit.
func (c *Client) learnSettings(ctx context.Context) (nomad.Config, []*api.NodeListStub, error) {
	cfg := c.cfg.Translate
	machines, err := c.readMachines(ctx)
	if err != nil {
		return cfg, nil, err
	}
	// Only the docker driver makes a limit of the amount of CPU.
	limitsCPU := cmp.Or(cfg.Driver, nomad.DriverDocker) == nomad.DriverDocker
	var mhz, cores int
	for _, m := range machines {
		// A machine that is away counts too, since a waiting pod may get it.
		if limitsCPU && m.NodeResources != nil && chosen(m, &cfg) {
			cores = max(cores, int(m.NodeResources.Cpu.TotalCpuCores))
		}
	}
	machines = slices.DeleteFunc(machines, func(m *api.NodeListStub) bool { return !usable(m, &cfg) })
	var newest string
	for _, m := range machines {
		if cpu := m.NodeResources.Cpu; limitsCPU && cpu.TotalCpuCores > 0 {
			mhz = max(mhz, int(min(cpu.CpuShares/int64(cpu.TotalCpuCores), podjob.MaxMHzPerCore)))
		}
		if _, err := version.ParseGeneric(m.Version); err == nil && (newest == "" || podjob.VersionBefore(newest, m.Version)) {
			newest = m.Version
		}
	}
	cfg.MHzPerCore, cfg.MaxCores, cfg.Version = cmp.Or(cfg.MHzPerCore, mhz), cmp.Or(cfg.MaxCores, cores), cmp.Or(cfg.Version, newest)
	if !cfg.MemoryOversubscription {
		scheduler, err := do[api.SchedulerConfigurationResponse](ctx, c.api, call{method: http.MethodGet, path: "/v1/operator/scheduler/configuration"})
		if clientkit.Ignore(err, podbridge.ErrDenied) != nil {
			return cfg, nil, err
		}
		cfg.MemoryOversubscription = scheduler.SchedulerConfig != nil && scheduler.SchedulerConfig.MemoryOversubscriptionEnabled
	}
	if len(machines) > 0 {
		c.learned.Store(&learnedSettings{cfg, time.Now()})
	}
	return cfg, machines, nil
}

// A machineList holds all of Nomad's machines by their IDs.
type machineList struct {
	byID map[string]*api.NodeListStub
	at   time.Time
}

func (c *Client) readMachines(ctx context.Context) ([]*api.NodeListStub, error) {
	machines, err := list[api.NodeListStub](ctx, c.api, "/v1/nodes", url.Values{"resources": {"true"}})
	if err == nil {
		byID := make(map[string]*api.NodeListStub, len(machines))
		for _, m := range machines {
			byID[m.ID] = m
		}
		c.machines.Store(&machineList{byID, time.Now()})
	}
	return machines, err
}

// machinesOf returns a list that is as recent as an agent's report on its drivers, and that has the
// records' machines. If it can't be read, the last one will do: no status must wait for it.
func (c *Client) machinesOf(ctx context.Context, rs records) map[string]*api.NodeListStub {
	const maxAge = 30 * time.Second
	known := cmp.Or(c.machines.Load(), &machineList{})
	for _, r := range rs {
		if alloc := r.allocation(); alloc != nil && (time.Since(known.at) > maxAge || r.live() && known.byID[alloc.NodeID] == nil) {
			if _, err := c.readMachines(ctx); err == nil {
				return c.machines.Load().byID
			}
			break
		}
	}
	return known.byID
}

func usable(m *api.NodeListStub, cfg *nomad.Config) bool {
	driver := m.Drivers[cmp.Or(cfg.Driver, nomad.DriverDocker)]
	return m.Status == api.NodeStatusReady && m.SchedulingEligibility == api.NodeSchedulingEligible && m.NodeResources != nil &&
		driver != nil && driver.Healthy && chosen(m, cfg)
}

// chosen reports whether a machine is in the settings' node pool and datacenters.
func chosen(m *api.NodeListStub, cfg *nomad.Config) bool {
	pool := cmp.Or(cfg.NodePool, api.NodePoolDefault)
	return (pool == api.NodePoolAll || pool == cmp.Or(m.NodePool, api.NodePoolDefault)) &&
		slices.ContainsFunc(podjob.Datacenters(cfg.Datacenters), func(pattern string) bool {
			matches, _ := path.Match(pattern, m.Datacenter) // A malformed pattern is a plain name.
			return matches || pattern == m.Datacenter
		})
}
