package backend

import (
	"context"
	"time"

	"github.com/podbridge/podbridge"
)

// StatsReader is a back end that measures what containers use.
type StatsReader interface {
	// Stats returns an entry for each running container of the pod.
	Stats(ctx context.Context, id podbridge.Identity) ([]ContainerStats, error)
}

// ContainerStats is what one container uses. The host publishes no series for what is not known.
type ContainerStats struct {
	// Container is the container's name in the pod.
	Container string
	// StartedAt is when the run began, and Time when it was measured.
	StartedAt, Time time.Time
	// CPUTime is the processor time that the run has used, or 0 if that is not known. It never
	// falls within a run.
	CPUTime time.Duration
	// WorkingSetBytes is the memory in use, less the cache that can be dropped.
	WorkingSetBytes uint64
	// MemoryBytes includes all cache. It, WorkingSetBytes and RSSBytes are 0 if they are not known.
	MemoryBytes, RSSBytes uint64
	// CacheBytes is the page cache, or nil if that is not known.
	CacheBytes *uint64
	// Throttling is nil if it is not known.
	Throttling *Throttling
}

// Throttling says how much a CPU limit has held a run back.
type Throttling struct {
	// Periods counts the scheduler's periods in which the run had work. It is 0 if it is not known.
	Periods uint64
	// ThrottledPeriods counts those in which it reached its limit, and ThrottledTime is how long it then waited.
	ThrottledPeriods uint64
	ThrottledTime    time.Duration
}

// TrafficReader is a [StatsReader] that also counts what pods receive and send.
type TrafficReader interface {
	// Traffic returns an entry for each network interface of the pod but its loopback.
	Traffic(ctx context.Context, id podbridge.Identity) ([]Traffic, error)
}

// Traffic is what has passed one network interface since it was made.
type Traffic struct {
	// Interface is its name in the pod. It is empty if the back end tells only the sum of all.
	Interface string
	// Time is when it was measured.
	Time           time.Time
	Received, Sent Flow
}

// Flow is the traffic in one direction. What is not known is nil.
type Flow struct {
	Bytes                    uint64
	Packets, Dropped, Errors *uint64
}
