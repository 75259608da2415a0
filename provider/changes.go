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

// followBackend learns of changes in the best way that the back end has. Where it has
// none, polling alone remains.
func (p *Provider) followBackend(ctx context.Context) {
	if _, ok := p.backend.(backend.ChangeReader); ok {
		p.readChanges(ctx)
	}
	p.watch(ctx)
}

// readChanges has each workload that the back end names read again. It returns when ctx
// ends, or if the client's settings rule the ability out.
func (p *Provider) readChanges(ctx context.Context) {
	delays, mark := p.delays(), ""
	for ctx.Err() == nil {
		began := time.Now()
		changes, err := p.calls.Changes(ctx, mark)
		if err != nil && !retry.Throttled(err) {
			mark = ""
			p.readingChanges.Store(false)
			p.relist.raise()
		}
		if podbridge.KindOf(err) == podbridge.ErrUnsupported {
			return
		}
		if err != nil {
			p.pause(ctx, "reading the back end's changes failed", err, delays.NextBackOff())
			continue
		}
		if mark != "" {
			delays.Reset()
		}
		p.readingChanges.Store(true)
		if mark == "" || changes.Missed {
			p.relist.raise()
		}
		if mark != "" && len(changes.Pods) == 0 {
			retry.Sleep(ctx, minChangesPause-time.Since(began))
		}
		mark = changes.Mark
		if len(changes.Pods) > 0 {
			p.signOfLife.raise()
		}
		inBatches(p, changes.Pods, func(id *podbridge.Identity) {
			if id.OwnedBy(p.cfg.Node.Cluster, p.cfg.Node.Name) {
				p.requestRead(p.entryFor(*id))
			}
		})
	}
}

// watch asks for a list whenever the back end may have changed. It returns when ctx ends,
// or if the back end is no backend.Watcher.
func (p *Provider) watch(ctx context.Context) {
	delays, mark := p.delays(), ""
	for ctx.Err() == nil {
		next, err := p.calls.WaitForChange(ctx, mark)
		if podbridge.KindOf(err) == podbridge.ErrUnsupported {
			return
		}
		if err != nil {
			p.pause(ctx, "watching the back end failed", err, delays.NextBackOff())
			continue
		}
		delays.Reset()
		mark = next
		send(ctx, p.watched)
	}
}
