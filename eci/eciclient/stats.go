package eciclient

import (
	"context"
	"slices"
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
		Memory struct {
			WorkingSet, UsageBytes, Rss uint64
			Cache                       *uint64
		}
	}
	Network struct {
		Interfaces []struct {
			Name               string
			RxBytes, TxBytes   uint64
			RxErrors, TxErrors *uint64
		}
	}
}

// time is zero for a record without a valid one.
func (r metricRecord) time() time.Time {
	at, _ := time.Parse(time.RFC3339, r.Timestamp)
	return at
}

// Stats returns ECI's newest measurement of each running container. One whose run has not
// been measured yet is left out. Calls that come together share requests, 20 to one.
func (c *Client) Stats(ctx context.Context, id podbridge.Identity) (all []backend.ContainerStats, _ error) {
	g, record, err := c.measure(ctx, id)
	if err != nil {
		return nil, err
	}
	for _, run := range eci.Observe(g.State).Containers {
		for _, used := range record.Containers {
			if used.Name == run.Name && run.State == status.Running && !record.time().Before(run.StartedAt) {
				all = append(all, backend.ContainerStats{
					Container: run.Name, StartedAt: run.StartedAt, Time: record.time(), CPUTime: time.Duration(used.CPU.UsageCoreNanoSeconds),
					WorkingSetBytes: used.Memory.WorkingSet, MemoryBytes: used.Memory.UsageBytes, RSSBytes: used.Memory.Rss, CacheBytes: used.Memory.Cache,
				})
			}
		}
	}
	return all, nil
}

// Traffic returns the bytes and the errors in ECI's newest measurement.
func (c *Client) Traffic(ctx context.Context, id podbridge.Identity) (all []backend.Traffic, _ error) {
	_, record, err := c.measure(ctx, id)
	for _, n := range record.Network.Interfaces {
		if n.Name != "lo" {
			all = append(all, backend.Traffic{
				Interface: n.Name, Time: record.time(),
				Received: backend.Flow{Bytes: n.RxBytes, Errors: n.RxErrors}, Sent: backend.Flow{Bytes: n.TxBytes, Errors: n.TxErrors},
			})
		}
	}
	return all, err
}

// measure returns the pod's group and its newest record, which is empty if there is none.
func (c *Client) measure(ctx context.Context, id podbridge.Identity) (g group, newest metricRecord, err error) {
	if g, err = c.get(ctx, id); err == nil {
		newest, _, err = c.metrics.get(ctx, g.ID)
	}
	return g, newest, err
}

func (c *Client) describeMetrics(ctx context.Context, ids []string) (map[string]metricRecord, error) {
	params := byIDs(ids...)
	params["MetricType"] = "summary"
	metrics, err := do[struct {
		MonitorDatas []struct {
			GroupID string `json:"ContainerGroupId"`
			Records []metricRecord
		}
	}](ctx, c, call{action: actionMetrics, params: params})
	newest := make(map[string]metricRecord, len(ids))
	for _, data := range metrics.MonitorDatas {
		if len(data.Records) > 0 { // ECI does not say in which order they come.
			newest[data.GroupID] = slices.MaxFunc(data.Records, func(a, b metricRecord) int { return a.time().Compare(b.time()) })
		}
	}
	return newest, err
}
