package eci

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/eci/internal/launch"
	"github.com/podbridge/podbridge/status"
)

const (
	groupSucceeded = "Succeeded"
	runTerminated  = "Terminated"

	// reasonReclaimed is the reason of the DisruptionTarget condition, and of the pod
	// once it has failed.
	reasonReclaimed = "SpotInstanceReclaimed"
)

// Observe reads a container group's state. A spot instance that ECI has taken back, or
// has given notice of, sets the pod's DisruptionTarget condition.
func Observe(s State) status.Observation {
	seen := status.Observation{
		Containers: make([]status.Container, 0, len(s.InitContainers)+len(s.Containers)),
		StartedAt:  parseTime(s.CreationTime),
		HostIP:     s.IntranetIP, // The group is a machine of its own.
	}
	for i := range s.InitContainers {
		if c := &s.InitContainers[i]; c.Name != launch.Name {
			seen.Containers = append(seen.Containers, s.observe(c))
		}
	}
	duties := s.Duties()
	for i := range s.Containers {
		c := s.observe(&s.Containers[i])
		if duties.Has(podbridge.DutyImages) {
			c.Image = s.Containers[i].Image
		}
		if duties.Has(podbridge.DutyReadiness) {
			c.Ready = nil
		}
		seen.Containers = append(seen.Containers, c)
	}
	if s.IntranetIP != "" || s.IPv6Address != "" {
		seen.IPs = []string{s.IntranetIP, s.IPv6Address}
	}
	s.setOutcome(&seen)
	return seen
}

// setOutcome says what has become of the group as a whole.
func (s *State) setOutcome(seen *status.Observation) {
	switch s.Status {
	case groupSucceeded:
		seen.Outcome = status.Ended
		return
	case "Expired":
		seen.Outcome, seen.Disruption = status.Failed, reasonReclaimed
	case "ScheduleFailed":
		seen.Outcome = status.Failed
		warning := s.lastWarning()
		seen.Reason = cmp.Or(warning.Reason, s.Status)
		seen.Message = cmp.Or(warning.Message, "ECI found no place for the container group.")
	case "Failed":
		seen.Outcome = status.Failed
		if !slices.ContainsFunc(seen.Containers, failed) {
			warning := s.lastWarning()
			seen.Reason, seen.Message = warning.Reason, warning.Message
		}
	case "Scheduling", "Pending":
		if !slices.ContainsFunc(seen.Containers, explainsWait) {
			seen.Reason, seen.Message = s.whyPending()
		}
	}
	if seen.Disruption == "" && !slices.ContainsFunc(s.Events, reclaims) {
		return
	}
	seen.Disruption, seen.Message = reasonReclaimed, "ECI will take the spot instance back within minutes."
	if seen.Outcome == status.Failed {
		seen.Reason, seen.Message = reasonReclaimed, "ECI took the spot instance back."
	}
}

// whyPending calls a group that has no room yet Unschedulable, as package provider expects.
func (s *State) whyPending() (reason, message string) {
	if len(s.InitContainers) > 0 && s.InitContainers[0].Name == launch.Name {
		if now := s.InitContainers[0].CurrentState; now.Message != "" {
			return now.Reason, "The launcher can't be installed: " + now.Message
		}
	}
	warning := s.lastWarning()
	if placed := s.Status != "Scheduling" && s.IntranetIP != ""; !placed && (warning.Reason == "NoStock" || warning.Reason == "FailedScheduling") {
		return v1.PodReasonUnschedulable, warning.Reason + ": " + warning.Message
	}
	return warning.Reason, warning.Message
}

func reclaims(e Event) bool { return e.Reason == "SpotToBeReleased" }

func failed(c status.Container) bool { return c.Exit.Code != nil && *c.Exit.Code != 0 }

// explainsWait reports whether a container's own state explains why its pod is pending.
func explainsWait(c status.Container) bool {
	return c.State == status.Running || c.State == status.Exited || c.Last != nil || c.Message != ""
}

func (s *State) lastWarning() Event {
	var last Event
	for _, e := range s.Events {
		if e.Type == "Warning" && e.LastTimestamp >= last.LastTimestamp {
			last = e
		}
	}
	return last
}

func (s *State) observe(c *Container) status.Container {
	now := &c.CurrentState
	out := status.Container{Name: c.Name, Restarts: c.RestartCount}
	if c.PreviousState.State == runTerminated {
		out.Last = ptr.To(exitOf(&c.PreviousState, false))
	}
	switch {
	case now.State == runTerminated:
		out.State, out.Exit = status.Exited, exitOf(now, s.Status == groupSucceeded)
	case s.Status == groupSucceeded:
		// The group's status is the newer word, and means that every container exited with 0.
		out.State, out.Exit = status.Exited, status.Exit{Code: ptr.To(int32(0)), StartedAt: parseTime(now.StartTime)}
	case now.State == "Running":
		out.State, out.StartedAt, out.Ready = status.Running, parseTime(now.StartTime), ptr.To(c.Ready)
	case now.State == "Waiting":
		out.State, out.Reason, out.Message = status.Waiting, now.Reason, now.Message
	}
	if s.ID != "" && (out.State == status.Running || out.State == status.Exited || out.Last != nil) {
		out.ID = containerID(s.ID, c.Name)
	}
	return out
}

func exitOf(run *ContainerState, succeeded bool) status.Exit {
	exit := status.Exit{
		Signal: run.Signal, Reason: run.Reason, Message: run.Message,
		StartedAt: parseTime(run.StartTime), FinishedAt: parseTime(run.FinishTime),
	}
	// Under any other reason the process did not run to its end, and the message is ECI's.
	if slices.Contains([]string{"", "Completed", "Error", "OOMKilled"}, run.Reason) {
		exit.Message, exit.TerminationMessage = "", run.Message
	}
	switch {
	case run.ExitCode != nil:
		exit.Code = ptr.To(*run.ExitCode)
	case succeeded || run.Reason == "Completed":
		exit.Code = ptr.To(int32(0))
	}
	return exit
}

// containerID makes up the ID that ECI does not give, as virtual-kubelet's own ECI
// provider did.
func containerID(group, container string) string {
	sum := sha256.Sum256([]byte(strings.ToUpper(group + "/containers/" + container)))
	return "eci://" + hex.EncodeToString(sum[:])
}

// parseTime returns the zero time for one that is unset or malformed.
func parseTime(text string) time.Time {
	if text == "" {
		return time.Time{}
	}
	t, err := time.Parse(time.RFC3339, text)
	if err != nil || t.Unix() <= 0 {
		return time.Time{}
	}
	return t
}
