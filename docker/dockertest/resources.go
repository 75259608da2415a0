package dockertest

import (
	"cmp"
	"net/http"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/events"
)

// What every running container uses. Its CPU time is a tenth of its uptime.
const (
	memoryInUse   = 12 << 20
	inactiveCache = 4 << 20
	allCache      = 5 << 20
	anonymous     = 6 << 20
)

// stats has no time and no figures for a container that does not run.
func (s *Server) stats(c call, b *box) reply {
	if c.flag("stream") {
		return s.fail(http.StatusInternalServerError, "dockertest does not stream stats")
	}
	stats := container.StatsResponse{ID: b.id, Name: "/" + b.name}
	if b.status == container.StateRunning {
		stats.Read, stats.CPUStats.CPUUsage.TotalUsage = time.Now(), uint64(time.Since(b.started)/10)
		stats.MemoryStats = container.MemoryStats{Usage: memoryInUse, Stats: map[string]uint64{"inactive_file": inactiveCache, "file": allCache, "anon": anonymous}}
		if b.host.CPUQuota > 0 {
			stats.CPUStats.ThrottlingData.Periods = uint64(time.Since(b.started)/(100*time.Millisecond)) + 1
		}
		if !b.host.NetworkMode.IsHost() && !b.host.NetworkMode.IsNone() {
			stats.Networks = map[string]container.NetworkStats{"eth0": {RxBytes: 3000, RxPackets: 30, TxBytes: 1000, TxPackets: 10}}
		}
	}
	return answer(http.StatusOK, stats)
}

// update takes a zero to mean no change.
func (s *Server) update(c call, b *box) reply {
	var change container.UpdateConfig
	if err := c.decode(&change); err != nil {
		return s.fail(http.StatusInternalServerError, "%v", err)
	}
	host := *b.host
	host.CPUShares, host.CPUQuota, host.CPUPeriod = cmp.Or(change.CPUShares, host.CPUShares), cmp.Or(change.CPUQuota, host.CPUQuota), cmp.Or(change.CPUPeriod, host.CPUPeriod)
	host.Memory, host.MemorySwap = cmp.Or(change.Memory, host.Memory), cmp.Or(change.MemorySwap, host.MemorySwap)
	host.MemoryReservation = cmp.Or(change.MemoryReservation, host.MemoryReservation)
	host.RestartPolicy = cmp.Or(change.RestartPolicy, host.RestartPolicy)
	if err := validateResources(&host); err != nil {
		return s.fail(http.StatusInternalServerError, "Cannot update container %s: %v", b.id, err)
	}
	b.host = &host
	s.emit(b, events.ActionUpdate)
	return answer(http.StatusOK, container.UpdateResponse{Warnings: []string{}})
}
