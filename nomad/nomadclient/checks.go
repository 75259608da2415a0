package nomadclient

import (
	"context"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/podbridge/podbridge/internal/httpx"
	"github.com/podbridge/podbridge/nomad/internal/podjob"
)

// clientTimeout bounds a call that a pod's machine answers. One that is down must not
// hold up the others.
const clientTimeout = 2 * time.Second

// refreshChecks reads the checks of as many pods as the budget allows, those that have
// waited longest first. A pod whose checks can't be read keeps its last results.
func (c *Client) refreshChecks(ctx context.Context, rs records) {
	type turn struct {
		jobID, allocID string
		last           time.Time
	}
	var turns []turn
	for _, r := range rs {
		if r.job == nil || r.job.Meta[podjob.MetaProbed] == "" {
			continue
		}
		alloc, _ := podjob.Allocation(r.job, r.allocations)
		if alloc != nil && alloc.ClientStatus == api.AllocClientStatusRunning {
			turns = append(turns, turn{r.jobID, alloc.ID, c.cache.get(r.jobID).checksAt})
		} else {
			c.cache.update(r.jobID, func(e *entry) { e.checks, e.checksAt, e.unready = nil, time.Time{}, false })
		}
	}
	slices.SortFunc(turns, func(a, b turn) int { return a.last.Compare(b.last) })
	ctx, cancel := context.WithTimeout(ctx, clientTimeout)
	defer cancel()
	var wg sync.WaitGroup
	for _, t := range turns[:min(len(turns), c.cfg.ChecksPerList)] {
		wg.Go(func() { c.readChecks(ctx, t.jobID, t.allocID) })
	}
	wg.Wait()
}

func (c *Client) readChecks(ctx context.Context, jobID, allocID string) {
	r := call{method: http.MethodGet, path: "/v1/client/allocation/" + allocID + "/checks"}
	checks := api.AllocCheckStatuses{}
	data, _, err := c.api.fetch(ctx, r)
	if err == nil && string(data) != "null" { // That stands for no results.
		checks, err = httpx.Decode[api.AllocCheckStatuses](r.String(), data)
	}
	unready := len(checks) == 0
	for id, check := range checks {
		unready = unready || check.Status != "success"
		check.Output = "" // It is the application's answer, and may be large or private.
		checks[id] = check
	}
	c.cache.update(jobID, func(e *entry) {
		if e.checksAt = time.Now(); err == nil {
			e.checks, e.unready = checks, unready
		}
	})
}
