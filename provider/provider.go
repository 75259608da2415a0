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
	"github.com/podbridge/podbridge/internal/duty"
	"github.com/podbridge/podbridge/internal/journal"
	"github.com/podbridge/podbridge/internal/retry"
)

const (
	// callLimit bounds a list, or one step of a pod apart from its grace period. It is
	// for back ends that never answer, and leaves room for a large image.
	callLimit = 10 * time.Minute
	// callbackWait is how long Run waits at its end for the host's callbacks to return.
	callbackWait = time.Second
)

// Provider runs one node's pods on a back end. It is safe for concurrent use. It
// changes no pod that it is given, and hands out only copies.
type Provider struct {
	// backend tells which abilities there are. All calls go through calls.
	backend backend.Backend
	calls   caller
	cfg     Config
	started atomic.Bool

	lanes         [laneCount]*queue[*entry]
	notifications *queue[types.NamespacedName]
	events        chan *Event
	droppedEvents atomic.Int64
	journal       journal.Journal
	duties        *duty.Runner

	// relist asks for a list before the next poll. A send on watched does too, and waits for it.
	relist  signal
	watched chan struct{}
	// signOfLife tells a list that is under way that the back end is slow, not away.
	signOfLife signal
	// readingChanges is set while the back end names its changes.
	readingChanges atomic.Bool
	// tried is closed when the first list has ended, listed when one has succeeded.
	tried, listed chan struct{}

	// mu guards the rest, and every entry. It is never held during a call of the back
	// end or the host.
	mu sync.Mutex
	// names holds each name's entries, the one that the host gave last at the end.
	names      map[types.NamespacedName][]*entry
	ticks      tick
	rules      rules
	subscriber subscriber
	health     health
	// hostReady is set once the host has asked for all pods. virtual-kubelet does so
	// when its cache is full; before that, Config.Pods may know no pod at all.
	hostReady bool
	// overdue counts the entries that are kept only for an unsent status.
	overdue int
	// nodeEvents holds the keys of the events about the node that have been sent.
	nodeEvents map[string]bool
}

// New returns a provider for the back end. It does nothing until [Provider.Run].
func New(b backend.Backend, cfg Config) (*Provider, error) {
	if b == nil {
		return nil, podbridge.Errorf(podbridge.ErrInvalid, "provider: the back end is nil")
	}
	if err := cfg.takeIdentity(b); err != nil {
		return nil, err
	}
	if err := cfg.validate(); err != nil {
		return nil, err
	}
	cfg.setDefaults()
	p := &Provider{
		backend:       b,
		calls:         caller{b, cfg.OnCall},
		cfg:           cfg,
		notifications: newQueue[types.NamespacedName](),
		events:        make(chan *Event, maxQueuedEvents),
		relist:        newSignal(),
		watched:       make(chan struct{}),
		signOfLife:    newSignal(),
		tried:         make(chan struct{}),
		listed:        make(chan struct{}),
		names:         map[types.NamespacedName][]*entry{},
		rules:         rules{settleTime: cfg.SettleTime, startTimeout: cfg.StartTimeout, deadlines: !cfg.DisabledDuties.Has(podbridge.DutyDeadline)},
		health:        health{created: time.Now()},
		nodeEvents:    map[string]bool{},
	}
	for l := range p.lanes {
		p.lanes[l] = newQueue[*entry]()
	}
	p.initDuties()
	return p, nil
}

// Run does the provider's work until ctx ends, and returns nil when all its goroutines
// have, apart from any that a callback of the host's blocks. Workloads keep running, for
// the next provider to adopt. A provider runs only once.
func (p *Provider) Run(ctx context.Context) error {
	if p.started.Swap(true) {
		return podbridge.Errorf(podbridge.ErrInvalid, "provider: Run was called twice")
	}
	var loops, callbacks sync.WaitGroup
	loops.Go(func() { p.poll(ctx) })
	loops.Go(func() { p.followBackend(ctx) })
	loops.Go(func() { p.runDuties(ctx) })
	if p.cfg.Pods != nil {
		loops.Go(func() { p.followLister(ctx) })
	}
	for l := range laneCount {
		loops.Go(func() {
			p.lanes[l].run(ctx, p.cfg.Workers, laneLimits[l]*p.cfg.Workers, func(ctx context.Context, e *entry) { p.work(ctx, l, e) })
		})
	}
	callbacks.Go(func() { p.notifications.run(ctx, notifiers, maxNotifiers, p.notify) })
	callbacks.Go(func() { p.deliverEvents(ctx) })
	loops.Wait()

	returned := make(chan struct{})
	go func() {
		callbacks.Wait()
		close(returned)
	}()
	retry.Await(context.WithoutCancel(ctx), returned, callbackWait)

	p.mu.Lock()
	defer p.mu.Unlock()
	for e := range p.entries {
		e.worker.stopTimer()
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
