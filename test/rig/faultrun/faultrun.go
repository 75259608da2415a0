// Package faultrun takes many pods from creation to deletion through a provider and a
// back end's client, over a bad network, and kills the provider as it goes. The changes
// that a client names are lost, late and repeated. It checks that:
//
//   - no workload is doubled or left behind, and no container runs twice under Never,
//   - nothing is changed without the lease, or by another cluster with a node of the same name,
//   - no failed list is taken for an empty or shorter one,
//   - no running pod is reported as finished, and no finished one wrongly,
//   - the network's faults fail no probe, and a probe that fails costs one run,
//   - no goroutine leaks, and
//   - no secret reaches an error, a status, an event or a URL.
//
// The seed decides the faults, the pods' fates and the kills, but not how goroutines
// interleave, so a failure may take a few runs to show again.
package faultrun

import (
	"cmp"
	"context"
	"math/rand/v2"
	"net/http"
	"os"
	"testing"
	"time"

	"go.uber.org/goleak"
	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/test/rig/faultproxy"
)

// Container is the name of each pod's one app container.
const Container = "main"

// Options describes a back end. Server, Connect, Survey and Exit are required.
type Options struct {
	// Server is the stand-in, or faultproxy.Forward to a real server.
	Server http.Handler
	// Network adds the back end's own faults. Its Rate defaults to 0.1; Step is taken.
	Network faultproxy.Options
	// Connect returns a new client. It is called again after each kill, and must not
	// fail for the network's faults.
	Connect func(Link) (backend.Backend, error)

	// Survey returns all workloads of the run, as the server itself knows them.
	Survey func() ([]Workload, error)
	// Start, if set, is called after each survey for each Starting workload, to do what
	// a stand-in does not do by itself: start it, or end its init container.
	Start func(Workload) error
	// Exit ends a Running workload's app container with the code.
	Exit func(w Workload, code int) error
	// Leftovers, if set, names what else the server holds, such as volumes. There must
	// be nothing in the end.
	Leftovers func() []string

	// Pod, if set, changes each pod before it is created. Pods have one container with
	// a command, resource limits and a Secret in its env, and restart policy Never.
	Pod func(*v1.Pod)
	// Probe, if set, is a command that exits with 0 in a container. Some pods then run it as
	// probes and a hook, and have a Secret volume. Some of those restart once, for their
	// liveness probe. The back end must leave that probe to the host.
	Probe []string
	// Policy is the provider's.
	Policy podbridge.Policy
	// Secrets are the client's credentials, which must not show either.
	Secrets []string
	// NoExitCodes accepts Failed for a pod that succeeded, and any exit code.
	NoExitCodes bool

	// Lifetimes is the number of pods in a long run, 1,000 by default. A run is long only with
	// PODBRIDGE_LONG=1, and otherwise has 150 pods at most. Width is how many live at once, 100 by
	// default: enough for three pages of 20.
	Lifetimes, Width int
	// AlwaysLong is for a run that is meant to end early, at its first problem.
	AlwaysLong bool
	// Patience is how long the run may make no progress. The default is 2 minutes.
	Patience time.Duration
	// DrainTime is how long workloads may outlive the last pod. The default is Patience.
	DrainTime time.Duration
}

// Link is what a client needs to take part in a run.
type Link struct {
	// URL is the fault proxy's, and HTTP a new client that trusts it.
	URL           string
	HTTP          *http.Client
	Cluster, Node string
	// Retry has short delays.
	Retry backend.RetryPolicy
}

// Workload is the truth about one workload.
type Workload struct {
	Identity podbridge.Identity
	// ID differs if the workload is made again, or its app container is run again.
	ID    string
	State State
}

// State is how far a workload's app container has come.
type State int

// The states of a workload. One that is stopped or being deleted is Finished, if its app
// container ever ran.
const (
	Starting State = iota
	Running
	Finished
)

// The cluster and node of every run.
const (
	Cluster = "faultrun"
	Node    = "node-1"
	// stamp is the UID of the cluster.
	stamp = "uid-of-faultrun"
)

// Run fails the test if an invariant is broken, or if a fault never struck. It counts
// goroutines, so the test must not run in parallel with others.
func Run(t testing.TB, opts Options) {
	t.Helper()
	before, began := goleak.IgnoreCurrent(), time.Now()
	r := newRun(opts)
	r.play(t.Context())
	r.proxy.Close()

	counts := r.proxy.Counts()
	t.Logf("seed %d: %d lifetimes and %d kills in %s; faults: %v; changes: %v",
		opts.Network.Seed, r.ended, r.killer.count(), time.Since(began).Round(time.Millisecond), counts, r.changes.counts)
	if problems := r.audit.findings(); len(problems) > 0 {
		for _, problem := range problems {
			t.Errorf("%s", problem)
		}
		return
	}
	for _, fault := range r.proxy.Faults() {
		// A short run may end before the rarer faults have had their turn.
		if counts[fault] == 0 && long() {
			t.Errorf("the fault %q never struck", fault)
		}
	}
	if r.killer.count() == 0 {
		t.Errorf("the provider was never killed")
	}
	if err := findLeaks(before); err != nil {
		t.Errorf("goroutine leaked: %v", err)
	}
}

// findLeaks gives goroutines longer to end than goleak does, for a loaded machine.
func findLeaks(ignore goleak.Option) (err error) {
	for range 10 {
		err = goleak.Find(ignore)
		if err == nil {
			break
		}
	}
	return err
}

// A run is one call of Run. Only the test's goroutine uses its own fields.
type run struct {
	Options
	proxy   *faultproxy.Proxy
	killer  *killer
	api     *apiServer
	audit   *audit
	changes *changeMangler
	rand    *rand.Rand
	// targets takes workloads for the rivals to delete.
	targets chan podbridge.Identity

	living       []*lifetime
	begun, ended int
	progressAt   time.Time
}

const shortRun = 150

func long() bool { return os.Getenv("PODBRIDGE_LONG") == "1" }

func newRun(opts Options) *run {
	opts.Lifetimes, opts.Width = cmp.Or(opts.Lifetimes, 1000), cmp.Or(opts.Width, 100)
	if !long() && !opts.AlwaysLong {
		opts.Lifetimes = min(opts.Lifetimes, shortRun)
	}
	opts.Patience = cmp.Or(opts.Patience, 2*time.Minute)
	opts.DrainTime = cmp.Or(opts.DrainTime, opts.Patience)
	r := &run{Options: opts, killer: &killer{}, api: newAPIServer(), audit: newAudit(opts), progressAt: time.Now()}
	r.targets = make(chan podbridge.Identity)
	r.changes = newChangeMangler(opts.Network.Seed)
	r.rand = rand.New(rand.NewPCG(opts.Network.Seed, 1))
	opts.Network.Rate, opts.Network.Step = cmp.Or(opts.Network.Rate, 0.1), r.killer.step
	r.proxy = faultproxy.Start(r.audit.watchURLs(opts.Server), opts.Network)
	return r
}

// play runs one provider after the other, until the run is over.
func (r *run) play(ctx context.Context) {
	stopRivals, err := r.startRivals(ctx)
	if err != nil {
		r.audit.problem("starting the rivals: %v", err)
		return
	}
	defer stopRivals()
	for over := false; !over && ctx.Err() == nil; {
		h, err := r.startHost(ctx)
		if err != nil {
			r.audit.problem("starting the provider: %v", err)
			return
		}
		for !over && h.alive() {
			over = r.round(h)
		}
		if !h.stop(r.Patience) {
			r.audit.problem("goroutine leaked: the provider's Run did not return, so a call of the back end ignores its context")
			return
		}
		r.proxy.Restore()
	}
}

// round moves every pod on by a step, and reports whether the run is over.
func (r *run) round(h *host) bool {
	began := time.Now()
	workloads, err := r.audit.survey(r.Survey)
	if err != nil {
		r.audit.problem("Survey: %v", err)
		return true
	}
	// On a small machine, surveys must leave time for the work.
	pause := max(10*time.Millisecond, 3*time.Since(began))
	r.drive(workloads)
	r.tempt(workloads)
	r.admit()
	h.sync()

	var left []string
	limit := r.Patience
	if r.ended == r.Lifetimes {
		limit = r.DrainTime
		r.killer.disarm()
		left = r.remains(workloads)
		if len(left) == 0 {
			return true
		}
	}
	if time.Since(r.progressAt) > limit {
		r.reportStall(left)
	}
	time.Sleep(pause)
	return len(r.audit.findings()) > 0
}

func (r *run) remains(workloads []Workload) []string {
	var left []string
	for _, w := range workloads {
		left = append(left, "workload "+w.ID+" of "+w.Identity.String())
	}
	if r.Leftovers != nil {
		left = append(left, r.Leftovers()...)
	}
	return left
}

func (r *run) reportStall(left []string) {
	for _, what := range left {
		r.audit.problem("left behind: %s (last errors: %s)", what, r.audit.lastErrors())
	}
	for _, l := range r.living {
		r.audit.problem("stuck: %s: %s (last errors: %s)", l, r.api.describe(l.name), r.audit.lastErrors())
	}
}
