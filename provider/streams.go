package provider

import (
	"context"
	"io"
	"math"
	"net"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
)

// Logs returns a container's log, which the caller closes. The error is
// podbridge.ErrUnsupported if the back end is no backend.Logger.
func (p *Provider) Logs(ctx context.Context, namespace, pod, container string, opts backend.LogOptions) (io.ReadCloser, error) {
	if _, ok := p.backend.(backend.Logger); !ok {
		return nil, unsupported("serves no logs")
	}
	id, err := p.findWorkload(ctx, namespace, pod, &container)
	if err != nil {
		return nil, err
	}
	return p.calls.Logs(ctx, id, container, opts)
}

// Exec runs argv in a container and returns its exit code. The error is
// podbridge.ErrUnsupported if the back end is no backend.Execer.
func (p *Provider) Exec(ctx context.Context, namespace, pod, container string, argv []string, streams backend.Streams) (int, error) {
	if _, ok := p.backend.(backend.Execer); !ok {
		return 0, unsupported("can't run commands in containers")
	}
	if len(argv) == 0 {
		return 0, podbridge.Errorf(podbridge.ErrInvalid, "there is no command to run")
	}
	id, err := p.findWorkload(ctx, namespace, pod, &container)
	if err != nil {
		return 0, err
	}
	return p.calls.Exec(ctx, id, container, argv, streams)
}

// Attach connects the streams to a container's own process, until it or ctx ends. The
// error is podbridge.ErrUnsupported if the back end is no backend.Attacher.
func (p *Provider) Attach(ctx context.Context, namespace, pod, container string, streams backend.Streams) error {
	if _, ok := p.backend.(backend.Attacher); !ok {
		return unsupported("can't attach to containers")
	}
	id, err := p.findWorkload(ctx, namespace, pod, &container)
	if err != nil {
		return err
	}
	return p.calls.Attach(ctx, id, container, streams)
}

// Dial connects to a TCP port of a pod, for port forwarding. Like a kubelet, it dials the
// pod's loopback, where the back end can reach that. The caller closes the connection.
// The error is podbridge.ErrUnsupported if the back end is no backend.Dialer.
func (p *Provider) Dial(ctx context.Context, namespace, pod string, port int32) (net.Conn, error) {
	if _, ok := p.backend.(backend.Dialer); !ok {
		return nil, unsupported("can't connect to pods' ports")
	}
	if port < 1 || port > math.MaxUint16 {
		return nil, podbridge.Errorf(podbridge.ErrInvalid, "%d is not a port", port)
	}
	id, err := p.findWorkload(ctx, namespace, pod, nil)
	if err != nil {
		return nil, err
	}
	return p.calls.Dial(ctx, id, backend.DialOptions{Host: "localhost", Port: port})
}

// Stats returns what each running container of a pod uses. The error is
// podbridge.ErrUnsupported if the back end is no backend.StatsReader.
func (p *Provider) Stats(ctx context.Context, namespace, pod string) ([]backend.ContainerStats, error) {
	if _, ok := p.backend.(backend.StatsReader); !ok {
		return nil, unsupported("does not measure containers")
	}
	id, err := p.findWorkload(ctx, namespace, pod, nil)
	if err != nil {
		return nil, err
	}
	return p.calls.Stats(ctx, id)
}

func unsupported(what string) error {
	return podbridge.Errorf(podbridge.ErrUnsupported, "this node's back end %s", what)
}

// findWorkload returns the identity of a pod's workload. If container is not nil, the pod
// must have a container of that name.
func (p *Provider) findWorkload(ctx context.Context, namespace, name string, container *string) (podbridge.Identity, error) {
	e, err := p.find(ctx, namespace, name)
	if err != nil {
		return podbridge.Identity{}, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case !e.claimed():
	case container != nil && containerPath(e.desired.pod.spec(), *container) == "":
		return e.id, podbridge.Errorf(podbridge.ErrNotFound, "pod %s has no container %q", e.id, *container)
	case e.state() == stateStarting && e.observed.workload == nil && e.reported.status.Reason != "":
		return e.id, podbridge.Errorf(podbridge.ErrInvalid, "pod %s is waiting to start: %s", e.id, e.reported.status.Reason)
	}
	return e.id, nil
}
