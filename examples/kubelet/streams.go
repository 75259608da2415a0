package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/virtual-kubelet/virtual-kubelet/node/api"
	"github.com/virtual-kubelet/virtual-kubelet/node/nodeutil"
	"k8s.io/apiserver/pkg/server/dynamiccertificates"
	"k8s.io/client-go/kubernetes"
	utilexec "k8s.io/utils/exec"

	"github.com/podbridge/podbridge/backend"
)

// kubeletAPI serves kubectl logs and kubectl exec. Attach, port-forward and
// stats are answered with errors.
func kubeletAPI(p podProvider) http.Handler {
	return tailZero(api.PodHandler(api.PodHandlerConfig{
		GetContainerLogs:  logs(p),
		RunInContainer:    exec(p),
		StreamIdleTimeout: 4 * time.Hour, // A kubelet's. The default would cut a quiet shell off after 30 s.
	}, false))
}

// guard lets through those whom a kubelet would: callers with a client
// certificate or a token, whom the API server allows to use nodes/proxy.
func guard(o *options, client kubernetes.Interface, h http.Handler) (http.Handler, error) {
	if o.clientCA == "" {
		return h, nil // options.check has seen to it that this is loopback.
	}
	ca, err := dynamiccertificates.NewDynamicCAContentFromFile("client-ca", o.clientCA)
	if err != nil {
		return nil, fmt.Errorf("--client-ca: %w", err)
	}
	auth, err := nodeutil.WebhookAuth(client, o.node, func(c *nodeutil.WebhookAuthConfig) error {
		c.AuthnConfig.ClientCertificateCAContentProvider = ca
		return nil
	})
	if err != nil {
		return nil, err
	}
	return nodeutil.WithAuth(auth, h), nil
}

func logs(p podProvider) api.ContainerLogsHandlerFunc {
	return func(ctx context.Context, namespace, pod, container string, o api.ContainerLogOpts) (io.ReadCloser, error) {
		if o.SinceSeconds > 0 {
			o.SinceTime = time.Now().Add(-time.Duration(o.SinceSeconds) * time.Second)
		}
		return p.Logs(ctx, namespace, pod, container, backend.LogOptions{
			Tail: o.Tail, LimitBytes: int64(o.LimitBytes), Since: o.SinceTime,
			Timestamps: o.Timestamps, Follow: o.Follow, Previous: o.Previous,
		})
	}
}

// tailZero honours --tail=0, which virtual-kubelet takes for "the whole log".
func tailZero(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if q := r.URL.Query(); strings.HasPrefix(r.URL.Path, "/containerLogs/") && q.Get("tailLines") == "0" {
			if q.Get("follow") != "true" {
				return
			}
			q.Del("sinceSeconds")
			q.Set("sinceTime", time.Now().Format(time.RFC3339Nano))
			r.URL.RawQuery = q.Encode()
		}
		next.ServeHTTP(w, r)
	})
}

func exec(p podProvider) api.ContainerExecHandlerFunc {
	return func(ctx context.Context, namespace, pod, container string, argv []string, attach api.AttachIO) error {
		code, err := p.Exec(ctx, namespace, pod, container, argv, backend.Streams{
			Stdin: attach.Stdin(), Stdout: attach.Stdout(), Stderr: attach.Stderr(),
			TTY: attach.TTY(), Resize: sizes(ctx, attach.Resize()),
		})
		if err != nil || code == 0 {
			return err
		}
		// Only this type, unwrapped, carries an exit code to kubectl.
		return utilexec.CodeExitError{Code: code, Err: fmt.Errorf("exit code %d", code)}
	}
}

func sizes(ctx context.Context, in <-chan api.TermSize) <-chan backend.TerminalSize {
	if in == nil {
		return nil
	}
	out := make(chan backend.TerminalSize)
	go func() {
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
	}()
	return out
}
