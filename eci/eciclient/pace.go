package eciclient

import (
	"math"

	"github.com/podbridge/podbridge/internal/clientkit"
)

// searchByName is the one use of DescribeContainerGroups that serves a single pod. It gets
// only a part of that quota, so that a burst of pods puts no queue in front of the reads
// that keep statuses fresh.
const searchByName = "search by name"

// perMinute holds ECI's quotas. Its manual has none for status, events and usage, so they
// get the lowest of the others.
var perMinute = map[string]float64{
	actionDescribe: 2000, searchByName: 1300,
	actionCreate: 1000, actionDelete: 1000,
	actionUpdate: 500, actionLog: 500, actionExec: 500, actionMetrics: 500,
	actionStatus: 500, actionEvents: 500, actionUsage: 500,
}

// throttledDelays is for how many of the retry policy's longest delays a throttled call is repeated.
const throttledDelays = 12

// newPacers returns a pacer for each action.
func newPacers(share float64) map[string]*clientkit.Pacer {
	all := map[string]*clientkit.Pacer{}
	for action, quota := range perMinute {
		calls := int(min(quota*share, math.MaxInt32))
		// Calls are spread over the minute. If its whole quota could go at once, the
		// rest of the minute would show no change.
		all[action] = clientkit.NewPacer(calls, calls/20)
	}
	return all
}
