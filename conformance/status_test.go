package conformance

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge/status"
)

func TestStatusAgreesWithFixtures(t *testing.T) {
	for _, f := range Fixtures() {
		checkStatuses(t, f, func() *v1.Pod { return f.Pod.DeepCopy() }, func(*v1.Pod) {})
	}
}

// checkStatuses takes the pods from create through a fixture's statuses, and reports each.
func checkStatuses(t *testing.T, f Fixture, create func() *v1.Pod, report func(*v1.Pod)) {
	_, doc, err := readFixture(f.Name)
	require.NoError(t, err)
	var pod *v1.Pod
	for i, step := range doc.Statuses {
		seen := status.Observation{IPs: []string{PodIP}, HostIP: f.Options.Node.IP}
		for name, words := range step.Given {
			seen.Containers = append(seen.Containers, observed(t, name, words))
		}
		if step.Deleted {
			seen.Outcome = status.Deleted
		}
		if pod == nil || step.Anew {
			pod = create()
		}
		pod.Status = status.Compute(pod, seen, time.Unix(int64(i+1), 0))

		where := fmt.Sprintf("%s, status %d", f.Name, i+1)
		assert.Equal(t, step.Phase, pod.Status.Phase, where)
		for name, want := range step.Containers {
			assert.Equal(t, want, describe(containerStatus(pod.Status, name)), "%s, container %s", where, name)
		}
		for name, want := range step.Conditions {
			assert.Equal(t, want, condition(pod.Status, name), "%s, condition %s", where, name)
		}
		report(pod)
	}
}

// observed reads words such as "waiting CrashLoopBackOff last=1 restarts=2".
func observed(t *testing.T, name, words string) status.Container {
	number := func(text string) *int32 {
		n, err := strconv.ParseInt(text, 10, 32)
		require.NoError(t, err)
		return ptr.To(int32(n))
	}
	c := status.Container{Name: name}
	rest := strings.Fields(words)
	switch rest[0] {
	case "waiting":
		c.State, c.Reason, rest = status.Waiting, rest[1], rest[2:]
	case "exited":
		c.State, c.Exit.Code, rest = status.Exited, number(rest[1]), rest[2:]
	default:
		require.Equal(t, "running", rest[0])
		c.State, rest = status.Running, rest[1:]
	}
	for _, word := range rest {
		switch key, value, _ := strings.Cut(word, "="); key {
		case "last":
			c.Last = &status.Exit{Code: number(value)}
		case "restarts":
			c.Restarts = *number(value)
		default:
			require.Contains(t, []string{"ready", "unready"}, key)
			c.Ready = ptr.To(key == "ready")
		}
	}
	return c
}

func describe(c v1.ContainerStatus) string {
	var words string
	switch state := c.State; {
	case state.Waiting != nil:
		words = "waiting " + state.Waiting.Reason
	case state.Running != nil:
		words = "running"
	case state.Terminated != nil:
		words = fmt.Sprintf("terminated %s %d", state.Terminated.Reason, state.Terminated.ExitCode)
	}
	if c.Ready {
		words += " ready"
	}
	if last := c.LastTerminationState.Terminated; last != nil {
		words += fmt.Sprint(" last=", last.ExitCode)
	}
	if c.RestartCount > 0 {
		words += fmt.Sprint(" restarts=", c.RestartCount)
	}
	return words
}

// condition returns a condition's reason or, if it has none, its status.
func condition(st v1.PodStatus, name string) string {
	for _, c := range st.Conditions {
		if string(c.Type) == name && c.Reason != "" {
			return c.Reason
		} else if string(c.Type) == name {
			return string(c.Status)
		}
	}
	return "absent"
}
