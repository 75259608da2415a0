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

// An entry's maps and pointers are replaced, never changed.
type entry struct {
	identity *podbridge.Identity

	// gate and notes are those of the Variable at gateIndex.
	gate      podjob.Gate
	notes     *podjob.Notes
	gateIndex uint64

	// scrub removes the secrets that the Variables held when the gate's was at scrubIndex.
	scrub      func(string) string
	scrubIndex uint64

	checks    api.AllocCheckStatuses
	checksDue time.Time
	unready   bool

	// relaunchAt is when Changes is to name the pod, because its back-off has ended.
	relaunchAt time.Time

	messages map[runEnd]string
	cpu      map[string]cpuSample
}

// keepGate notes what a gate's Variable holds, unless a later one is known.
func (c *cache) keepGate(v *api.Variable) {
	c.update(podjob.JobOfPath(v.Path), func(e *entry) {
		if v.ModifyIndex >= e.gateIndex {
			e.gate, e.notes, e.gateIndex = podjob.ReadGate(v.Items), podjob.ReadNotes(v.Items), v.ModifyIndex
		}
	})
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

// checksPause returns how soon to read the results of Nomad's checks again, which change
// no allocation, and whether there are any.
func (c *cache) checksPause() (pause time.Duration, checked bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, e := range c.jobs {
		if e.unready {
			return time.Second, true
		}
		checked = checked || !e.checksDue.IsZero()
	}
	return 5 * time.Second, checked
}

// dueRelaunches returns the pods whose back-off has ended, each once.
func (c *cache) dueRelaunches() (due []podbridge.Identity) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for jobID, e := range c.jobs {
		if !e.relaunchAt.IsZero() && e.identity != nil && time.Now().After(e.relaunchAt) {
			e.relaunchAt = time.Time{}
			c.jobs[jobID], due = e, append(due, *e.identity)
		}
	}
	return due
}
