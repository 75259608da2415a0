package host

import (
	"context"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/cri-streaming/pkg/streaming/portforward"

	"github.com/podbridge/podbridge"
)

// drainTimeout is how long a pod may stay silent once the caller has nothing more to send.
// A stream does not tell whether its caller still listens.
const drainTimeout = 30 * time.Second

// servePortForward uses a kubelet's own code. virtual-kubelet's swaps its two timeouts, and
// forwards no port over a plain websocket.
func (p *Provider) servePortForward(w http.ResponseWriter, r *http.Request) {
	namespace, pod := r.PathValue("namespace"), r.PathValue("pod")
	opts, err := portforward.NewV4Options(r)
	if err == nil {
		// After the upgrade, kubectl would say nothing until its first connection.
		err = p.checkForwarding(r.Context(), namespace, pod)
	}
	if err != nil {
		// kubectl reads the answer as a Status, and would find plain text with a colon empty.
		status := apierrors.NewBadRequest(err.Error()).Status()
		status.APIVersion, status.Kind = "v1", "Status"
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(http.StatusBadRequest)
		_ = json.NewEncoder(w).Encode(status)
		return
	}
	to := forwarder{r.Context(), p, namespace}
	portforward.ServePortForward(w, r, to, pod, "", opts, streamIdleTimeout, streamCreationTimeout, portforward.SupportedProtocols)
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

// checkForwarding finds out whether the back end, with its settings, connects to this pod.
// The request names no port yet, so it tries one that nothing uses, and not for long.
func (p *Provider) checkForwarding(ctx context.Context, namespace, pod string) error {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	conn, err := p.dial(ctx, namespace, pod, 1)
	if err == nil {
		_ = conn.Close()
	} else if podbridge.KindOf(err) == podbridge.ErrUnsupported {
		return err
	}
	return nil
}

func (p *Provider) dial(ctx context.Context, namespace, pod string, port int32) (net.Conn, error) {
	if p.local == nil {
		return nil, brokerLacks("port forwarding")
	}
	return p.local.Dial(ctx, namespace, pod, port)
}

// PortForward serves one connection of kubectl port-forward, to the pod's loopback.
func (p *Provider) PortForward(ctx context.Context, namespace, pod string, port int32, stream io.ReadWriteCloser) error {
	conn, err := p.dial(ctx, namespace, pod, port)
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
