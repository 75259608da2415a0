package conformance

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"
)

// StatusCase is the life of one pod, as a back end's states of type S.
type StatusCase[S any] struct {
	// Name names the subtest and its file.
	Name   string
	Pod    *v1.Pod
	States []S
}

// GoldenStatuses turns each case's states into statuses, each carrying on from the one
// before, and compares them with dir/NAME.golden. A file holds the first status, then
// what each later one changes. The clock starts at 2030-01-01T00:00:00Z and moves a
// minute for each state. Any other .golden file in dir fails the test.
//
// Whatever the files say, there must be a status for each container, the same state
// seen again must change nothing, a final phase must stay, and no restart count may fall.
func GoldenStatuses[S any](t *testing.T, dir string, toStatus func(*v1.Pod, S, time.Time) v1.PodStatus, cases []StatusCase[S]) {
	t.Helper()
	all := make([]goldenCase, len(cases))
	for i, c := range cases {
		all[i] = goldenCase{c.Name, func() (string, error) { return c.text(toStatus) }}
	}
	runGoldens(t, dir, all)
}

func (c StatusCase[S]) text(toStatus func(*v1.Pod, S, time.Time) v1.PodStatus) (string, error) {
	if c.Pod == nil || len(c.States) == 0 {
		return "", errors.New("the case needs a pod and a state")
	}
	var w strings.Builder
	var previous any
	pod, now := c.Pod.DeepCopy(), time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	for i, state := range c.States {
		before := pod.DeepCopy()
		st := toStatus(pod, state, now)
		if compact(before) != compact(pod) {
			return "", fmt.Errorf("state %d: the pod was changed", i+1)
		}
		if err := checkStatus(pod, st); err != nil {
			return "", fmt.Errorf("state %d: %w", i+1, err)
		}
		pod.Status, now = st, now.Add(time.Minute)
		if again := toStatus(pod, state, now); compact(st) != compact(again) {
			return "", fmt.Errorf("state %d, seen again, changes the status (-first +again):\n%s", i+1, cmp.Diff(st, again))
		}
		doc, err := statusDoc(st)
		if err != nil {
			return "", err
		}
		fmt.Fprintf(&w, "# state %d: %s\n", i+1, st.Phase)
		render(&w, "", doc, previous)
		previous = doc
	}
	return w.String(), nil
}

// checkStatus reports why st can't follow the pod's status.
func checkStatus(pod *v1.Pod, st v1.PodStatus) error {
	old := pod.Status
	if finished(old.Phase) && st.Phase != old.Phase {
		return fmt.Errorf("the phase went from %s to %s", old.Phase, st.Phase)
	}
	for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		now, was := containerStatus(st, c.Name), containerStatus(old, c.Name)
		if now.Name == "" {
			return fmt.Errorf("container %s has no status", c.Name)
		}
		if now.RestartCount < was.RestartCount {
			return fmt.Errorf("container %s: the restart count fell from %d to %d", c.Name, was.RestartCount, now.RestartCount)
		}
	}
	return nil
}

func finished(phase v1.PodPhase) bool { return phase == v1.PodSucceeded || phase == v1.PodFailed }

// containerStatus returns the zero value if st has no such container.
func containerStatus(st v1.PodStatus, name string) v1.ContainerStatus {
	for _, c := range slices.Concat(st.InitContainerStatuses, st.ContainerStatuses) {
		if c.Name == name {
			return c
		}
	}
	return v1.ContainerStatus{}
}

// statusDoc is the JSON of st, with conditions and containers by name, not by position.
func statusDoc(st v1.PodStatus) (any, error) {
	doc, err := asJSON(st)
	if err != nil {
		return nil, err
	}
	object := doc.(map[string]any)
	for list, key := range map[string]string{"conditions": "type", "containerStatuses": "name", "initContainerStatuses": "name"} {
		items, _ := object[list].([]any)
		delete(object, list)
		for _, item := range items {
			fields := item.(map[string]any)
			object[fmt.Sprintf("%s[%v]", list, fields[key])] = fields
			delete(fields, key)
		}
	}
	return object, nil
}
