package provider

import (
	"context"
	"io"
	"math"
	"net"

	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/lifecycle"
	"github.com/podbridge/podbridge/internal/podspec"
)

// Logs returns a container's log, which the caller closes. The error is
// podbridge.ErrUnsupported if the back end is no backend.Logger.
func (p *Provider) Logs(ctx context.Context, namespace, pod, container string, opts backend.LogOptions) (io.ReadCloser, error) {
	id, st, err := findWorkload[backend.Logger](ctx, p, namespace, pod, &container, "serves no logs")
	if err != nil {
		return nil, err
	}
	if st.State.Waiting != nil && st.LastTerminationState.Terminated != nil && p.node.Runtime {
		// While a container waits to restart, its latest run is the previous one too.
		opts.Previous = false
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.logs(ctx, id, container, opts)
}

func (p *Provider) logs(ctx context.Context, id podbridge.Identity, container string, opts backend.LogOptions) (io.ReadCloser, error) {
	return call(ctx, p, "Logs", func(ctx context.Context, b backend.Logger) (io.ReadCloser, error) {
		return b.Logs(ctx, id, container, opts)
	})
}

// Exec runs argv in a container and returns its exit code. The error is
// podbridge.ErrUnsupported if the back end is no backend.Execer.
func (p *Provider) Exec(ctx context.Context, namespace, pod, container string, argv []string, streams backend.Streams) (int, error) {
	if len(argv) == 0 {
		return 0, podbridge.Errorf(podbridge.ErrInvalid, "there is no command to run")
	}
	id, _, err := findWorkload[backend.Execer](ctx, p, namespace, pod, &container, "can't run commands in containers")
	if err != nil {
		return 0, err
	}
	return reach{p}.Exec(ctx, id, container, argv, streams)
}

// Attach connects the streams to a container's own process, until it or ctx ends. The
// error is podbridge.ErrUnsupported if the back end is no backend.Attacher.
func (p *Provider) Attach(ctx context.Context, namespace, pod, container string, streams backend.Streams) error {
	id, _, err := findWorkload[backend.Attacher](ctx, p, namespace, pod, &container, "can't attach to containers")
	if err != nil {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	return change(ctx, p, "Attach", func(ctx context.Context, b backend.Attacher) error { return b.Attach(ctx, id, container, streams) })
}

// Dial connects to a TCP port of a pod, for port forwarding. Like a kubelet, it dials the
// pod's loopback, where the back end can reach that. The caller closes the connection.
// The error is podbridge.ErrUnsupported if the back end is no backend.Dialer.
func (p *Provider) Dial(ctx context.Context, namespace, pod string, port int32) (net.Conn, error) {
	if port < 1 || port > math.MaxUint16 {
		return nil, podbridge.Errorf(podbridge.ErrInvalid, "%d is not a port", port)
	}
	id, _, err := findWorkload[backend.Dialer](ctx, p, namespace, pod, nil, "can't connect to pods' ports")
	if err != nil {
		return nil, err
	}
	return reach{p}.Dial(ctx, id, backend.DialOptions{Host: "localhost", Port: port})
}

// Stats returns what each running container of a pod uses. The error is
// podbridge.ErrUnsupported if the back end is no backend.StatsReader.
func (p *Provider) Stats(ctx context.Context, namespace, pod string) ([]backend.ContainerStats, error) {
	return measure(ctx, p, namespace, pod, "Stats", "does not measure containers", backend.StatsReader.Stats)
}

// Traffic returns what a pod has received and sent. The error is podbridge.ErrUnsupported if the
// back end is no backend.TrafficReader.
func (p *Provider) Traffic(ctx context.Context, namespace, pod string) ([]backend.Traffic, error) {
	return measure(ctx, p, namespace, pod, "Traffic", "does not count traffic", backend.TrafficReader.Traffic)
}

// measure calls a method of the ability A for a pod's workload. It takes the lock.
func measure[A, T any](ctx context.Context, p *Provider, namespace, pod, operation, lack string, method func(A, context.Context, podbridge.Identity) (T, error)) (none T, _ error) {
	id, _, err := findWorkload[A](ctx, p, namespace, pod, nil, lack)
	if err != nil {
		return none, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	return call(ctx, p, operation, func(ctx context.Context, ability A) (T, error) { return method(ability, ctx, id) })
}

// reach is the way to containers, for probes, hooks and kubectl. Its methods take the lock.
type reach struct{ p *Provider }

func (r reach) Exec(ctx context.Context, id podbridge.Identity, container string, argv []string, streams backend.Streams) (code int, err error) {
	r.p.mu.Lock()
	defer r.p.mu.Unlock()
	err = change(ctx, r.p, "Exec", func(ctx context.Context, b backend.Execer) error {
		code, err = b.Exec(ctx, id, container, argv, streams)
		return err
	})
	return code, err
}

func (r reach) Dial(ctx context.Context, id podbridge.Identity, opts backend.DialOptions) (net.Conn, error) {
	r.p.mu.Lock()
	defer r.p.mu.Unlock()
	return call(ctx, r.p, "Dial", func(ctx context.Context, b backend.Dialer) (net.Conn, error) { return b.Dial(ctx, id, opts) })
}

// findWorkload returns the identity of a pod's workload, on a back end with the ability A. If
// container is not nil, the pod must have a container of that name, whose status is returned too.
// It takes the lock.
func findWorkload[A any](ctx context.Context, p *Provider, namespace, name string, container *string, lack string) (id podbridge.Identity, st *v1.ContainerStatus, err error) {
	if !has[A](p.backend) {
		return id, nil, podbridge.Errorf(podbridge.ErrUnsupported, "this node's back end %s", lack)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	e, err := p.find(ctx, namespace, name)
	if err != nil {
		return id, nil, err
	}
	switch pod := e.Object; {
	case pod == nil:
		return e.ID, &v1.ContainerStatus{}, nil
	case container != nil && podspec.Container(&pod.Spec, *container) == nil:
		err = podbridge.Errorf(podbridge.ErrNotFound, "pod %s has no container %q", e.ID, *container)
	case e.State() == lifecycle.Starting && e.Workload == nil && pod.Status.Reason != "":
		err = podbridge.Errorf(podbridge.ErrInvalid, "pod %s is waiting to start: %s", e.ID, pod.Status.Reason)
	}
	return e.ID, podspec.ContainerStatus(&e.Object.Status, ptr.Deref(container, "")), err
}
