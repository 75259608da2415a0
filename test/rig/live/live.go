// Package live tries a back end against the real service, for whoever has an account. It is
// what "make live" runs: the lifecycle suite, and then a probe of each point that the service's
// documents and source leave unconfirmed.
//
// The suite runs in a child process, so that an interruption or a panic can't keep its
// workloads from being removed. Each node's name is written to a journal before it is used,
// so that the next run can remove what a killed one has left.
package live

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/conformance"
	"github.com/podbridge/podbridge/internal/retry"
	"github.com/podbridge/podbridge/internal/scrub"
)

// services holds what BACKEND may name. Each reads its settings, and calls no server.
var services = map[string]func(getenv func(string) string) (Service, error){
	"eci": openECI,
	"zun": openZun,
}

// A Service is one cloud's side of a run.
type Service struct {
	// Creates says, in whole sentences, what a run makes in the account, and how much of it.
	Creates string
	// Connect returns a client for a node.
	Connect func(cluster, node string) (backend.Backend, error)
	// Harness is for the lifecycle suite, and its Prepare for probes too. New and Play are filled in.
	Harness conformance.Harness
	Probes  []Probe
	// Private holds what the report must not show: credentials, and the names of the account.
	Private []string
}

// Options describe one run.
type Options struct {
	// Backend is "eci" or "zun".
	Backend string
	// Env holds the account's settings, as "NAME=value". No other variable is read.
	Env []string
	// Journal is the file that names the nodes which may have workloads.
	Journal string
	// Pause is the time to cancel in, after the run has said what it will create.
	Pause time.Duration
	// Out gets that announcement and the report.
	Out io.Writer
	// Play is set only for a stand-in, whose containers don't run by themselves.
	Play func(podbridge.Identity, conformance.Script) error
}

func open(name string, env []string) (Service, error) {
	opener, known := services[name]
	if !known {
		return Service{}, fmt.Errorf("BACKEND is %q; want eci or zun", name)
	}
	values := map[string]string{}
	for _, entry := range env {
		key, value, _ := strings.Cut(entry, "=")
		values[key] = value
	}
	return opener(func(key string) string { return values[key] })
}

// A run is one call of Run.
type run struct {
	Options
	service Service
	journal journal
}

// Run prints the report as it goes. It removes all that it has created, even when the context
// ends first. It fails if a case of the suite does, a probe can't be carried out, or anything is left.
func Run(ctx context.Context, opts Options) error {
	service, err := open(opts.Backend, opts.Env)
	if err != nil {
		return err
	}
	r := run{Options: opts, service: service, journal: journal(opts.Journal)}
	r.printf("This run uses your account, which may be charged. %s\n", service.Creates)
	r.printf("It removes all of that at the end, and also when it is interrupted. It starts in %v; press Ctrl-C to cancel.\n", opts.Pause)
	if !retry.Sleep(ctx, opts.Pause) {
		return ctx.Err()
	}
	r.printf("\nReport on %s\n", opts.Backend)
	// Signing in is tried once here, so that a wrong password does not fail every case.
	err = r.checkAccount(ctx)
	if err == nil {
		err = errors.Join(r.suite(ctx), r.probes(ctx), ctx.Err(), r.cleanUp(context.WithoutCancel(ctx)))
	}
	if err != nil {
		return errors.New(r.scrub(err.Error()))
	}
	return nil
}

func (r *run) checkAccount(ctx context.Context) error {
	client, err := r.service.Connect(probeCluster, "live")
	if err == nil {
		_, err = client.List(ctx)
	}
	return err
}

func (r *run) scrub(text string) string { return scrub.Text(text, r.service.Private...) }

// printf ignores a failure to write, since the clean-up must go on when the terminal has gone.
func (r *run) printf(format string, args ...any) {
	_, _ = io.WriteString(r.Out, r.scrub(fmt.Sprintf(format, args...)))
}
