package host

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
)

func TestUsageOverTime(t *testing.T) {
	second := func(n int64) time.Time { return time.Unix(1e9+n, 0) }
	sample := func(pod string, started, at int64, cpu time.Duration) measurement {
		return measurement{pod: testPod(pod), containers: []backend.ContainerStats{
			{Container: "app", StartedAt: second(started), Time: second(at), CPUTime: cpu * time.Second, WorkingSetBytes: 100},
		}}
	}
	type node struct{ cpuSeconds, milliCores, workingSet uint64 }
	var history usageHistory
	for i, step := range []struct {
		what     string
		measured []measurement
		want     node
	}{
		{"first rates are since the start", []measurement{sample("a", 0, 10, 5), sample("b", 0, 10, 1)}, node{6, 600, 200}},
		{"later ones since the last sample", []measurement{sample("a", 0, 20, 6), sample("b", 0, 20, 1)}, node{7, 100, 200}},
		{"the same sample keeps its rate", []measurement{sample("a", 0, 20, 6), sample("b", 0, 20, 1)}, node{7, 100, 200}},
		{"a pod fails to answer", []measurement{{pod: testPod("a"), err: podbridge.ErrTransient}, sample("b", 0, 30, 2)}, node{8, 100, 100}},
		{"it is not counted twice", []measurement{sample("a", 0, 40, 8), sample("b", 0, 40, 2)}, node{10, 100, 200}},
		{"a restart and a deletion lower no total", []measurement{sample("a", 45, 50, 1)}, node{11, 200, 100}},
	} {
		got := history.summarize("virtual", step.measured, second(int64(10*i))).Node
		assert.Equal(t, step.want, node{*got.CPU.UsageCoreNanoSeconds / 1e9, *got.CPU.UsageNanoCores / 1e6, *got.Memory.WorkingSetBytes}, step.what)
	}
	assert.Len(t, history.pods, 1)
}

func TestNodeUsageThatIsZeroOrUnknown(t *testing.T) {
	var history usageHistory
	empty := history.summarize("virtual", nil, time.Now()).Node
	assert.Positive(t, *empty.CPU.UsageCoreNanoSeconds, "metrics-server drops a node at 0")
	assert.Positive(t, *empty.Memory.WorkingSetBytes)

	onlyMemory := []backend.ContainerStats{{Container: "app", Time: time.Now(), WorkingSetBytes: 100}}
	summary := history.summarize("virtual", []measurement{{pod: testPod("a"), containers: onlyMemory}}, time.Now())
	assert.Nil(t, summary.Node.CPU)
	assert.Nil(t, summary.Pods[0].CPU)
	assert.Nil(t, summary.Pods[0].Containers[0].CPU)
}
