package hyperclient

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/docker/docker/api/types/container"
	"golang.org/x/sync/errgroup"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/hyper/internal/layout"
	"github.com/podbridge/podbridge/hyper/internal/podstate"
)

// Get implements backend.Backend. It always asks the engine afresh.
func (c *Client) Get(ctx context.Context, id podbridge.Identity) (backend.Workload, error) {
	e := c.engine()
	state, err := e.load(ctx, id)
	if err != nil {
		return backend.Workload{}, err
	}
	if len(state.Containers) == 0 && c.owns(id) {
		if volumes, err := e.volumes(ctx, ofPod(id)); err != nil || len(volumes) > 0 {
			return backend.Workload{Identity: id, Incomplete: err == nil}, err
		}
	}
	if len(state.Containers) == 0 {
		return backend.Workload{}, notFound(id)
	}
	return e.workload(ctx, id, state)
}

func (e engine) workload(ctx context.Context, id podbridge.Identity, state podstate.State) (backend.Workload, error) {
	var err error
	state.Messages, err = e.messages(ctx, id, state)
	if err != nil {
		return backend.Workload{}, err
	}
	seen, due := podstate.Observe(state), podstate.Next(state)
	e.recallExits(ctx, state, seen.Containers)
	return backend.Workload{
		Identity:      id,
		Observation:   seen,
		NeedsAdvance:  len(e.memory.due(id, due.Steps)) > 0,
		Incomplete:    state.Incomplete(),
		Duties:        state.Duties(),
		AwaitsRelease: due.Release,
		AwaitsRestart: due.Restarts,
	}, nil
}

// List implements backend.Backend. It costs two requests, and more only for the pods
// that have changed.
func (c *Client) List(ctx context.Context) ([]backend.Workload, error) {
	e, when := c.engine(), span{from: time.Now()}
	summaries, err := e.containers(ctx, c.ofNode())
	if err != nil {
		return nil, err
	}
	when.to = time.Now()
	volumes, err := e.volumes(ctx, c.ofNode())
	if err != nil {
		return nil, err
	}
	pods := map[podbridge.Identity][]container.Summary{}
	for _, s := range summaries {
		if id, ok := c.identify(s.Labels); ok {
			pods[id] = append(pods[id], s)
		}
	}
	c.memory.keep(pods)
	workloads, err := e.observeAll(ctx, pods, when)
	if err != nil {
		return nil, err
	}
	for _, v := range volumes {
		// Volumes go last, so a Delete that was cut short may have left only these.
		if id, ok := c.identify(v.Labels); ok && pods[id] == nil {
			pods[id], workloads = []container.Summary{}, append(workloads, backend.Workload{Identity: id, Incomplete: true})
		}
	}
	slices.SortFunc(workloads, func(a, b backend.Workload) int {
		x, y := a.Identity, b.Identity
		return cmp.Or(cmp.Compare(x.Namespace, y.Namespace), cmp.Compare(x.Name, y.Name), cmp.Compare(x.UID, y.UID))
	})
	return workloads, nil
}

func (c *Client) identify(labels map[string]string) (podbridge.Identity, bool) {
	id, ok := podbridge.IdentityFromLabels(labels)
	return id, ok && c.owns(id)
}

func (e engine) observeAll(ctx context.Context, pods map[podbridge.Identity][]container.Summary, when span) ([]backend.Workload, error) {
	workloads, n := make([]backend.Workload, len(pods)), 0
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallel)
	for id, summaries := range pods {
		w, cached := &workloads[n], false
		n++
		*w, cached = e.memory.recall(id, summaries, when)
		if cached {
			continue
		}
		group.Go(func() error {
			state, err := e.read(ctx, id, summaries)
			if err != nil || len(state.Containers) == 0 {
				return err
			}
			*w, err = e.workload(ctx, id, state)
			if err == nil {
				e.memory.remember(*w, state, summaries, when)
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(workloads, func(w backend.Workload) bool { return w.Identity == podbridge.Identity{} }), nil
}

// load returns a pod's state, with no containers if it has none or is not this node's.
func (e engine) load(ctx context.Context, id podbridge.Identity) (podstate.State, error) {
	if !e.owns(id) {
		return podstate.State{}, nil
	}
	summaries, err := e.containers(ctx, ofPod(id))
	if err != nil {
		return podstate.State{}, err
	}
	return e.read(ctx, id, summaries)
}

// loadExisting is load, with an error for a pod that has no containers.
func (e engine) loadExisting(ctx context.Context, id podbridge.Identity) (podstate.State, error) {
	state, err := e.load(ctx, id)
	if err == nil && len(state.Containers) == 0 {
		err = notFound(id)
	}
	return state, err
}

// after returns a pod's state once steps have been taken, or loads it if there were
// none. It inspects only the steps' containers: under the pod's lock the others can
// end or be restarted by the engine, as they could just after a full look.
func (e engine) after(ctx context.Context, id podbridge.Identity, state podstate.State, steps []podstate.Step) (podstate.State, error) {
	if len(steps) == 0 {
		return e.load(ctx, id)
	}
	state.Containers = slices.Clone(state.Containers)
	for i := range state.Containers {
		c := &state.Containers[i]
		if !slices.ContainsFunc(steps, func(s podstate.Step) bool { return s.ID == c.ID }) {
			continue
		}
		var err error
		*c, err = e.inspect(ctx, c.ID)
		if podbridge.KindOf(err) == podbridge.ErrNotFound {
			return e.load(ctx, id)
		} else if err != nil {
			return podstate.State{}, err
		}
	}
	return state, nil
}

// read inspects the listed containers. The list may be from the middle of a Create
// or a Delete, so a container counts as missing only if a second list agrees.
func (e engine) read(ctx context.Context, id podbridge.Identity, summaries []container.Summary) (podstate.State, error) {
	for range 10 {
		state := podstate.State{HyperSh: e.cfg.hyperSh()}
		for _, s := range summaries {
			if c, err := e.inspect(ctx, s.ID); err == nil {
				state.Containers = append(state.Containers, c)
			} else if unlessGone(err) != nil {
				return podstate.State{}, err
			}
		}
		if len(summaries) == 0 || layout.Whole(state.Containers) {
			return state, nil
		}
		var err error
		summaries, err = e.containers(ctx, ofPod(id))
		if err != nil {
			return podstate.State{}, err
		}
		if slices.EqualFunc(state.Containers, summaries, func(c container.InspectResponse, s container.Summary) bool { return c.ID == s.ID }) {
			return state, nil
		}
	}
	return podstate.State{}, podbridge.Errorf(podbridge.ErrTransient, "the containers of pod %s keep changing", id)
}
