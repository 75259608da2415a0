package engineclient

import (
	"cmp"
	"context"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/docker/docker/api/types/container"
	"golang.org/x/sync/errgroup"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/clientkit"
	"github.com/podbridge/podbridge/internal/engine/layout"
	"github.com/podbridge/podbridge/internal/engine/podstate"
)

// maxMessage is how much a kubelet reads from the end of a termination message.
const maxMessage = 4096

// Get implements backend.Backend. It always asks the engine afresh.
func (c *Client) Get(ctx context.Context, id podbridge.Identity) (backend.Workload, error) {
	e, asked := c.engine(), time.Now()
	summaries, err := e.containersOf(ctx, id)
	if err != nil {
		return backend.Workload{}, err
	}
	if w, err := e.workload(ctx, summaries, asked); err != nil || w.Identity.Name != "" {
		return w, err
	}
	volumes, err := e.volumesOf(ctx, id)
	if err != nil || len(volumes) == 0 {
		return backend.Workload{}, cmp.Or(err, notFound(id))
	}
	stored, _ := podbridge.IdentityFromLabels(volumes[0].Labels) // The volume was chosen by them.
	return backend.Workload{Identity: stored, Incomplete: true}, nil
}

// List implements backend.Backend. It costs two requests, and more only for the pods that have changed.
func (c *Client) List(ctx context.Context) ([]backend.Workload, error) {
	e, asked := c.engine(), time.Now()
	summaries, err := e.containers(ctx, c.ofNode())
	if err != nil {
		return nil, err
	}
	volumes, err := e.volumes(ctx, c.ofNode())
	if err != nil {
		return nil, err
	}
	pods := map[podbridge.Identity][]container.Summary{}
	for _, s := range summaries {
		if id, ok := c.identify(s.Labels); ok {
			pods[clientkit.Unstamped(id)] = append(pods[clientkit.Unstamped(id)], s)
		}
	}
	c.memory.keep(pods)
	workloads, err := e.observeAll(ctx, pods, asked)
	if err != nil {
		return nil, err
	}
	for _, v := range volumes {
		// Volumes go last, so a Delete that was cut short may have left only these.
		if id, ok := c.identify(v.Labels); ok && pods[clientkit.Unstamped(id)] == nil {
			pods[clientkit.Unstamped(id)], workloads = []container.Summary{}, append(workloads, backend.Workload{Identity: id, Incomplete: true})
		}
	}
	slices.SortFunc(workloads, func(a, b backend.Workload) int {
		x, y := a.Identity, b.Identity
		return cmp.Or(cmp.Compare(x.Namespace, y.Namespace), cmp.Compare(x.Name, y.Name), cmp.Compare(x.UID, y.UID))
	})
	return workloads, nil
}

func (e engine) observeAll(ctx context.Context, pods map[podbridge.Identity][]container.Summary, asked time.Time) ([]backend.Workload, error) {
	workloads, n := make([]backend.Workload, len(pods)), 0
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallel)
	for _, summaries := range pods {
		w := &workloads[n]
		n++
		if known := e.memory.recall(identityOf(summaries)); known != nil && known.outline == outline(summaries) {
			*w = detached(known.workload)
			continue
		}
		group.Go(func() (err error) {
			*w, err = e.workload(ctx, summaries, asked)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(workloads, func(w backend.Workload) bool { return w.Identity.Name == "" }), nil
}

// workload inspects a pod's containers. It returns the zero value if all have gone.
func (e engine) workload(ctx context.Context, summaries []container.Summary, asked time.Time) (backend.Workload, error) {
	state, err := e.read(ctx, summaries)
	if err != nil || len(state.Containers) == 0 {
		return backend.Workload{}, err
	}
	w := backend.Workload{Identity: identityOf(summaries), Incomplete: state.Incomplete(), Duties: state.Duties()}
	messages, err := e.messages(ctx, w.Identity, state)
	if err != nil {
		return backend.Workload{}, err
	}
	w.Observation, w.Sandbox.Stopped = state.Observe(messages), state.Anchor == nil
	w.Observation.Unrouted = !e.cfg.Settings.Routed
	if sandbox := state.Sandbox; sandbox != nil {
		w.Sandbox = backend.Sandbox{Stopped: !sandbox.Running(), StartedAt: sandbox.StartedAt()}
		w.Observation.HostIP, w.Observation.IPs = e.hostIP(w.Observation.HostIP), e.podIPs(sandbox)
		w.Observation.Unrouted = w.Observation.Unrouted && !inHostNetwork(sandbox) && !inPodNetwork(sandbox)
	}
	e.memory.remember(w, state, summaries, asked)
	return w, nil
}

func inHostNetwork(sandbox *podstate.Container) bool {
	return sandbox.HostConfig != nil && sandbox.HostConfig.NetworkMode.IsHost()
}

// podIPs has the machine's address for a pod on its network, even if that became known only after the pod was made.
func (c *Client) podIPs(sandbox *podstate.Container) []string {
	ips := layout.Addresses(sandbox.InspectResponse)
	if len(ips) == 0 && inHostNetwork(sandbox) {
		return strings.Fields(c.hostIP(""))
	}
	return ips
}

// An endedRun tells a container's runs apart.
type endedRun struct{ container, finishedAt string }

// messages returns the termination messages of the containers that have ended, by ID. Each is
// read once. A status that is final can't get one later, so an engine that is away is an error.
func (e engine) messages(ctx context.Context, id podbridge.Identity, state podstate.State) (map[string]string, error) {
	var known map[endedRun]string
	e.memory.with(id, func(pod *podMemory) { known = pod.messages })
	kept, byID := map[endedRun]string{}, map[string]string{}
	for _, c := range state.Containers {
		if state.Sandbox == nil || c.HostConfig == nil || c.Running() || c.StartedAt().IsZero() {
			continue
		}
		file, run := layout.MessageMount(c.HostConfig.Mounts), endedRun{c.ID, c.State.FinishedAt}
		text, ok := known[run]
		if !ok && file != nil {
			var err error
			text, err = e.download(ctx, state.Sandbox.ID, path.Join(layout.VolumeRoot, layout.PodVolume, file.Subpath), maxMessage)
			if outOfReach(err) {
				return nil, err
			} else if clientkit.IgnoreNotFound(err) != nil {
				text = "Error on reading termination log: " + err.Error()
			}
		}
		kept[run], byID[c.ID] = text, text
	}
	if len(kept)+len(known) > 0 {
		e.memory.with(id, func(pod *podMemory) { pod.messages = kept })
	}
	return byID, nil
}

// load returns the state of a pod that exists.
func (e engine) load(ctx context.Context, id podbridge.Identity) (podstate.State, error) {
	summaries, err := e.containersOf(ctx, id)
	if err != nil {
		return podstate.State{}, err
	}
	state, err := e.read(ctx, summaries)
	if err == nil && len(state.Containers) == 0 {
		err = notFound(id)
	}
	return state, err
}

// read inspects the listed containers, and leaves out those that have gone since.
func (e engine) read(ctx context.Context, summaries []container.Summary) (podstate.State, error) {
	inspected := make([]container.InspectResponse, len(summaries))
	err := each(summaries, func(i int, s container.Summary) (err error) {
		inspected[i], err = e.inspect(ctx, s.ID)
		return clientkit.IgnoreNotFound(err)
	})
	return podstate.Read(inspected, e.cfg.hyperSh()), err
}
