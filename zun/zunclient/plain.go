package zunclient

import (
	"net/url"
	"slices"
	"strings"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/status"
	"github.com/podbridge/podbridge/zun"
	"github.com/podbridge/podbridge/zun/internal/record"
)

// A plain is one of this node's plain containers.
type plain struct {
	zun.PlainState
	id     podbridge.Identity
	record record.Plain
	// abandoned is set for a row that Zun wrote before it gave up on the create request.
	// It runs nothing, and only an administrator can delete it.
	abandoned bool
}

func (p *plain) UnmarshalJSON(data []byte) error {
	err := p.PlainState.UnmarshalJSON(data)
	p.id, _ = podbridge.IdentityFromLabels(p.Labels)
	p.record = record.Read(p.Labels)
	return err
}

func (p plain) path(action string) string { return "containers/" + url.PathEscape(p.UUID) + action }

func (p plain) askedTo(action string) bool {
	return slices.ContainsFunc(p.Actions, func(a zun.Action) bool { return a.Action == action })
}

// started reports whether the container has run, or is about to.
func (p plain) started() bool {
	return p.askedTo("start") || !slices.Contains([]string{"Creating", "Created", "Error", "Deleting"}, p.Status)
}

// markedStopped reports whether the container must not start again.
func (p plain) markedStopped() bool { return strings.HasSuffix(p.Name, record.StoppedSuffix) }

// complete reports whether a Create has nothing left to do.
func (p plain) complete() bool { return p.started() || p.markedStopped() }

// startable reports whether a Create can still make the container run.
func (p plain) startable() bool {
	return (p.Status == "Creating" || p.Status == "Created") && !p.askedTo("delete")
}

// unscheduled reports whether Zun is still reading the create request, or broke off.
func (p plain) unscheduled() bool { return p.Status == "Creating" && len(p.Actions) == 0 }

// queued reports whether the compute host has yet to finish the latest start or stop.
func (p plain) queued() bool {
	return len(p.Actions) > 0 && p.Actions[0].FinishTime == "" && p.Actions[0].Action != "create" && p.Actions[0].Action != "delete"
}

// observe also returns the container's own part of the observation.
func (p plain) observe() (status.Observation, status.Container) {
	seen := zun.ObservePlain(p.PlainState)
	return seen, seen.Containers[0]
}

// withoutAbandoned returns the containers that the client can do something about.
func withoutAbandoned(twins []plain) []plain {
	return slices.DeleteFunc(slices.Clone(twins), func(one plain) bool { return one.abandoned })
}

// primary returns the container that stands for its pod: the oldest of those that have
// come furthest, so that clients that race agree on it.
func primary(twins []plain) (plain, bool) {
	twins = withoutAbandoned(twins)
	for _, reached := range []func(plain) bool{plain.started, plain.markedStopped, plain.startable, func(plain) bool { return true }} {
		if i := slices.IndexFunc(twins, reached); i >= 0 {
			return twins[i], true
		}
	}
	return plain{}, false
}
