package eciclient

import (
	"context"
	"time"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/eci"
	"github.com/podbridge/podbridge/status"
)

// A metricRecord is one measurement of a group.
type metricRecord struct {
	Timestamp  string
	Containers []struct {
		Name   string
		CPU    struct{ UsageCoreNanoSeconds int64 }
		Memory struct{ WorkingSet, UsageBytes, Rss uint64 }
	}
}

// Stats returns ECI's newest measurement of each running container. One whose run has not
// been measured yet is left out. Calls that come together share requests, 20 to one.
func (c *Client) Stats(ctx context.Context, id podbridge.Identity) ([]backend.ContainerStats, error) {
	g, err := c.get(ctx, id)
	if err != nil {
		return nil, err
	}
	records, _, err := c.metrics.get(ctx, g.ID)
	if err != nil {
		return nil, err
	}
	var all []backend.ContainerStats
	for _, container := range eci.Observe(g.State).Containers {
		if stats, ok := newestStats(&container, records); ok && container.State == status.Running {
			all = append(all, stats)
		}
	}
	return all, nil
}

// newestStats looks at all records, since ECI does not say in which order they come.
func newestStats(c *status.Container, records []metricRecord) (newest backend.ContainerStats, found bool) {
	for _, record := range records {
		at, err := time.Parse(time.RFC3339, record.Timestamp)
		if err != nil || at.Before(c.StartedAt) || found && !at.After(newest.Time) {
			continue
		}
		for _, used := range record.Containers {
			if used.Name != c.Name {
				continue
			}
			found = true
			newest = backend.ContainerStats{
				Container: c.Name, StartedAt: c.StartedAt, Time: at, CPUTime: time.Duration(used.CPU.UsageCoreNanoSeconds),
				WorkingSetBytes: used.Memory.WorkingSet, MemoryBytes: used.Memory.UsageBytes, RSSBytes: used.Memory.Rss,
			}
		}
	}
	return newest, found
}

func (c *Client) describeMetrics(ctx context.Context, ids []string) (map[string][]metricRecord, error) {
	params := byIDs(ids...)
	params["MetricType"] = "summary"
	metrics, err := do[struct {
		envelope
		MonitorDatas []struct {
			GroupID string `json:"ContainerGroupId"`
			Records []metricRecord
		}
	}](ctx, c, call{action: actionMetrics, params: params})
	records := make(map[string][]metricRecord, len(ids))
	for _, data := range metrics.MonitorDatas {
		records[data.GroupID] = data.Records
	}
	return records, err
}
