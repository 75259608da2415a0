package status_test

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge/status"
)

// A status that differs from its stored copy would be sent again and again.
func TestAStatusSurvivesStorage(t *testing.T) {
	huge, far := "x"+strings.Repeat("é", 1<<20), time.Unix(1<<40, 0)
	for name, text := range map[string]string{"huge": huge, "not UTF-8": "a\xffb"} {
		ended := status.Exit{Code: ptr.To(int32(1)), Message: text, StartedAt: time.Unix(0, 0), FinishedAt: far}
		o := seen(status.Container{Name: "a", State: status.Exited, Exit: ended}, status.Container{Name: "b", State: status.Waiting, Message: text, Last: &ended})
		o.Message, o.Disruption, o.StartedAt = text, "Reclaimed", far
		st := after(podOf(t, two), o)

		data, err := json.Marshal(st)
		require.NoError(t, err)
		assert.Less(t, len(data), 128<<10, name)
		var stored v1.PodStatus
		require.NoError(t, json.Unmarshal(data, &stored), name)
		assert.True(t, equality.Semantic.DeepEqual(st, stored), name)
		end := st.ContainerStatuses[0].State.Terminated
		assert.LessOrEqual(t, len(end.Message), 4096, name)
		assert.True(t, end.StartedAt.IsZero(), "the start of Unix time stands for no time")
	}
}

func TestTheLastStateKeepsItsOwnContainerID(t *testing.T) {
	first, second := exited("a", 1), running("a")
	first.ID, second.ID, second.Restarts, second.Last = "x://1", "x://2", 1, &first.Exit
	c := after(podOf(t, one), seen(first), seen(second), seen(second)).ContainerStatuses[0]
	assert.Equal(t, []string{"x://2", "x://1"}, []string{c.ContainerID, c.LastTerminationState.Terminated.ContainerID})
}

func TestAnEphemeralContainerSaysWhyItWaits(t *testing.T) {
	pod := podOf(t, `ephemeralContainers: [{name: debug, image: tools}], `+one)
	st := after(pod, seen(running("a")), seen(running("a")))
	require.Len(t, st.EphemeralContainerStatuses, 1)
	debug := st.EphemeralContainerStatuses[0]
	assert.Equal(t, "debug tools CreateContainerError", debug.Name+" "+debug.Image+" "+debug.State.Waiting.Reason)
	assert.Equal(t, "True", conditions(st)[v1.PodReady])
}

func TestAGateOnAKubeletsOwnCondition(t *testing.T) {
	pod := podOf(t, `readinessGates: [{conditionType: ContainersReady}, {conditionType: PodScheduled}], `+one)
	assert.Equal(t, "True", conditions(after(pod, seen(running("a"))))[v1.PodReady])
}

func TestAnAbsurdAmountTakesNoTime(t *testing.T) {
	const absurd = `containers: [{name: a, resources: {limits: {cpu: "1e999999999", memory: "0e999999999"}, requests: {cpu: 1}}},
		{name: b, resources: {limits: {cpu: "1e999999999"}, requests: {memory: 1}}}]`
	for _, spec := range []string{absurd, `resources: {limits: {cpu: 1}}, ` + absurd} {
		assert.Equal(t, v1.PodQOSBurstable, after(podOf(t, strings.ReplaceAll(spec, "\t", " ")), seen()).QOSClass)
	}
}
