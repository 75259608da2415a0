package prober

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"
	"time"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/retry"
	"github.com/podbridge/podbridge/plan"
)

const (
	// maxOutput is how much of an action's output is kept, as on a kubelet.
	maxOutput = 10 << 10
	// reachLimit bounds the time that the back end may take to reach a container.
	reachLimit = 2 * time.Minute
)

// Outcome is how a probe's or hook's action ended.
type Outcome int

const (
	// Passed is a success.
	Passed Outcome = iota
	// Warned is an HTTP redirect that was not followed. It passes.
	Warned
	// Failed is the container's own answer: an exit code or a status.
	Failed
	// Refused is a port that did not accept, or a hook that the back end turned down.
	Refused
	// Silent is a timeout or a broken connection, which the back end may have caused.
	Silent
	// Unseen is a command that started, and whose end the back end did not see.
	Unseen
	// NotRun is an action that never reached the container.
	NotRun
)

// Result is what came of an action. Its text may hold secrets.
type Result struct {
	Outcome Outcome
	Output  string
	Err     error
	// Duration is set for a probe.
	Duration time.Duration
}

// Counts reports whether the result says anything about the container.
func (r Result) Counts() bool { return r.Outcome != NotRun && r.Outcome != Unseen }

// Passed reports whether the result is a success.
func (r Result) Passed() bool { return r.Outcome == Passed || r.Outcome == Warned }

// Backend is the way to a pod's containers.
type Backend interface {
	backend.Execer
	backend.Dialer
}

// Target is the run of a container that actions are taken on.
type Target struct {
	Backend   Backend
	ID        podbridge.Identity
	Container string
	// IP returns the pod's address, or "" if it is not known.
	IP func() string
	// Runs asks the back end, and reports whether it answered that the run goes on.
	Runs func(context.Context) bool

	// patient lengthens the timeout by the time that the back end took to reach the container.
	// The answer comes back the same way, and is late too if that way is congested.
	patient bool
}

// timeoutAfter returns an action's timeout, given when the back end was asked to reach the container.
func (t Target) timeoutAfter(asked time.Time, timeout time.Duration) time.Duration {
	if t.patient {
		return timeout + time.Since(asked)
	}
	return timeout
}

// expire ends an action whose timeout has passed. The answer may be late only because the back
// end is frozen, or this process starved. So the action stays open while the back end is asked
// about the run, and for as long again.
func (t Target) expire(ctx context.Context, cancel context.CancelCauseFunc) {
	asked := time.Now()
	if !t.Runs(ctx) {
		cancel(errAway)
	} else if retry.Sleep(ctx, time.Since(asked)) {
		cancel(errTimeout)
	}
}

// do takes an action. The purpose is "probe" or "lifecycle". The timeout, if it is not 0,
// counts from when the back end has reached the container.
func (t Target) do(ctx context.Context, a *plan.Action, purpose string, timeout time.Duration) Result {
	switch {
	case a.HTTP != nil:
		return t.httpGet(ctx, a.HTTP, purpose, timeout)
	case a.GRPC != nil:
		return t.grpcCheck(ctx, a.GRPC, timeout)
	case a.TCP != nil:
		conn, err := t.dial(ctx, backend.DialOptions{Host: a.TCP.Host.Value, Port: a.TCP.Port, Timeout: timeout})
		if err != nil {
			return dialFailure(err)
		}
		conn.Close()
		return Result{}
	case a.Sleep != nil:
		if !retry.Sleep(ctx, *a.Sleep) {
			return Result{Outcome: Unseen, Err: ctx.Err()}
		}
		return Result{}
	}
	return t.exec(ctx, a.Exec, timeout)
}

func (t Target) dial(ctx context.Context, opts backend.DialOptions) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, reachLimit+opts.Timeout)
	defer cancel()
	return t.Backend.Dial(ctx, t.ID, opts)
}

func dialFailure(err error) Result {
	if podbridge.KindOf(err) == podbridge.ErrUnreachable {
		return Result{Outcome: Refused, Output: err.Error()}
	}
	return Result{Outcome: NotRun, Err: err}
}

var (
	errTimeout = errors.New("context deadline exceeded")
	errAway    = podbridge.Errorf(podbridge.ErrTransient, "the back end or the container went away during the probe")
)

func (t Target) exec(ctx context.Context, command []plan.Text, timeout time.Duration) Result {
	argv := make([]string, len(command))
	for i, arg := range command {
		argv[i] = arg.Reveal()
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	started, asked := make(chan struct{}), time.Now()
	go func() {
		if !retry.Await(ctx, started, reachLimit) {
			cancel(nil)
		} else if timeout > 0 && retry.Sleep(ctx, t.timeoutAfter(asked, timeout)) {
			t.expire(ctx, cancel)
		}
	}()

	var out output
	code, err := t.Backend.Exec(ctx, t.ID, t.Container, argv, backend.Streams{Stdout: &out, Stderr: &out, Started: started})
	switch {
	case err == nil && code == 0:
		return Result{}
	case errors.Is(context.Cause(ctx), errTimeout):
		// Printing a plan.Text redacts it if it is secret.
		shown := strings.Trim(fmt.Sprint(command), "[]")
		return Result{Outcome: Silent, Output: fmt.Sprintf("command timed out: %q timed out after %s", shown, timeout)}
	case err == nil:
		return Result{Outcome: Failed, Output: out.String(), Err: fmt.Errorf("the command exited with %d", code)}
	}
	select {
	case <-started:
		return Result{Outcome: Unseen, Err: err}
	default:
		return Result{Outcome: NotRun, Err: err}
	}
}

// An output keeps the start of what a command writes to both its streams.
type output struct {
	mu   sync.Mutex
	data []byte
}

func (o *output) Write(data []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.data = append(o.data, data[:min(len(data), maxOutput-len(o.data))]...)
	return len(data), nil
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return string(o.data)
}
