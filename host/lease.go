package host

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync/atomic"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge"
)

// The name of a Lease is one of these and the node's name. A broker has a Lease of its own,
// because its kubelet holds the node's.
const (
	kubeletLease = "podbridge-"
	brokerLease  = "podbridge.broker-"
)

var (
	errLeaseTaken   = errors.New("another process has taken it")
	errLeaseNotLive = podbridge.Errorf(podbridge.ErrTransient, "the node's Lease has not been renewed in time, so another process may be at work")
)

// A lease lets one process at a time work for a node. client-go's elector would not do: it
// gives up for good when the API server is away, and can't say whether its Lease is live now.
type lease struct {
	client   coordinationclient.LeaseInterface
	meta     metav1.ObjectMeta
	identity string
	duration time.Duration
	logger   *slog.Logger

	// renewed is when the last write that succeeded was sent.
	renewed atomic.Pointer[time.Time]
	// stored is the Lease as it was last read or written, and seen when it first looked so.
	stored *coordinationv1.Lease
	seen   time.Time
}

func newLease(client kubernetes.Interface, prefix string, cfg *Config) *lease {
	machine, _ := os.Hostname() // It only helps a reader of the Lease.
	namespace := cfg.LeaderElection.Namespace
	return &lease{
		client:   client.CoordinationV1().Leases(namespace),
		meta:     metav1.ObjectMeta{Namespace: namespace, Name: prefix + cfg.nodeName()},
		identity: machine + "_" + rand.Text(),
		duration: cfg.LeaderElection.LeaseDuration,
		logger:   cfg.Logger.With("lease", namespace+"/"+prefix+cfg.nodeName()),
		stored:   &coordinationv1.Lease{},
	}
}

// check returns an error unless no other process can have the Lease. The last third of its
// duration is left for requests that are under way.
func (l *lease) check() error {
	renewed := l.renewed.Load()
	// The monotonic clock stands still while a machine is suspended, so the wall clock counts too.
	if renewed == nil || max(time.Since(*renewed), time.Since(renewed.Round(0))) >= l.liveFor() {
		return errLeaseNotLive
	}
	return nil
}

func (l *lease) liveFor() time.Duration { return l.duration * 2 / 3 }

// hold waits for the Lease, and calls work with a context that ends if another process takes
// it. It gives the Lease up only after work has returned.
func (l *lease) hold(ctx context.Context, work func(context.Context) error) error {
	l.logger.Info("standing by")
	if err := l.acquire(ctx); err != nil {
		return unlessEnded(ctx, l.describe(err))
	}
	working, stopWorking := context.WithCancel(ctx)
	defer stopWorking()
	// The Lease is renewed while work winds down.
	renewing, stopRenewing := context.WithCancel(context.WithoutCancel(ctx))
	lost := make(chan error)
	go func() {
		err := l.keep(renewing)
		l.renewed.Store(nil)
		stopWorking()
		lost <- err
	}()
	err := work(working)
	stopRenewing()
	if err := <-lost; err != nil {
		return l.describe(err)
	}
	l.release(context.WithoutCancel(ctx))
	return err
}

func (l *lease) describe(err error) error {
	return fmt.Errorf("the Lease %s/%s: %w", l.meta.Namespace, l.meta.Name, err)
}

// acquire returns once the Lease is ours, or with an error that waiting would not mend.
func (l *lease) acquire(ctx context.Context) error {
	for {
		err := l.read(ctx)
		if err == nil && l.free() {
			if err = l.write(ctx, l.identity); err == nil {
				return nil
			}
		}
		switch {
		case apierrors.IsForbidden(err), apierrors.IsInvalid(err), apierrors.IsNotFound(err):
			return err
		case err != nil:
			// The holder may have been cut off as we were, and gets the time to come back.
			l.seen = time.Now()
			l.logger.Warn("asking for the Lease failed", "error", err)
		}
		if !l.pause(ctx) {
			return ctx.Err()
		}
	}
}

// free goes by how long we have seen the Lease unchanged, never by another machine's clock.
func (l *lease) free() bool {
	duration := time.Duration(ptr.Deref(l.stored.Spec.LeaseDurationSeconds, 0)) * time.Second
	return l.holder() == "" || l.holder() == l.identity || time.Since(l.seen) >= duration
}

func (l *lease) holder() string { return ptr.Deref(l.stored.Spec.HolderIdentity, "") }

// keep renews the Lease until ctx ends, however long the API server is away.
func (l *lease) keep(ctx context.Context) error {
	for l.pause(ctx) {
		err := l.writeIfOurs(ctx, l.identity)
		if errors.Is(err, errLeaseTaken) {
			return err
		}
		if err != nil && ctx.Err() == nil {
			l.logger.Warn("renewing the Lease failed", "error", err, "paused", l.check() != nil)
		}
	}
	return nil
}

// release lets the next process start without waiting for the Lease to run out.
func (l *lease) release(ctx context.Context) {
	if err := l.writeIfOurs(ctx, ""); err != nil {
		l.logger.Warn("giving up the Lease failed", "error", err)
	}
}

func (l *lease) pause(ctx context.Context) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(l.duration * 2 / 15):
		return true
	}
}

// writeIfOurs also gets over a write whose answer was lost, and over a Lease that was deleted.
func (l *lease) writeIfOurs(ctx context.Context, holder string) error {
	err := l.write(ctx, holder)
	if !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) && !apierrors.IsAlreadyExists(err) {
		return err
	}
	if err := l.read(ctx); err != nil {
		return err
	}
	if l.holder() != l.identity {
		return errLeaseTaken
	}
	return l.write(ctx, holder)
}

func (l *lease) read(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, l.liveFor())
	defer cancel()
	stored, err := l.client.Get(ctx, l.meta.Name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		// The last holder may not know yet that its Lease was deleted, so it still counts.
		l.stored = &coordinationv1.Lease{ObjectMeta: l.meta, Spec: l.stored.Spec}
	case err != nil:
		return err
	case stored.ResourceVersion != l.stored.ResourceVersion:
		l.stored, l.seen = stored, time.Now()
	}
	return nil
}

// write fails if the Lease has changed since it was last read or written.
func (l *lease) write(ctx context.Context, holder string) (err error) {
	ctx, cancel := context.WithTimeout(ctx, l.liveFor())
	defer cancel()
	sent, next := time.Now(), l.stored.DeepCopy()
	next.Spec.HolderIdentity = &holder
	next.Spec.LeaseDurationSeconds = ptr.To(int32(l.duration / time.Second))
	next.Spec.RenewTime = &metav1.MicroTime{Time: sent}
	if holder != l.holder() {
		next.Spec.AcquireTime = next.Spec.RenewTime
	}
	if next.ResourceVersion == "" {
		next, err = l.client.Create(ctx, next, metav1.CreateOptions{})
	} else {
		next, err = l.client.Update(ctx, next, metav1.UpdateOptions{})
	}
	if err != nil {
		return err
	}
	l.stored = next
	if holder == l.identity {
		l.renewed.Store(&sent)
	}
	return nil
}
