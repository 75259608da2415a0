// Package duty does what a kubelet does while a pod runs, through a back end's abilities:
// probes, hooks, restarts, fresh files, updates, termination messages and events.
//
// The provider calls [Pod.Sync] whenever a pod or its workload has changed. Sync starts the
// jobs that are wanted, cancels the others, and lays their results over the back end's
// observation. A job that has a new result calls [Host.Changed], which leads to another Sync.
//
// The provider's lock guards all state. Functions that take a context are called without
// it, and all others with it.
package duty

import (
	"context"
	"log/slog"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/plan"
)

// Backend has every ability that duties use. Those that the real one lacks give
// podbridge.ErrUnsupported.
type Backend interface {
	Get(context.Context, podbridge.Identity) (backend.Workload, error)
	backend.Execer
	backend.Dialer
	backend.Logger
	backend.ContainerStopper
	backend.ContainerRestarter
	backend.Releaser
	backend.FileReplacer
}

// Config is what the duties of all pods share.
type Config struct {
	Backend Backend
	// CanStop is set if the real back end is a backend.ContainerStopper. Otherwise a startup
	// probe goes on until it passes.
	CanStop bool
	// Lock is the provider's.
	Lock sync.Locker
	// Options are those that pods are planned with. Their Duties are those switched on.
	Options plan.Options
	// Fetch returns those of the needed ConfigMaps, Secrets and tokens that exist.
	Fetch func(context.Context, *v1.Pod, plan.References) (plan.Sources, error)
	// Watch, if set, calls changed after each change to a ConfigMap or Secret.
	Watch func(kind, namespace, name string, changed func()) (stop func())
	// Retry gives the delays between the tries of a call that fails.
	Retry backend.RetryPolicy
	// RestartDelay is the first delay of the back-off.
	RestartDelay time.Duration
	Logger       *slog.Logger
}

// Host is the provider, as one pod's duties see it. The methods that take no context are
// called with the lock held, and don't block.
type Host interface {
	// Pod returns the latest pod, which is never changed.
	Pod() *v1.Pod
	// Changed calls [Pod.Sync] again, and reports the status.
	Changed()
	// Refresh has the workload read again soon.
	Refresh()
	// Tell sends an event.
	Tell(Event)
	// Update plans a version of the pod and gives that to the back end's Update. It calls
	// prepare between the two. Afterwards it reads the workload, since one that was read half
	// way may show a container as ended. The error holds no secret.
	Update(ctx context.Context, pod *v1.Pod, prepare func()) error
	// NoteSecrets says that the workload is about to get a plan's secrets.
	NoteSecrets(*plan.Plan)
	// Scrub returns a text without the pod's secrets.
	Scrub(ctx context.Context, text string) string
}

// Runner runs the jobs of all pods.
type Runner struct {
	cfg    Config
	ctx    context.Context
	cancel context.CancelFunc
	jobs   sync.WaitGroup
	// Each kind of call has a limit of its own, so that none can starve another. A probe
	// counts only until it has reached its container.
	probes, steps, writes limit
}

// New returns a runner, whose jobs may start at once.
func New(cfg Config) *Runner {
	ctx, cancel := context.WithCancel(context.Background())
	return &Runner{cfg: cfg, ctx: ctx, cancel: cancel, probes: make(limit, 1024), steps: make(limit, 64), writes: make(limit, 16)}
}

// Run waits for ctx to end. It then calls closeAll, which closes every [Pod], and waits for
// their jobs.
func (r *Runner) Run(ctx context.Context, closeAll func()) {
	<-ctx.Done()
	r.locked(func() {
		r.cancel()
		closeAll()
	})
	r.jobs.Wait()
}

func (r *Runner) locked(f func()) {
	r.cfg.Lock.Lock()
	defer r.cfg.Lock.Unlock()
	f()
}
