package zun

import (
	"cmp"
	"encoding/json"
	"strings"
	"time"

	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/status"
	"github.com/podbridge/podbridge/zun/internal/record"
)

// PlainState is a plain container as Zun shows it. Decode the answer to
// GET /v1/containers/{id} into it: a list's entry is up to a minute old, and lacks the
// exit code until such a call has been made.
//
// Zun's answer has the container's env in clear. A PlainState does not keep it.
type PlainState struct {
	UUID         string            `json:"uuid"`
	Name         string            `json:"name,omitempty"`
	Labels       map[string]string `json:"labels,omitempty"`
	Status       string            `json:"status"`
	StatusReason string            `json:"status_reason,omitempty"`
	// StatusDetail is text such as "Exited(3) 5 mins ago ", as of UpdatedAt.
	StatusDetail string `json:"status_detail,omitempty"`
	// TaskState is what Zun is doing to the container, such as "container_stopping".
	TaskState string `json:"task_state,omitempty"`
	// CreatedAt and UpdatedAt are in UTC, such as "2019-05-18 21:02:12".
	CreatedAt string `json:"created_at,omitempty"`
	UpdatedAt string `json:"updated_at,omitempty"`
	// Addresses are by network ID.
	Addresses map[string][]Address `json:"addresses,omitempty"`
	// Actions are the answer to GET /v1/containers/{id}/container_actions, newest first.
	// Without them there is no restart count or start time.
	Actions []Action `json:"containerActions,omitempty"`
}

// Action is something that Zun was asked to do to a container.
type Action struct {
	// Action is "create", "start", "stop" and so on.
	Action    string `json:"action"`
	StartTime string `json:"start_time,omitempty"`
	// FinishTime is empty until it has been done, or has failed.
	FinishTime string `json:"finish_time,omitempty"`
}

// UnmarshalJSON reads Zun's answer, and takes env values out of its reason as
// [State.UnmarshalJSON] does.
func (s *PlainState) UnmarshalJSON(data []byte) error {
	type fields PlainState
	var decoded fields
	if err := json.Unmarshal(data, &decoded); err != nil {
		return err
	}
	*s = PlainState(decoded)
	return scrubReasons(data, s.Labels, &s.StatusReason)
}

// ObservePlain returns what a plain container's state says of its pod. The container's
// name comes from the labels. One that has ended is Exited, whatever its restart policy: the
// host decides whether it starts again.
func ObservePlain(s PlainState) status.Observation {
	r := record.Read(s.Labels)
	run := latestRun(s.Actions)
	stopped := strings.HasSuffix(s.Name, record.StoppedSuffix)
	hostRestarts := r.Duties.Has(podbridge.DutyRestarts)
	end, exited := s.exit(run.startedAt)

	seen := observeWorkload(s.Labels, s.Addresses, s.CreatedAt)
	c := status.Container{Name: r.Container, ID: containerID(s.UUID)}
	if hostRestarts {
		c.Restarts = max(run.number-1, 0)
	}
	switch {
	case s.Status == "Running":
		c.State, c.StartedAt = status.Running, run.startedAt
	case s.Status == "Paused":
		c.State, c.StartedAt, c.Ready = status.Running, run.startedAt, ptr.To(false)
	case s.Status == "Restarting": // An earlier release could leave the restarts to Docker.
		c.State, c.Reason = status.Waiting, "CrashLoopBackOff"
	case s.Status == "Unknown":
		seen.Reason, seen.Message = "ContainerUnknown", cmp.Or(s.StatusReason, "Zun does not know the container's state.")
	case s.Status == "Deleted":
		seen.Outcome = status.Deleted
	case run.starting, s.Status == "Creating", s.Status == "Rebuilding":
		c.State, c.Reason = status.Waiting, "ContainerCreating"
	case s.Status == "Dead", s.Status == "Error" && !exited:
		c.State = status.Waiting
		if run.number > 0 || s.Status == "Dead" {
			c.State = status.Exited
		}
		seen.Containers = []status.Container{c}
		fail(&seen, "ContainerError", s.StatusReason)
		return seen
	case exited:
		c.State, c.Exit = status.Exited, end
		// After a start has failed Zun detaches the volumes, and would start the container without them.
		if !hostRestarts || stopped || end.Reason == reasonStartError && r.Cinder {
			seen.Outcome = status.Ended
		}
	case s.Status == "Created":
		c.State = status.Waiting
		if stopped {
			seen.Outcome = status.Ended
		}
	}
	if c.State == status.Waiting && run.number == 0 && s.Status != "Restarting" {
		c.ID = "" // An ID would say that it has run.
	}
	seen.Containers = []status.Container{c}
	return seen
}

// A run is what the actions tell of a container's latest start.
type run struct {
	// number counts from 1, and is 0 before the first start.
	number    int32
	startedAt time.Time
	// starting is true until Zun has carried out the start.
	starting bool
}

func latestRun(newestFirst []Action) run {
	var latest run
	for _, a := range newestFirst {
		if a.Action != "start" {
			continue
		}
		if latest.number == 0 {
			latest.startedAt, latest.starting = parseTime(a.StartTime), a.FinishTime == ""
		}
		latest.number++
	}
	return latest
}

// exit returns how the latest run ended, if the detail tells.
func (s *PlainState) exit(startedAt time.Time) (status.Exit, bool) {
	exit, known := parseExit(s.StatusDetail)
	if !known && !exit.runtimeError {
		return status.Exit{}, false
	}
	end := status.Exit{Code: &exit.code, StartedAt: startedAt}
	if exit.runtimeError {
		exit.code = exitCodeStartError
		end.Reason, end.Message = reasonStartError, s.StatusReason
	}
	if seenAt := parseTime(s.UpdatedAt); !seenAt.IsZero() {
		end.FinishedAt = seenAt.Add(-parseAge(s.StatusDetail))
		if end.FinishedAt.Before(startedAt) {
			end.FinishedAt = startedAt
		}
	}
	return end, true
}
