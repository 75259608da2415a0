package provider

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v5"
	"k8s.io/apimachinery/pkg/types"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/retry"
)

const (
	// callLimit bounds a list, or one step of a pod apart from its grace period. It is
	// for back ends that never answer, and leaves room for a large image.
	callLimit = 10 * time.Minute
	// notifiers is how many notifications are under way at once.
	notifiers = 4
)

// Provider runs one node's pods on a back end. It is safe for concurrent use. It
// changes no pod that it is given, and hands out only copies.
type Provider struct {
	backend backend.Backend
	calls   caller
	cfg     Config

	steps         *queue[*entry]
	notifications *queue[types.NamespacedName]
	// relist asks for a list before the next poll.
	relist  signal
	started atomic.Bool
	// tried is closed when the first list has ended, listed when one has succeeded.
	tried, listed chan struct{}

	// mu guards the rest, and every entry. It is never held during a call of the back
	// end or the host.
	mu sync.Mutex
	// names holds each name's entries, the one that the host gave last at the end.
	names map[types.NamespacedName][]*entry
	// ticks orders calls of the back end, which a clock can't do.
	ticks      tick
	subscriber subscriber
	health     health
	// hostReady is set once the host has asked for all pods. virtual-kubelet does so
	// when its cache is full; before that, Config.Pods may know no pod at all.
	hostReady    bool
	nodeFindings map[nodeFinding]bool
}

// New returns a provider for the back end. It does nothing until [Provider.Run].
func New(b backend.Backend, cfg Config) (*Provider, error) {
	if b == nil {
		return nil, podbridge.Errorf(podbridge.ErrInvalid, "provider: the back end is nil")
	}
	if err := cfg.validate(); err != nil {
		return nil, err
	}
	cfg.setDefaults()
	return &Provider{
		backend:       b,
		calls:         caller{b, cfg.OnCall},
		cfg:           cfg,
		steps:         newQueue[*entry](),
		notifications: newQueue[types.NamespacedName](),
		relist:        newSignal(),
		tried:         make(chan struct{}),
		listed:        make(chan struct{}),
		names:         map[types.NamespacedName][]*entry{},
		health:        health{created: time.Now()},
		nodeFindings:  map[nodeFinding]bool{},
	}, nil
}

// Run does the provider's work until ctx ends, and returns nil when all its
// goroutines have. Workloads keep running, for the next provider to adopt. A provider
// runs only once.
func (p *Provider) Run(ctx context.Context) error {
	if p.started.Swap(true) {
		return podbridge.Errorf(podbridge.ErrInvalid, "provider: Run was called twice")
	}
	var loops sync.WaitGroup
	changed := make(chan struct{})
	loops.Go(func() { p.poll(ctx, changed) })
	loops.Go(func() { p.steps.run(ctx, p.cfg.Workers, p.step) })
	loops.Go(func() { p.notifications.run(ctx, notifiers, p.notify) })
	if watcher, ok := p.backend.(backend.Watcher); ok {
		loops.Go(func() { p.watch(ctx, watcher, changed) })
	}
	if p.cfg.Pods != nil {
		loops.Go(func() { p.followHost(ctx) })
	}
	loops.Wait()

	p.mu.Lock()
	defer p.mu.Unlock()
	for e := range p.entries {
		e.stopTimer()
	}
	return nil
}

// locked calls f with the lock held.
func (p *Provider) locked(f func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	f()
}

// delays returns the pauses between tries of something that keeps failing.
func (p *Provider) delays() *backoff.ExponentialBackOff {
	return retry.Delays(backend.RetryPolicy{MinDelay: p.cfg.PollInterval / 10, MaxDelay: 6 * p.cfg.PollInterval})
}

// sleep reports whether d passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// await waits for done to be closed, for as long as limit and ctx allow.
func await(ctx context.Context, done <-chan struct{}, limit time.Duration) {
	select {
	case <-done:
	case <-time.After(limit):
	case <-ctx.Done():
	}
}
