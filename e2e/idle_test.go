//go:build linux

package e2e

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/podbridge/podbridge/docker/dockertest"
)

const idlePod = `
{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "NAME"}, "data": {"mode": "idle"}}
{"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "NAME"}, "stringData": {"key": "value-of-NAME"}}
{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "NAME"}, "spec": {"nodeName": "idle",
  "volumes": [{"name": "config", "configMap": {"name": "NAME"}}, {"name": "secret", "secret": {"secretName": "NAME"}}],
  "containers": [{"name": "app", "image": "registry.example.com/app:1", "command": ["wait"],
    "volumeMounts": [{"name": "config", "mountPath": "/config"}, {"name": "secret", "mountPath": "/secret"}],
    "readinessProbe": {"exec": {"command": ["finish"]}}, "livenessProbe": {"exec": {"command": ["finish"]}}}]}}`

// BenchmarkE2EIdlePods reports what podbridge-kubelet's process uses over a minute, with 1,000
// ready pods on the stand-in engine. Each has a ConfigMap and a Secret of its own, a token, and
// two exec probes that run every ten seconds.
func BenchmarkE2EIdlePods(b *testing.B) {
	const pods = 1000
	n := startCluster(b).startNode(b, "idle", []string{"DOCKER_HOST=" + startEngine(b, dockertest.Options{}).host}, "--backend", "docker", "--max-pods", fmt.Sprint(pods))
	var manifests strings.Builder
	for i := range pods {
		manifests.WriteString(strings.ReplaceAll(idlePod, "NAME", fmt.Sprint("idle-", i)))
	}
	_, err := n.Kubectl(manifests.String(), "create", "--validate=false", "-f", "-")
	require.NoError(b, err)
	for i := range pods {
		n.await(b, fmt.Sprint("idle-", i), "ready", ready)
	}
	time.Sleep(30 * time.Second) // The last events are written.

	began, before := time.Now(), cpuTime(b, n.kubelet.PID())
	for b.Loop() {
		time.Sleep(time.Minute)
	}
	b.ReportMetric((cpuTime(b, n.kubelet.PID())-before).Seconds()/time.Since(began).Seconds(), "cores")
	b.ReportMetric(memory(b, n.kubelet.PID(), "VmRSS"), "resident-MiB")
	b.ReportMetric(memory(b, n.kubelet.PID(), "RssAnon"), "anonymous-MiB")
}

// cpuTime adds a process's user and system time, which /proc counts in hundredths of a second.
func cpuTime(b *testing.B, pid int) (sum time.Duration) {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	require.NoError(b, err)
	_, afterName, _ := strings.Cut(string(stat), ") ")
	for _, field := range strings.Fields(afterName)[11:13] {
		ticks, err := strconv.Atoi(field)
		require.NoError(b, err)
		sum += time.Duration(ticks) * 10 * time.Millisecond
	}
	return sum
}

func memory(b *testing.B, pid int, kind string) (mebibytes float64) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	require.NoError(b, err)
	line := regexp.MustCompile(kind + `:\s*(\d+) kB`).FindSubmatch(status)
	require.NotNil(b, line)
	kibibytes, err := strconv.Atoi(string(line[1]))
	require.NoError(b, err)
	return float64(kibibytes) / 1024
}
