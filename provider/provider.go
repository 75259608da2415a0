package provider

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v5"
	v1 "k8s.io/api/core/v1"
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
	duties    podbridge.Duties
	methods   map[lifecycle.Verb]method
	notifiers *limit
	// jobs counts the goroutines that call the back end, and callbacks those that call the host.
	jobs, callbacks sync.WaitGroup

	events        chan *Event
	droppedEvents atomic.Int64
	journal       journal.Journal

	// relist asks for a list before the next poll.
	relist signal
	// tried is closed when the first list has ended, and listed when one has succeeded.
	tried, listed chan struct{}

	// mu guards the rest, and every entry. Each exported method and each goroutine takes it, and
	// holds it except while it waits, plans, or calls the back end or the host. So other methods
	// expect it to be held unless they say otherwise, and anything may change across one that waits.
	mu sync.Mutex
	// ctx is that of Run, and nil before it.
	ctx  context.Context
	node lifecycle.Node
	// names holds the entries of each name, oldest first.
	names map[types.NamespacedName][]*entry
	// outbox holds, for each name, the pods whose statuses wait for the subscriber.
	outbox     map[types.NamespacedName][]*entry
	subscriber subscriber
	ticks      tick
	health     health
	disk       disk
	// allocatable is what the node has for pods. One that would pass it in a guarded resource is rejected.
	allocatable v1.ResourceList
	guarded     []v1.ResourceName
	// readingChanges is set while the back end names its changes.
	readingChanges bool
	// hostReady is set once the host has asked for all pods. virtual-kubelet does so
	// when its cache is full; before that, Config.Pods may know no pod at all.
	hostReady bool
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
		methods:    newMethods(&cfg),
		notifiers:  newLimit(4, 16),
		events:     make(chan *Event, maxQueuedEvents),
		relist:     newSignal(),
		tried:      make(chan struct{}),
		listed:     make(chan struct{}),
		names:      map[types.NamespacedName][]*entry{},
		outbox:     map[types.NamespacedName][]*entry{},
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
	defer p.mu.Unlock()
	if p.ctx != nil {
		return podbridge.Errorf(podbridge.ErrInvalid, "provider: Run was called twice")
	}
	p.ctx = ctx
	p.syncAll()
	startIf := func(wanted bool, loop func(context.Context)) {
		if wanted {
			p.jobs.Go(func() { p.locked(func() { loop(ctx) }) })
		}
	}
	startIf(has[backend.ChangeReader](p.backend), p.readChanges)
	startIf(p.cfg.Pods != nil, p.followLister)
	startIf(p.duties.Has(podbridge.DutyEviction), p.watchDisk)
	p.callbacks.Go(func() { p.deliverEvents(ctx) })
	p.poll(ctx)

	// Now that ctx has ended, a sync stops the pod's timer and starts no goroutine.
	p.syncAll()
	p.unlocked(p.jobs.Wait)
	returned := make(chan struct{})
	go func() {
		p.callbacks.Wait()
		close(returned)
	}()
	p.await(context.WithoutCancel(ctx), returned, callbackWait)
	return nil
}

func (p *Provider) syncAll() {
	for _, e := range p.entries() {
		p.sync(e)
	}
}

// working reports whether Run is under way.
func (p *Provider) working() bool { return p.ctx != nil && p.ctx.Err() == nil }

// locked takes the lock for the time of f.
func (p *Provider) locked(f func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	f()
}

// unlocked releases the lock for the time of f.
func (p *Provider) unlocked(f func()) {
	p.mu.Unlock()
	defer p.mu.Lock()
	f()
}

// await waits until done is ready, the time has passed, or ctx ends.
func (p *Provider) await(ctx context.Context, done <-chan struct{}, limit time.Duration) {
	p.unlocked(func() { retry.Await(ctx, done, limit) })
}

// sleep reports whether d passed before ctx ended.
func (p *Provider) sleep(ctx context.Context, d time.Duration) bool {
	p.await(ctx, nil, d)
	return ctx.Err() == nil
}

// delays returns the pauses between tries of something that keeps failing.
func (p *Provider) delays() *backoff.ExponentialBackOff {
	return retry.Delays(backend.RetryPolicy{MinDelay: p.cfg.PollInterval / 10, MaxDelay: 6 * p.cfg.PollInterval})
}
