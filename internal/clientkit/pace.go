package clientkit

import (
	"context"
	"time"

	"golang.org/x/time/rate"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
)

// A Pacer spaces calls out so that they stay within a server's quota.
type Pacer struct{ limiter *rate.Limiter }

// NewPacer returns a pacer that lets no more than perMinute calls through in any minute. Up to
// burst of them may go at once, and count towards that.
func NewPacer(perMinute, burst int) *Pacer {
	burst = max(1, min(burst, perMinute/2))
	return &Pacer{rate.NewLimiter(rate.Limit(float64(max(1, perMinute-burst))/time.Minute.Seconds()), burst)}
}

// Wait returns when it is the call's turn. If the context ends first, or would, the error is
// one of throttling, since nothing is wrong with the server.
func (p *Pacer) Wait(ctx context.Context) error {
	if err := p.limiter.Wait(ctx); err != nil {
		return Because(backend.ReasonThrottled, podbridge.ErrTransient, "waiting for the quota of calls: %w", err)
	}
	return nil
}
