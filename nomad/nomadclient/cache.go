package nomadclient

import (
	"maps"
	"sync"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/nomad/internal/podjob"
)

// A cache holds what would otherwise cost a call per pod and list. Losing it costs
// only calls.
type cache struct {
	mu   sync.Mutex
	jobs map[string]entry
}

type entry struct {
	// identity is read from a Variable when the job is gone.
	identity *podbridge.Identity

	gate      podjob.Gate
	gateIndex uint64

	// scrub removes the secrets of the job that was registered at scrubIndex.
	scrub      func(string) string
	scrubIndex uint64

	checks    api.AllocCheckStatuses
	checksDue time.Time
	unready   bool
}

func (c *cache) get(jobID string) entry {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.jobs[jobID]
}

func (c *cache) update(jobID string, change func(*entry)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.jobs == nil {
		c.jobs = map[string]entry{}
	}
	e := c.jobs[jobID]
	change(&e)
	c.jobs[jobID] = e
}

func (c *cache) forget(gone func(jobID string) bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.DeleteFunc(c.jobs, func(jobID string, _ entry) bool { return gone(jobID) })
}

// awaitsChecks reports whether a running container was last seen not ready.
func (c *cache) awaitsChecks() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, e := range c.jobs {
		if e.unready {
			return true
		}
	}
	return false
}
