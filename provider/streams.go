package provider

import (
	"context"
	"io"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
)

// Logs returns a container's log, which the caller closes. The error is
// podbridge.ErrUnsupported if the back end is no backend.Logger.
func (p *Provider) Logs(ctx context.Context, namespace, pod, container string, opts backend.LogOptions) (io.ReadCloser, error) {
	logger, ok := p.backend.(backend.Logger)
	if !ok {
		return nil, podbridge.Errorf(podbridge.ErrUnsupported, "this node's back end serves no logs")
	}
	id, err := p.findContainer(ctx, namespace, pod, container)
	if err != nil {
		return nil, err
	}
	return logger.Logs(ctx, id, container, opts)
}

// Exec runs argv in a container and returns its exit code. The error is
// podbridge.ErrUnsupported if the back end is no backend.Execer.
func (p *Provider) Exec(ctx context.Context, namespace, pod, container string, argv []string, streams backend.Streams) (int, error) {
	execer, ok := p.backend.(backend.Execer)
	if !ok {
		return 0, podbridge.Errorf(podbridge.ErrUnsupported, "this node's back end can't run commands in containers")
	}
	if len(argv) == 0 {
		return 0, podbridge.Errorf(podbridge.ErrInvalid, "there is no command to run")
	}
	id, err := p.findContainer(ctx, namespace, pod, container)
	if err != nil {
		return 0, err
	}
	return execer.Exec(ctx, id, container, argv, streams)
}

// findContainer returns the identity of the workload that has the container.
func (p *Provider) findContainer(ctx context.Context, namespace, name, container string) (podbridge.Identity, error) {
	e, err := p.find(ctx, namespace, name)
	if err != nil {
		return podbridge.Identity{}, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	named := func(c v1.Container) bool { return c.Name == container }
	switch {
	case e.pod == nil:
	case !slices.ContainsFunc(e.pod.Spec.Containers, named) && !slices.ContainsFunc(e.pod.Spec.InitContainers, named):
		return e.id, podbridge.Errorf(podbridge.ErrNotFound, "pod %s has no container %q", e.id, container)
	case e.live() && e.absent && e.shown.Reason != "":
		return e.id, podbridge.Errorf(podbridge.ErrInvalid, "container %q of pod %s is waiting to start: %s", container, e.id, e.shown.Reason)
	}
	return e.id, nil
}
