package status_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"pgregory.net/rapid"

	"github.com/podbridge/podbridge/status"
	"github.com/podbridge/podbridge/test/rig/property"
)

var observations = rapid.Custom(func(t *rapid.T) status.Observation {
	exit := rapid.Map(rapid.Ptr(rapid.Int32Range(0, 1), true), func(code *int32) status.Exit { return status.Exit{Code: code} })
	o := status.Observation{Outcome: status.Outcome(rapid.SampledFrom([]int{0, 0, 0, 0, 0, 0, 0, 1, 2, 3}).Draw(t, "outcome"))}
	for _, name := range []string{"i", "s", "a", "b"} {
		o.Containers = append(o.Containers, status.Container{
			Name:     name,
			State:    status.State(rapid.IntRange(0, 3).Draw(t, "state")),
			Exit:     exit.Draw(t, "exit"),
			Last:     rapid.Ptr(exit, true).Draw(t, "last"),
			Restarts: rapid.Int32Range(0, 3).Draw(t, "restarts"),
		})
	}
	return o
})

// Whatever a back end says, in whatever order, the API server accepts each status.
func TestAnyHistoryGivesLegalStatuses(t *testing.T) {
	for _, policy := range []string{"Always", "OnFailure", "Never"} {
		fresh := podOf(t, "restartPolicy: "+policy+", initContainers: [{name: i}, {name: s, restartPolicy: Always}], "+two)
		property.Check(t, 300, rapid.SliceOfN(observations, 1, 8), func(history []status.Observation) {
			pod, sawZero := fresh.DeepCopy(), map[string]bool{}
			for i, o := range history {
				for _, c := range o.Containers {
					sawZero[c.Name] = sawZero[c.Name] || isZero(&c.Exit) && c.State == status.Exited || isZero(c.Last)
				}
				before := pod.DeepCopy()
				st := status.Compute(pod, o, noon.Add(time.Duration(i)*time.Minute))
				require.Equal(t, before, pod, "the input changed")
				checkStep(t, before, st, sawZero)
				pod.Status = st
				require.Equal(t, st, status.Compute(pod, o, noon.Add(time.Hour)), "computing again changed the status")
			}
		})
	}
}

func isZero(exit *status.Exit) bool { return exit != nil && exit.Code != nil && *exit.Code == 0 }

func checkStep(t *testing.T, before *v1.Pod, st v1.PodStatus, sawZero map[string]bool) {
	if phase := before.Status.Phase; phase == v1.PodSucceeded || phase == v1.PodFailed {
		require.Equal(t, phase, st.Phase)
	}
	if st.Phase == v1.PodSucceeded {
		require.True(t, sawZero["a"] && sawZero["b"], "a success was invented")
	}
	policy := before.Spec.RestartPolicy
	for i, old := range before.Status.ContainerStatuses {
		now := st.ContainerStatuses[i]
		require.GreaterOrEqual(t, now.RestartCount, old.RestartCount)
		if end := old.State.Terminated; end != nil && (policy == v1.RestartPolicyNever || policy == v1.RestartPolicyOnFailure && end.ExitCode == 0) {
			require.Equal(t, old.State, now.State)
		}
	}
}
