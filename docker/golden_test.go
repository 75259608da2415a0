package docker_test

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/conformance"
	"github.com/podbridge/podbridge/docker"
	"github.com/podbridge/podbridge/hyper"
	"github.com/podbridge/podbridge/plan"
	"github.com/podbridge/podbridge/status"
	"github.com/podbridge/podbridge/test/rig/outside"
)

func dialects() map[string]docker.Config {
	return map[string]docker.Config{"docker": {}, "hyper": {Dialect: docker.HyperSh}}
}

func TestRequests(t *testing.T) {
	conformance.GoldenRequests(t, "testdata/requests", conformance.Adapt(docker.Translate, docker.Config{}))
}

func TestEveryFieldIsAccountedFor(t *testing.T) {
	for name, cfg := range map[string]docker.Config{"newest": {}, "oldest": {APIVersion: "1.41"}} {
		t.Run(name, func(t *testing.T) { conformance.Walk(t, conformance.Adapt(docker.Translate, cfg)) })
	}
}

// Most of these states are of earlier releases, which made all containers at once and left restarts to the engine.
func TestStatuses(t *testing.T) {
	life := func(name, spec, members string, states ...string) conformance.StatusCase[docker.State] {
		c := conformance.StatusCase[docker.State]{Name: name, Pod: parse(t, spec).Pod}
		for _, containers := range states {
			state := docker.State{Containers: engineState(members, strings.Fields(containers)...)}
			if !strings.HasPrefix(containers, "pod=") {
				state.Dialect = docker.HyperSh
			}
			c.States = append(c.States, state)
		}
		return c
	}
	const x, never, down = "containers: [{name: x}]", "restartPolicy: Never, ", "pod=exited@1,exit=137"
	conformance.GoldenStatuses(t, "testdata/statuses", func(pod *v1.Pod, s docker.State, now time.Time) v1.PodStatus {
		return status.Compute(pod, docker.Observe(s), now)
	}, []conformance.StatusCase[docker.State]{
		life("job", never+"initContainers: [{name: a}], "+x, job,
			up+" a=running@2 x=created", up+" a=exited@2,exit=0 x=running@51", down+" a=exited@2,exit=0 x=exited@3,exit=0"),
		life("init-fails", never+"initContainers: [{name: a}], "+x, job, up+" a=exited@2,exit=3 x=created"),
		life("one-of-two-fails", never+"containers: [{name: x}, {name: w}]", "app:never::x,app:never::w",
			up+" x=exited@2,exit=1 w=running@2", up+" x=exited@2,exit=1 w=exited@2,exit=0"),
		life("crash-loop", x, "app:always::x",
			up+" x=restarting@2,exit=1,restarts=1", up+" x=running@51,restarts=1", up+" x=restarting@3,exit=137,oom,restarts=2,suffix=_r4"),
		life("cannot-start", x, "app:always::x", up+" x=created,error"),
		life("readiness", x, "app:always:readiness:x", up+" x=running@2,health=starting", up+" x=running@2,health=healthy", up+" x=running@2,streak"),
		life("paused", never+x, "app:never::x", up+" x=paused@2"),
		life("sidecar", never+"initContainers: [{name: s, restartPolicy: Always}], "+x, "sidecar:always:startup:s,app:never::x",
			up+" s=running@2,health=starting x=created", up+" s=running@2,health=healthy x=exited@3,exit=0", up+" s=exited@2,exit=143 x=exited@3,exit=0"),
		life("stopped", x, "app:always::x", up+" x=running@2", down+",suffix=_end x=exited@2,exit=143"),
		life("removed", "containers: [{name: x}, {name: w}]", "app:always::x,app:always::w",
			up+" x=running@2 w=running@2", up+" w=running@2", down+",suffix=_lost w=exited@2,exit=0"),
		life("address-lost", x, "app:always::x", down+",suffix=_lost x=exited@2,exit=0"),
		life("hyper-sh", never+x, "app:never::x", "x=running@2", "x=exited@2,exit=0"),
	})
}

// What keeps a corpus workload from running, by the last name in the field's path.
// Each is something that the API lacks, or a claim or setting that was not given.
func TestCorpus(t *testing.T) {
	pods := outside.Corpus(t)
	subscript := regexp.MustCompile(`\[[^]]*]`)
	const plugins = "azureDisk azureFile cephfs cinder flexVolume flocker gcePersistentDisk glusterfs iscsi portworxVolume quobyte rbd vsphereVolume"
	forced := map[string]string{"docker": plugins, "hyper": plugins +
		" add drop allowPrivilegeEscalation privileged runAsUser runAsGroup runAsNonRoot seccompProfile" + // ignored
		" hostIPC hostNetwork hostPID hostPath limits" + // no host, no GPUs
		" configMap secret medium volumeMounts" + // no files, no tmpfs, no shared volumes
		" readinessProbe startupProbe" + // no way to a port without routed
		" args fieldRef", // no address before the start
	}
	for name, cfg := range dialects() {
		accepted, reasons := 0, map[string]int{}
		for _, p := range pods {
			request, findings, err := plan.Translate(p.Pod, plan.Options{Sources: p.Sources}, cfg, hyper.Translate)
			require.Equal(t, err == nil, request != nil, p.Position)
			require.Equal(t, err != nil, slices.ContainsFunc(findings, podbridge.Finding.Refuses), "%s: %v", p.Position, err)
			if err == nil {
				accepted++
			}
			for _, f := range findings {
				if f.Refuses() && f.Code != podbridge.CodeMissingReference && f.Code != podbridge.CodeNotConfigured {
					field := subscript.ReplaceAllString(f.Field, "")
					reasons[field[strings.LastIndex(field, ".")+1:]]++
				}
			}
		}
		t.Log(name, "accepts", accepted, "and refuses for", reasons)
		assert.Subset(t, strings.Fields(forced[name]), slices.Sorted(maps.Keys(reasons)), name)
	}
}
