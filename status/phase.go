package status

import (
	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge/internal/podspec"
)

// A tally sums up a pod's containers, for its phase and conditions.
type tally struct {
	// initFailed is set if a plain init container failed for good.
	initFailed bool
	// incomplete names the init containers that hold up the app containers.
	incomplete []string
	// unready names the app containers and sidecars that are not ready.
	unready []string
	// anyRan and appRan are set once any container, or an app container, has started.
	anyRan, appRan bool
	// waiting and running count app containers and sidecars; waiting ones have never run.
	waiting, running int
	// restarting and succeeded count stopped app containers.
	restarting, succeeded int
	apps                  int
}

// tally needs the statuses in the order of the spec.
func (c *computation) tally(st *v1.PodStatus) tally {
	spec := &c.pod.Spec
	t := tally{apps: len(spec.Containers)}
	for i := range spec.InitContainers {
		init, s := &spec.InitContainers[i], &st.InitContainerStatuses[i]
		t.anyRan = t.anyRan || ran(s)
		done := s.Ready
		if podspec.IsSidecar(init) {
			t.countLongRunning(s)
			done = s.Started != nil && *s.Started
		} else if end := s.State.Terminated; end != nil && end.ExitCode != 0 && end.Reason != reasonLost {
			// An unknown exit code is no failure here: the back end may be about to go on.
			t.initFailed = t.initFailed || !podspec.Restarts(spec, init, true, end.ExitCode)
		}
		if !done {
			t.incomplete = append(t.incomplete, s.Name)
		}
	}
	for i := range spec.Containers {
		s := &st.ContainerStatuses[i]
		t.countLongRunning(s)
		t.appRan = t.appRan || ran(s)
		end := s.State.Terminated
		if end != nil && end.ExitCode == 0 {
			t.succeeded++
		}
		if end == nil && ran(s) || end != nil && podspec.Restarts(spec, &spec.Containers[i], false, end.ExitCode) {
			t.restarting++
		}
	}
	t.anyRan = t.anyRan || t.appRan
	return t
}

func (t *tally) countLongRunning(s *v1.ContainerStatus) {
	if s.State.Running != nil {
		t.running++
	} else if s.State.Terminated == nil && !ran(s) {
		t.waiting++
	}
	if !s.Ready {
		t.unready = append(t.unready, s.Name)
	}
}

// ran reports whether a container has ever started. One that was given up for lost
// has only if it was seen running, or the back end gave it an ID.
func ran(s *v1.ContainerStatus) bool {
	if end := s.State.Terminated; end != nil {
		return end.Reason != reasonLost || !end.StartedAt.IsZero() || end.ContainerID != ""
	}
	return s.State.Running != nil || s.LastTerminationState.Terminated != nil
}

func (t *tally) phase(outcome Outcome, previous v1.PodPhase) v1.PodPhase {
	allSucceeded := t.apps > 0 && t.succeeded == t.apps
	switch {
	case outcome == Failed, outcome != Active && !allSucceeded:
		return v1.PodFailed
	case outcome != Active:
		return v1.PodSucceeded
	case t.initFailed && !t.appRan:
		return v1.PodFailed
	case t.waiting > 0 || t.apps == 0:
		if previous == v1.PodRunning {
			return v1.PodRunning
		}
		return v1.PodPending
	case t.running > 0 || t.restarting > 0:
		return v1.PodRunning
	case allSucceeded:
		return v1.PodSucceeded
	}
	return v1.PodFailed
}
