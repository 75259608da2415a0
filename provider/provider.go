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
	"github.com/podbridge/podbridge/internal/journal"
	"github.com/podbridge/podbridge/internal/lifecycle"
	"github.com/podbridge/podbridge/internal/retry"
	"github.com/podbridge/podbridge/plan"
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
	backend backend.Backend
	cfg     Config
	// duties are those that the back end says it leaves to the host, and the host does.
	duties podbridge.Duties
	limits limits
	// steps counts the goroutines of all pods' steps, and callbacks those that call the host.
	steps, callbacks sync.WaitGroup

	events        chan *Event
	droppedEvents atomic.Int64
	journal       journal.Journal

	// relist asks for a list before the next poll.
	relist signal
	// signOfLife tells a list that is under way that the back end is slow, not away.
	signOfLife signal
	// readingChanges is set while the back end names its changes.
	readingChanges atomic.Bool
	// tried is closed when the first list has ended, listed when one has succeeded.
	tried, listed chan struct{}

	// mu guards the rest, and every entry. It is never held during a call of the back
	// end or the host.
	mu sync.Mutex
	// ctx is that of Run, and nil before it.
	ctx  context.Context
	node lifecycle.Node
	// names holds each name's entries, the one that the host gave last at the end.
	names      map[types.NamespacedName][]*entry
	ticks      tick
	subscriber subscriber
	health     health
	disk       disk
	// notifying has the names whose status is being sent. It is true where a newer one waits.
	notifying map[types.NamespacedName]bool
	// hostReady is set once the host has asked for all pods. virtual-kubelet does so
	// when its cache is full; before that, Config.Pods may know no pod at all.
	hostReady bool
	// overdue counts the entries that are kept only for an unsent status.
	overdue int
	// nodeEvents holds the keys of the events about the node that have been sent.
	nodeEvents map[string]bool
}

// New returns a provider for the back end. It does nothing until [Provider.Run].
// It fails if a backend.Delegator lacks an ability that one of its duties takes.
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
	possible, declared, err := dutiesOf(b)
	if err != nil {
		return nil, err
	}
	offered := possible &^ (cfg.DisabledDuties &^ podbridge.DutyStarts)
	return &Provider{
		backend:    b,
		cfg:        cfg,
		duties:     declared & offered,
		limits:     newLimits(cfg.Workers),
		events:     make(chan *Event, maxQueuedEvents),
		relist:     newSignal(),
		signOfLife: newSignal(),
		tried:      make(chan struct{}),
		listed:     make(chan struct{}),
		names:      map[types.NamespacedName][]*entry{},
		notifying:  map[types.NamespacedName]bool{},
		health:     health{created: time.Now()},
		nodeEvents: map[string]bool{},
		node: lifecycle.Node{
			SettleTime: cfg.SettleTime, StartTimeout: cfg.StartTimeout, BackOff: cfg.BackOff,
			Runtime: has[backend.Runtime](b), CanKill: has[backend.ContainerStopper](b), CanStop: has[backend.Stopper](b),
			Options: plan.Options{
				Policy: cfg.Policy, Node: cfg.Node, EnvResolved: cfg.EnvResolved,
				DisabledDuties: podbridge.AllDuties() &^ offered, LookUpImages: has[ImageSource](cfg.Source),
			},
		},
	}, nil
}

// Duties returns those that the provider does for the pods that it creates.
func (p *Provider) Duties() podbridge.Duties { return p.duties }

// Run does the provider's work until ctx ends, and returns nil when all its goroutines
// have, apart from any that a callback of the host's blocks. Workloads keep running, for
// the next provider to adopt. A provider runs only once.
func (p *Provider) Run(ctx context.Context) error {
	p.mu.Lock()
	if p.ctx != nil {
		p.mu.Unlock()
		return podbridge.Errorf(podbridge.ErrInvalid, "provider: Run was called twice")
	}
	p.ctx = ctx
	p.mu.Unlock()
	inBatches(p, p.snapshot(), func(e **entry) {
		(*e).announced = nil
		p.sync(*e)
	})

	var loops sync.WaitGroup
	loops.Go(func() { p.poll(ctx) })
	if has[backend.ChangeReader](p.backend) {
		loops.Go(func() { p.readChanges(ctx) })
	}
	if p.cfg.Pods != nil {
		loops.Go(func() { p.followLister(ctx) })
	}
	if p.duties.Has(podbridge.DutyEviction) {
		loops.Go(func() { p.watchDisk(ctx) })
	}
	p.callbacks.Go(func() { p.deliverEvents(ctx) })
	loops.Wait()

	// No goroutine starts once the lock has been taken after the end of ctx.
	inBatches(p, p.snapshot(), func(e **entry) { (*e).wakeAt(time.Time{}, nil) })
	p.steps.Wait()
	returned := make(chan struct{})
	go func() {
		p.callbacks.Wait()
		close(returned)
	}()
	retry.Await(context.WithoutCancel(ctx), returned, callbackWait)
	return nil
}

// working reports whether Run is under way. It is called with the lock.
func (p *Provider) working() bool { return p.ctx != nil && p.ctx.Err() == nil }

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
