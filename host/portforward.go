package host

import (
	"context"
	"io"
	"net/http"
	"time"

	"k8s.io/cri-streaming/pkg/streaming/portforward"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
)

// drainTimeout is how long a pod may stay silent once the caller has nothing more to send.
// A stream does not tell whether its caller still listens.
const drainTimeout = 30 * time.Second

// servePortForward uses a kubelet's own code. virtual-kubelet's swaps its two timeouts, and
// forwards no port over a plain websocket.
func (p *Provider) servePortForward(w http.ResponseWriter, r *http.Request) {
	opts, err := portforward.NewV4Options(r)
	if err == nil {
		// After the upgrade, kubectl would say nothing until its first connection.
		err = p.canForward()
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	to := forwarder{r.Context(), p, r.PathValue("namespace")}
	portforward.ServePortForward(w, r, to, r.PathValue("pod"), "", opts, streamIdleTimeout, streamCreationTimeout, portforward.SupportedProtocols)
}

// A forwarder ends its connections with the request, since the library's context never ends.
type forwarder struct {
	request   context.Context
	provider  *Provider
	namespace string
}

func (f forwarder) PortForward(_ context.Context, pod, _ string, port int32, stream io.ReadWriteCloser) error {
	return f.provider.PortForward(f.request, f.namespace, pod, port, stream)
}

func (p *Provider) canForward() error {
	if p.local == nil {
		return brokerLacks("port forwarding")
	}
	if _, ok := p.backend.(backend.Dialer); !ok {
		return podbridge.Errorf(podbridge.ErrUnsupported, "this node's back end can't forward ports")
	}
	return nil
}

// PortForward serves one connection of kubectl port-forward, to the pod's loopback.
func (p *Provider) PortForward(ctx context.Context, namespace, pod string, port int32, stream io.ReadWriteCloser) error {
	if err := p.canForward(); err != nil {
		return err
	}
	conn, err := p.local.Dial(ctx, namespace, pod, port)
	if err != nil {
		return err
	}
	defer conn.Close()
	splice(ctx, stream, conn)
	return nil
}

// splice copies both ways until the pod has finished. A broken connection is no error,
// since kubectl would end all of its forwards for one.
func splice(ctx context.Context, caller, pod io.ReadWriter) {
	sent, received := make(chan struct{}), make(chan struct{})
	activity := make(activityWriter, 1)
	go func() {
		_, _ = io.Copy(pod, caller)
		if half, ok := pod.(interface{ CloseWrite() error }); ok {
			_ = half.CloseWrite()
		}
		close(sent)
	}()
	go func() {
		_, _ = io.Copy(caller, io.TeeReader(pod, activity))
		close(received)
	}()
	var silence <-chan time.Time
	for {
		select {
		case <-sent:
			sent, silence = nil, time.After(drainTimeout)
		case <-activity:
			if silence != nil {
				silence = time.After(drainTimeout)
			}
		case <-silence:
			return
		case <-received:
			return
		case <-ctx.Done():
			return
		}
	}
}

// An activityWriter signals that it was written to.
type activityWriter chan struct{}

func (a activityWriter) Write(data []byte) (int, error) {
	select {
	case a <- struct{}{}:
	default:
	}
	return len(data), nil
}
