package host

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

// LeaderElection says how the processes that stand for one node pick the one that works.
// They share the Lease "podbridge-NODE". The zero value works.
type LeaderElection struct {
	// Namespace holds the Lease. The default is "kube-system".
	Namespace string
	// LeaseDuration is how long the others wait for a leader that has gone silent. A
	// leader that can't renew the Lease stops before then. The default is 15 s, and the
	// least is 2 s.
	LeaseDuration time.Duration
}

// lead waits for the Lease, and calls work with a context that ends if the Lease is lost.
// It gives the Lease up only after work has returned, so that two never work at once.
func (p *Provider) lead(ctx context.Context, work func(context.Context) error) error {
	election := p.cfg.LeaderElection
	if election == nil {
		return work(ctx)
	}
	// The Lease holds whole seconds.
	duration := cmp.Or(election.LeaseDuration, 15*time.Second).Truncate(time.Second)
	if duration < 2*time.Second {
		return invalid("LeaderElection.LeaseDuration must be at least 2s")
	}
	machine, _ := os.Hostname() // It only helps a reader of the Lease.
	lock := &resourcelock.LeaseLock{
		LeaseMeta:  metav1.ObjectMeta{Namespace: cmp.Or(election.Namespace, metav1.NamespaceSystem), Name: "podbridge-" + p.cfg.nodeName()},
		Client:     p.client.CoordinationV1(),
		LockConfig: resourcelock.ResourceLockConfig{Identity: machine + "_" + rand.Text()},
	}
	// client-go's ReleaseOnCancel is no use: it gives the Lease up before it stops the work.
	elected := make(chan context.Context, 1)
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock: lock, LeaseDuration: duration, RenewDeadline: duration * 2 / 3, RetryPeriod: duration * 2 / 15,
		Callbacks: leaderelection.LeaderCallbacks{
			OnStartedLeading: func(term context.Context) { elected <- term },
			OnStoppedLeading: func() {},
		},
	})
	if err != nil {
		return err
	}

	// The Lease is renewed while work winds down, so the election outlasts ctx.
	electing, stopElecting := context.WithCancel(context.WithoutCancel(ctx))
	ended := make(chan struct{})
	go func() {
		elector.Run(electing)
		close(ended)
	}()
	defer func() {
		stopElecting()
		<-ended
		if elector.IsLeader() {
			p.release(context.WithoutCancel(ctx), lock)
		}
	}()

	p.cfg.Logger.Info("standing by", "lease", lock.Describe())
	select {
	case <-ctx.Done():
		return nil
	case term := <-elected:
		working, stopWorking := context.WithCancel(ctx)
		defer stopWorking()
		context.AfterFunc(term, stopWorking)
		err := work(working)
		if term.Err() != nil {
			return fmt.Errorf("the Lease %s could not be renewed, so another process may take over", lock.Describe())
		}
		return err
	}
}

// release lets the next leader start without waiting for the Lease to run out.
func (p *Provider) release(ctx context.Context, lock resourcelock.Interface) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	record, _, err := lock.Get(ctx)
	if err == nil && record.HolderIdentity == lock.Identity() {
		record.HolderIdentity = ""
		err = lock.Update(ctx, *record)
	}
	if err != nil {
		p.cfg.Logger.Warn("giving up the Lease failed", "error", err)
	}
}
