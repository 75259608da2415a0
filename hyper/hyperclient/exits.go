package hyperclient

import (
	"context"
	"errors"
	"io"
	"path"
	"slices"
	"strconv"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/events"
	"github.com/docker/docker/api/types/filters"
	"github.com/docker/docker/client"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/hyper/internal/layout"
	"github.com/podbridge/podbridge/hyper/internal/podstate"
	"github.com/podbridge/podbridge/status"
)

// maxMessage is how much a kubelet reads from the end of a termination message.
const maxMessage = 4096

// An endedRun tells a container's runs apart.
type endedRun struct{ container, finishedAt string }

// messages returns the termination messages of the containers that have ended, by ID. Each is
// read once. A status that is final can't get one later, so an engine that is away is an error.
func (e engine) messages(ctx context.Context, id podbridge.Identity, state podstate.State) (map[string]string, error) {
	sandbox := state.Sandbox()
	var known map[endedRun]string
	e.memory.with(id, func(pod *podMemory) { known = pod.messages })
	kept, byID := map[endedRun]string{}, map[string]string{}
	for i := range state.Containers {
		c := &state.Containers[i]
		if sandbox == nil || c.HostConfig == nil || c.State.Status != container.StateExited && c.State.Status != container.StateRestarting {
			continue
		}
		file, run := layout.MessageMount(c.HostConfig.Mounts), endedRun{c.ID, c.State.FinishedAt}
		text, ok := known[run]
		if !ok && file != nil {
			var err error
			text, err = e.download(ctx, sandbox.ID, path.Join(layout.VolumeRoot, layout.PodVolume, file.Subpath), maxMessage)
			if outOfReach(err) {
				return nil, err
			} else if unlessGone(err) != nil {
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

// recallExits fills in how the run before ended, for containers that are used again. The
// engine restarts one within 100 ms and then clears its exit code and OOM flag, so only
// its last 256 events still tell. A status is right without, so a failure is no error.
func (e engine) recallExits(ctx context.Context, state podstate.State, seen []status.Container) {
	for i := range state.Containers {
		c := &state.Containers[i]
		if state.HyperSh || layout.Restarts(c) == 0 || state.Duties().Has(podbridge.DutyRestarts) {
			continue
		}
		at := slices.IndexFunc(seen, func(s status.Container) bool { return s.Name == c.Config.Labels[layout.Container] })
		if at < 0 || seen[at].State != status.Running || c.State.Status != container.StateRunning {
			continue
		}
		if last, err := once(ctx, e, "get events", func(ctx context.Context, api *client.Client) (status.Exit, error) {
			return lastExit(ctx, api, c.ID, c.State.StartedAt)
		}); err == nil && last.Code != nil {
			seen[at].Last = &last
		}
	}
}

// lastExit has no code if the events are gone.
func lastExit(ctx context.Context, api *client.Client, id, until string) (status.Exit, error) {
	// If its clock was set back, the engine waits for that time to come.
	ctx, cancel := context.WithTimeout(ctx, longestWait)
	defer cancel()
	filter := filters.NewArgs(filters.Arg("container", id))
	for _, action := range []events.Action{events.ActionStart, events.ActionOOM, events.ActionDie} {
		filter.Add("event", string(action))
	}
	messages, ended := api.Events(ctx, events.ListOptions{Since: "1", Until: until, Filters: filter})
	for exit := (status.Exit{}); ; {
		select {
		case m := <-messages:
			noteEvent(&exit, &m)
		case err := <-ended:
			if errors.Is(err, io.EOF) {
				err = nil
			}
			return exit, err
		}
	}
}

func noteEvent(exit *status.Exit, m *events.Message) {
	at := time.Unix(0, m.TimeNano).UTC()
	switch code, err := strconv.ParseInt(m.Actor.Attributes["exitCode"], 10, 32); {
	case m.Action == events.ActionStart:
		*exit = status.Exit{StartedAt: at}
	case m.Action == events.ActionOOM:
		exit.Reason = "OOMKilled"
	case err == nil:
		exit.Code, exit.FinishedAt = ptr.To(int32(code)), at
	}
}
