package provider

import (
	"context"
	"time"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/retry"
)

// minChangesPause is the least time between two calls of Changes that name no pod.
const minChangesPause = 5 * time.Millisecond

// readChanges has each workload that the back end names read again. It returns when ctx
// ends, or if the client's settings rule the ability out. Polling alone then remains.
func (p *Provider) readChanges(ctx context.Context) {
	delays, mark := p.delays(), ""
	for ctx.Err() == nil {
		began := time.Now()
		changes, err := call(ctx, p, "Changes", func(ctx context.Context, b backend.ChangeReader) (backend.Changes, error) {
			return b.Changes(ctx, mark)
		})
		if err != nil && !retry.Throttled(err) {
			mark, p.readingChanges = "", false
			p.relist.raise()
		}
		if podbridge.KindOf(err) == podbridge.ErrUnsupported {
			return
		}
		if err != nil {
			p.pauseAfter(ctx, "reading the back end's changes failed", err, delays.NextBackOff())
			continue
		}
		for _, id := range changes.Pods {
			if !p.foreign(id) {
				e := p.entryFor(id)
				p.markStale(e)
				p.sync(e)
			}
		}
		first := mark == ""
		if mark, p.readingChanges = changes.Mark, true; first || changes.Missed {
			p.relist.raise()
		}
		if !first {
			delays.Reset()
		}
		if !first && len(changes.Pods) == 0 {
			p.sleep(ctx, minChangesPause-time.Since(began))
		}
	}
}
