package nomadclient

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/nomad/internal/podjob"
)

// Traffic asks the kernel through the pod's helper task, since Nomad counts no traffic. It returns
// nothing for a pod that has no helper in its network.
func (c *Client) Traffic(ctx context.Context, id podbridge.Identity) ([]backend.Traffic, error) {
	p, err := c.placement(ctx, id)
	if err != nil || p.alloc == nil || p.job.Meta[podjob.MetaHelper] != podjob.HelperDials || !p.runs(podjob.Helper) {
		return nil, err
	}
	var output strings.Builder
	_, err = c.exec(ctx, forDuty, p.alloc.ID, podjob.Helper, []string{"cat", "/proc/net/dev"}, backend.Streams{Stdout: &output})
	return parseNetDev(output.String(), time.Now()), err
}

// parseNetDev reads the table in /proc/net/dev, which has eight columns for each direction.
func parseNetDev(table string, at time.Time) (all []backend.Traffic) {
	for line := range strings.Lines(table) {
		name, columns, _ := strings.Cut(strings.TrimSpace(line), ":")
		var rx, tx struct{ bytes, packets, errors, dropped uint64 }
		var other uint64
		_, err := fmt.Sscan(columns, &rx.bytes, &rx.packets, &rx.errors, &rx.dropped, &other, &other, &other, &other, &tx.bytes, &tx.packets, &tx.errors, &tx.dropped)
		if err == nil && name != "lo" {
			all = append(all, backend.Traffic{
				Interface: name, Time: at,
				Received: backend.Flow{Bytes: rx.bytes, Packets: &rx.packets, Dropped: &rx.dropped, Errors: &rx.errors},
				Sent:     backend.Flow{Bytes: tx.bytes, Packets: &tx.packets, Dropped: &tx.dropped, Errors: &tx.errors},
			})
		}
	}
	return all
}
