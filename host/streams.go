package host

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/virtual-kubelet/virtual-kubelet/node/api"
	utilexec "k8s.io/utils/exec"

	"github.com/podbridge/podbridge/backend"
)

// A logRequest holds what virtual-kubelet does not tell a provider about a request for logs.
type logRequest struct {
	// tailZero is set for --tail=0, which virtual-kubelet takes for "the whole log".
	tailZero bool
	// sendHeader tells the caller that the log is open, though it may stay silent.
	sendHeader func()
}

type logRequestKey struct{}

func withLogRequest(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		tail, err := strconv.Atoi(r.URL.Query().Get("tailLines"))
		request := logRequest{
			tailZero:   err == nil && tail == 0,
			sendHeader: func() { _ = http.NewResponseController(w).Flush() },
		}
		next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), logRequestKey{}, request)))
	})
}

// GetContainerLogs serves kubectl logs. Only behind the handler that [Provider.NodeOpt]
// sets can it tell --tail=0 from no --tail.
func (p *Provider) GetContainerLogs(ctx context.Context, namespace, pod, container string, o api.ContainerLogOpts) (io.ReadCloser, error) {
	request, known := ctx.Value(logRequestKey{}).(logRequest)
	if request.tailZero && !o.Follow {
		return http.NoBody, nil
	}
	opts := backend.LogOptions{
		Tail: o.Tail, NoHistory: request.tailZero, LimitBytes: int64(o.LimitBytes), Since: o.SinceTime,
		Timestamps: o.Timestamps, Follow: o.Follow, Previous: o.Previous,
	}
	if o.SinceSeconds > 0 {
		opts.Since = time.Now().Add(-time.Duration(o.SinceSeconds) * time.Second)
	}
	log, err := p.runner.Logs(ctx, namespace, pod, container, opts)
	if err == nil && known && o.Follow {
		request.sendHeader()
	}
	return log, err
}

// RunInContainer serves kubectl exec and kubectl cp.
func (p *Provider) RunInContainer(ctx context.Context, namespace, pod, container string, argv []string, attach api.AttachIO) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	code, err := p.runner.Exec(ctx, namespace, pod, container, argv, streams(ctx, attach))
	if err != nil || code == 0 {
		return err
	}
	// Only this type, unwrapped, carries an exit code to kubectl.
	return utilexec.CodeExitError{Code: code, Err: fmt.Errorf("exit code %d", code)}
}

// AttachToContainer serves kubectl attach, and the terminal of kubectl run and kubectl debug.
func (p *Provider) AttachToContainer(ctx context.Context, namespace, pod, container string, attach api.AttachIO) error {
	if p.local == nil {
		return brokerLacks("attach")
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	return p.local.Attach(ctx, namespace, pod, container, streams(ctx, attach))
}

func streams(ctx context.Context, attach api.AttachIO) backend.Streams {
	s := backend.Streams{Stdin: attach.Stdin(), Stdout: attach.Stdout(), Stderr: attach.Stderr(), TTY: attach.TTY()}
	if in := attach.Resize(); in != nil {
		out := make(chan backend.TerminalSize)
		go forwardSizes(ctx, in, out)
		s.Resize = out
	}
	return s
}

func forwardSizes(ctx context.Context, in <-chan api.TermSize, out chan<- backend.TerminalSize) {
	for {
		select {
		case size := <-in:
			if size == (api.TermSize{}) {
				return // virtual-kubelet sends these without end once the caller has no more.
			}
			select {
			case out <- backend.TerminalSize(size):
			case <-ctx.Done():
			}
		case <-ctx.Done():
			return
		}
	}
}
