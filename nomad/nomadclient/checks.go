package nomadclient

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/podbridge/podbridge/internal/httpx"
	"github.com/podbridge/podbridge/nomad/internal/podjob"
)

// Earlier releases left some readiness probes to Nomad's own checks. Their jobs still have them.

const (
	// checksTimeout bounds how long a list waits for the results of checks.
	checksTimeout = 2 * time.Second
	// Checks are due again after checkPause. If their machine gave no answer in time, they
	// wait for silentPause, so that it does not hold up every list.
	checkPause, silentPause = 500 * time.Millisecond, 15 * time.Second
)

// refreshChecks reads the checks of as many pods as the budget allows, those that have
// been due longest first. A pod whose checks can't be read keeps its last results.
func (c *Client) refreshChecks(ctx context.Context, rs records, dueOnly bool) {
	type turn struct {
		jobID, allocID string
		due            time.Time
	}
	var turns []turn
	for _, r := range rs {
		if r.job == nil || r.job.Meta[podjob.MetaProbed] == "" {
			continue
		}
		alloc := r.allocation()
		if alloc != nil && alloc.ClientStatus == api.AllocClientStatusRunning {
			turns = append(turns, turn{r.jobID, alloc.ID, c.cache.get(r.jobID).checksDue})
		} else {
			c.cache.update(r.jobID, func(e *entry) { e.checks, e.checksDue, e.unready = nil, time.Time{}, false })
		}
	}
	slices.SortFunc(turns, func(a, b turn) int { return a.due.Compare(b.due) })
	ctx, cancel := context.WithTimeout(ctx, checksTimeout)
	defer cancel()
	var wg sync.WaitGroup
	for _, t := range turns[:min(len(turns), c.cfg.ChecksPerList)] {
		if !dueOnly || time.Now().After(t.due) {
			wg.Go(func() { c.readChecks(ctx, t.jobID, t.allocID) })
		}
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
	pause := checkPause
	if errors.Is(err, context.DeadlineExceeded) {
		pause = silentPause
	}
	c.cache.update(jobID, func(e *entry) {
		e.checksDue = time.Now().Add(pause)
		if err == nil {
			e.checks, e.unready = checks, unready
		}
	})
}
