package nodeconformance

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/podbridge/podbridge/test/rig/lab"
)

const timedPod = `
apiVersion: v1
kind: Pod
metadata: {name: timed}
spec:
  nodeName: %s
  restartPolicy: %s
  automountServiceAccountToken: false
  containers: [{name: app, image: %q, command: %s}]
`

// BenchmarkLabOnePod takes one pod through kubectl on a real kubelet, on Docker and on Nomad, in turns.
// It reports the kubelet's median times in seconds, and the others' as multiples of those.
func BenchmarkLabOnePod(b *testing.B) {
	l := lab.Require(b)
	k := l.StartAPIServer(b)
	backends := []string{"kubelet", "docker", "nomad"}
	nodes := map[string]string{}
	for _, backend := range backends {
		nodes[backend] = lab.NodeName(backend)
		startNode(b, l, k, backend, nodes[backend], b.TempDir())
	}
	kubectl := func(stdin string, args ...string) {
		_, err := k.Kubectl(stdin, args...)
		require.NoError(b, err)
	}
	timeout := "--timeout=" + lab.Patience.String()
	runTo := func(phase, backend, policy, command string) {
		kubectl(fmt.Sprintf(timedPod, nodes[backend], policy, lab.Busybox, command), "create", "--validate=false", "-f", "-")
		kubectl("", "wait", "--for=jsonpath={.status.phase}="+phase, "pod/timed", timeout)
	}

	times := map[[2]string][]float64{}
	round := func() {
		for _, backend := range backends {
			measure := func(step string, do func()) {
				start := time.Now()
				do()
				times[[2]string{backend, step}] = append(times[[2]string{backend, step}], time.Since(start).Seconds())
			}
			measure("start", func() { runTo("Running", backend, "Always", `[sh, -c, "trap exit TERM; sleep 3600 & wait"]`) })
			measure("delete", func() { kubectl("", "delete", "pod/timed", timeout) })
			measure("job", func() { runTo("Succeeded", backend, "Never", `["true"]`) })
			kubectl("", "delete", "pod/timed", timeout)
			// A finished pod leaves the API server before its node has cleared up.
			time.Sleep(8 * time.Second)
		}
	}
	round() // The first one pulls the image, and has QEMU translate the code.
	clear(times)
	for b.Loop() {
		round()
	}

	median := func(backend, step string) float64 {
		sorted := slices.Sorted(slices.Values(times[[2]string{backend, step}]))
		return sorted[len(sorted)/2]
	}
	for _, step := range []string{"start", "delete", "job"} {
		b.ReportMetric(median("kubelet", step), "kubelet-"+step+"-s")
		for _, backend := range backends[1:] {
			b.ReportMetric(median(backend, step)/median("kubelet", step), backend+"-"+step+"-x")
		}
	}
}
