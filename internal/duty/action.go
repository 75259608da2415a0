package duty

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

// maxOutput is how much of an action's output is kept, as on a kubelet.
const maxOutput = 10 << 10

// An outcome is how a probe's or hook's action ended.
type outcome int

const (
	passed outcome = iota
	// warned is an HTTP redirect that was not followed. It passes.
	warned
	// failed is the container's own answer: an exit code or a status.
	failed
	// refused is a port that did not accept, or a hook that the back end turned down.
	refused
	// silent is a timeout or a broken connection, which the back end may have caused.
	silent
	// unseen is a command that started, and whose end the back end did not see.
	unseen
	// notRun is an action that never reached the container.
	notRun
)

type result struct {
	outcome outcome
	output  string
	err     error
}

// A target is the run that actions are taken on.
type target struct {
	*Pod
	run *run
	// ip is the pod's address, if it is known.
	ip string
	// patient lengthens the timeout by the time that the back end took to reach the container.
	// The answer comes back the same way, and is late too if that way is congested.
	patient bool
}

// timeoutAfter returns an action's timeout, given when the back end was asked to reach the container.
func (t target) timeoutAfter(asked time.Time, timeout time.Duration) time.Duration {
	if t.patient {
		return timeout + time.Since(asked)
	}
	return timeout
}

func (p *Pod) target(r *run) target {
	t := target{Pod: p, run: r}
	if ips := p.workload.Observation.IPs; len(ips) > 0 {
		t.ip = ips[0]
	}
	return t
}

// do takes an action. The purpose is "probe" or "lifecycle". The timeout, if it is not 0,
// counts from when the back end has reached the container.
func (t target) do(ctx context.Context, a *plan.Action, purpose string, timeout time.Duration) result {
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
		return result{}
	case a.Sleep != nil:
		if !retry.Sleep(ctx, *a.Sleep) {
			return result{outcome: unseen, err: ctx.Err()}
		}
		return result{}
	}
	return t.exec(ctx, a.Exec, timeout)
}

func (t target) dial(ctx context.Context, opts backend.DialOptions) (net.Conn, error) {
	if !t.probes.acquire(ctx) {
		return nil, ctx.Err()
	}
	defer t.probes.release()
	ctx, cancel := context.WithTimeout(ctx, callLimit+opts.Timeout)
	defer cancel()
	return t.cfg.Backend.Dial(ctx, t.id, opts)
}

func dialFailure(err error) result {
	if podbridge.KindOf(err) == podbridge.ErrUnreachable {
		return result{outcome: refused, output: err.Error()}
	}
	return result{outcome: notRun, err: err}
}

var errTimeout = errors.New("context deadline exceeded")

func (t target) exec(ctx context.Context, command []plan.Text, timeout time.Duration) result {
	if !t.probes.acquire(ctx) {
		return result{outcome: notRun, err: ctx.Err()}
	}
	argv := make([]string, len(command))
	for i, arg := range command {
		argv[i] = arg.Reveal()
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	started, asked := make(chan struct{}), time.Now()
	t.jobs.Go(func() {
		began := retry.Await(ctx, started, callLimit)
		t.probes.release()
		if !began {
			cancel(nil)
		} else if timeout > 0 && retry.Sleep(ctx, t.timeoutAfter(asked, timeout)) {
			cancel(errTimeout)
		}
	})

	var out output
	code, err := t.cfg.Backend.Exec(ctx, t.id, t.run.Container, argv, backend.Streams{Stdout: &out, Stderr: &out, Started: started})
	switch {
	case err == nil && code == 0:
		return result{}
	case errors.Is(context.Cause(ctx), errTimeout):
		// Printing a plan.Text redacts it if it is secret.
		shown := strings.Trim(fmt.Sprint(command), "[]")
		return result{outcome: silent, output: fmt.Sprintf("command timed out: %q timed out after %s", shown, timeout)}
	case err == nil:
		return result{outcome: failed, output: out.String(), err: fmt.Errorf("the command exited with %d", code)}
	}
	select {
	case <-started:
		return result{outcome: unseen, err: err}
	default:
		return result{outcome: notRun, err: err}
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
