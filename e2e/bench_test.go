//go:build linux

package e2e

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge/test/rig/servers"
)

// BenchmarkE2ENomadExitToStatus runs 200 pods that exit 50 ms apart. It reports the
// time from a process's exit until a watch on the API server shows the pod's final status,
// and how much of that passes before Nomad's own server has recorded the exit.
//
// All 200 at once take about 7 GiB, and Nomad alone then fills two cores: without
// cgroups, each task's executor reads all of /proc every 5 s. Waves of 50 avoid that.
// Finished pods stay, so the last wave is listed among 200.
func BenchmarkE2ENomadExitToStatus(b *testing.B) {
	for _, atOnce := range []int{50, 200} {
		b.Run(fmt.Sprint("at-once=", atOnce), func(b *testing.B) {
			n := startCluster(b).startNomadNode(b, servers.StartNomad(b, servers.NomadOptions{}), "nomad")
			var delays, nomads []time.Duration
			for b.Loop() {
				for range 200 / atOnce {
					whole, inNomad := n.wave(b, len(delays), atOnce)
					delays, nomads = append(delays, whole...), append(nomads, inNomad...)
				}
			}
			slices.Sort(delays)
			slices.Sort(nomads)
			b.ReportMetric(nomads[len(nomads)/2].Seconds(), "nomad-median-s")
			b.ReportMetric(delays[len(delays)/2].Seconds(), "median-s")
			b.ReportMetric(delays[len(delays)*95/100].Seconds(), "p95-s")
			b.ReportMetric(delays[len(delays)-1].Seconds(), "max-s")
		})
	}
}

// wave starts pods, ends one every 50 ms, checks their statuses, and returns how long each
// took to show in its pod, and in its allocation.
func (n nomadNode) wave(b *testing.B, first, pods int) (delays, inNomad []time.Duration) {
	names := make([]string, pods)
	for i := range names {
		names[i] = fmt.Sprint("pod-", first+i)
	}
	pipes := n.runBlocked(b, names)

	exits, began := make([]time.Time, pods), time.Now()
	for i, pipe := range pipes {
		time.Sleep(time.Until(began.Add(time.Duration(i) * 50 * time.Millisecond)))
		exits[i] = time.Now()
		_, err := fmt.Fprintln(pipe, i%4)
		require.NoError(b, err)
	}
	for i, name := range names {
		seen := n.await(b, name, "finished", finished)
		delays = append(delays, seen.at.Sub(exits[i]))
		assert.Equal(b, i%4 == 0, seen.Object.Status.Phase == v1.PodSucceeded, name)
		assert.EqualValues(b, i%4, exit(b, seen.Object, "app").ExitCode, name)
		assert.Zero(b, container(seen.Object, "app").RestartCount, name)
	}
	recorded := n.lastChanges(b)
	for i, name := range names {
		require.Contains(b, recorded, name)
		inNomad = append(inNomad, recorded[name].Sub(exits[i]))
	}
	return delays, inNomad
}

// lastChanges returns when Nomad's server last changed each pod's allocation.
func (n nomadNode) lastChanges(b *testing.B) map[string]time.Time {
	var jobs []struct {
		ID   string
		Meta map[string]string
	}
	var allocs []struct {
		JobID      string
		ModifyTime int64
	}
	require.NoError(b, n.nomad.Get("/v1/jobs?meta=true", &jobs))
	require.NoError(b, n.nomad.Get("/v1/allocations", &allocs))
	pods, changes := map[string]string{}, map[string]time.Time{}
	for _, job := range jobs {
		pods[job.ID] = job.Meta["podbridge.name"]
	}
	for _, alloc := range allocs {
		changes[pods[alloc.JobID]] = time.Unix(0, alloc.ModifyTime)
	}
	return changes
}

// runBlocked starts pods that each read an exit code from a named pipe, and
// returns the pipes once all pods run.
func (n nomadNode) runBlocked(b *testing.B, names []string) (pipes []*os.File) {
	var manifests []string
	for _, name := range names {
		require.NoError(b, syscall.Mkfifo(n.file(name), 0o644))
		pipe, err := os.OpenFile(n.file(name), os.O_RDWR, 0)
		require.NoError(b, err)
		b.Cleanup(func() { pipe.Close() })
		pipes = append(pipes, pipe)
		manifests = append(manifests, n.manifest(name, `
restartPolicy: Never
containers: [{name: app, image: app, command: [/bin/sh, -c, `+strconv.Quote("read code <"+n.file(name)+"; exit $code")+`]}]`))
	}
	_, err := n.Kubectl(strings.Join(manifests, "---\n"), "create", "-f", "-")
	require.NoError(b, err)
	for _, name := range names {
		n.awaitPhase(b, name, v1.PodRunning)
	}
	return pipes
}
