package hyper_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/network"
	"github.com/stretchr/testify/assert"

	"github.com/podbridge/podbridge/hyper/internal/podstate"
)

var epoch = time.Date(2026, 1, 2, 3, 4, 0, 0, time.UTC)

// engineState builds what docker inspect gives. Members is the anchor's label, spelt
// out so that a change of its format fails here. Each container is "name=state" with
// "@second" for its start, then any of ",exit=N", ",oom", ",error", ",abandoned", ",health=H",
// ",streak", ",restarts=N", ",suffix=S", ",duties", ",ephemeral" and ",one-run". The sandbox's name is "pod".
func engineState(members string, containers ...string) podstate.State {
	var s podstate.State
	for i, text := range containers {
		name, rest, _ := strings.Cut(text, "=")
		parts := strings.Split(rest, ",")
		status, second, started := strings.Cut(parts[0], "@")
		c := container.InspectResponse{
			ContainerJSONBase: &container.ContainerJSONBase{
				ID: name, Name: "/" + name, Created: at("0"), Image: "sha256:" + name,
				State: &container.State{Status: status, StartedAt: "0001-01-01T00:00:00Z", FinishedAt: "0001-01-01T00:00:00Z"},
			},
			Config: &container.Config{Labels: map[string]string{"podbridge.container": name, "podbridge.grace": "7"}},
		}
		if started {
			c.State.StartedAt = at(second)
		}
		if name == "pod" {
			c.Config.Labels["podbridge.container"] = ""
		}
		if i == 0 {
			c.Config.Labels["podbridge.members"] = members
		}
		if i == 0 && status == container.StateRunning {
			c.NetworkSettings = &container.NetworkSettings{Networks: map[string]*network.EndpointSettings{"bridge": {IPAddress: "172.17.0.2"}}}
		}
		for _, part := range parts[1:] {
			adjust(&c, part)
		}
		if slices.ContainsFunc(s.Containers, func(other container.InspectResponse) bool { return other.ID == name }) {
			c.ID = c.Name[1:] // It is another run's container.
		}
		s.Containers = append(s.Containers, c)
	}
	return s
}

func number(text string) (n int) {
	_, _ = fmt.Sscan(text, &n)
	return n
}

func at(second string) string {
	return epoch.Add(time.Duration(number(second)) * time.Second).Format(time.RFC3339Nano)
}

func adjust(c *container.InspectResponse, part string) {
	switch key, value, _ := strings.Cut(part, "="); key {
	case "exit":
		c.State.ExitCode, c.State.FinishedAt = number(value), at("50")
	case "oom":
		c.State.OOMKilled = true
	case "error":
		c.State.ExitCode, c.State.Error = 127, `exec: "s3cret-tool": not found`
		c.Config.Env, c.Config.Labels["podbridge.secret-env"] = []string{"A=exec", "TOOL=s3cret-tool"}, "TOOL"
	case "abandoned":
		c.State.ExitCode, c.State.Error = 128, "context canceled"
	case "health":
		c.State.Health = &container.Health{Status: value}
	case "streak":
		c.State.Health, c.Config.Healthcheck = &container.Health{Status: container.Unhealthy, FailingStreak: 3}, &container.HealthConfig{Retries: 3}
	case "restarts":
		c.RestartCount = number(value)
	case "suffix":
		c.Name += value
	case "duties":
		c.Config.Labels["podbridge.duties"] = "hooks,restarts"
	case "ephemeral":
		c.Config.Labels["podbridge.ephemeral"] = "true"
	case "one-run":
		c.Config.Labels["podbridge.one-run"] = "true"
	default:
		panic("unknown part " + part)
	}
}

func describe(steps []podstate.Step) string {
	var words []string
	for _, s := range steps {
		word := string(s.Action) + " " + s.ID
		if s.Grace != 0 {
			word += " in " + s.Grace.String()
		}
		if s.Rename != "" {
			word += " as " + s.Rename
		}
		words = append(words, word)
	}
	return strings.Join(words, ", ")
}

const (
	twoInits    = "init:on-failure::a,init:on-failure::b,app:always::x,app:always::y"
	job         = "init:never::a,app:never::x"
	twoSidecars = "sidecar:always:startup:s,sidecar:always::t,app:never::x"
	up          = "pod=running@1"
)

func TestNext(t *testing.T) {
	for _, tc := range []struct{ name, members, containers, want string }{
		{"the first init container starts alone", twoInits, up + " a=created b=created x=created y=created", "start a"},
		{"a running one holds up the rest", twoInits, up + " a=running@2 b=created x=created y=created", ""},
		{"the engine retries a failed one", twoInits, up + " a=restarting@2,exit=1 b=created x=created y=created", ""},
		{"the second follows the first", twoInits, up + " a=exited@2,exit=0 b=created x=created y=created", "start b"},
		{"the apps start together", twoInits, up + " a=exited@2,exit=0 b=exited@3,exit=0 x=created y=created", "start x, start y"},
		{"a host that died between two starts", twoInits, up + " a=exited@2,exit=0 b=exited@3,exit=0 x=running@4 y=created", "start y"},
		{"pruned init containers are not missed", twoInits, up + " x=running@4 y=running@4", ""},
		{"a start that failed is tried again", "app:always::x", up + " x=created,error", "restart x"},
		{"but not under Never", "app:never::x", up + " x=created,error", "stop pod"},
		{"a restart by the host is counted", "app:always::x", up + " x=exited@2,exit=0,restarts=2,suffix=_r3", "restart x as x_r6"},
		{"a failed init container ends a job", job, up + " a=exited@2,exit=1 x=created", "stop pod"},
		{"a finished job stays finished", job, "pod=exited@1,exit=137 a=exited@2,exit=0 x=exited@3,exit=0", ""},

		{"a sidecar's startup probe holds up the rest", twoSidecars, up + " s=running@2,health=starting t=created x=created", ""},
		{"until it passes", twoSidecars, up + " s=running@2,health=healthy t=created x=created", "start t"},
		{"a sidecar that restarts later holds up nothing", twoSidecars, up + " s=running@9,health=starting t=running@3 x=created", "start x"},
		{"sidecars stop last to first", twoSidecars, up + " s=running@2 t=running@3 x=exited@4,exit=0", "stop t in 7s"},
		{"a sidecar is not restarted after the apps", twoSidecars, up + " s=running@2 t=exited@3,exit=0 x=exited@4,exit=0", "stop s in 7s"},

		{"a failed liveness probe stops", "app:always:readiness+liveness:x", up + " x=running@2,streak", "stop x in 7s"},
		{"a failed readiness probe does not", "app:always:readiness:x", up + " x=running@2,streak", ""},
		{"exit 0 after a failed liveness probe is no success", "app:on-failure:liveness:x", up + " x=exited@2,exit=0,streak", "restart x as x_r1"},
		{"exit 0 otherwise is", "app:on-failure:liveness:x", up + " x=exited@2,exit=0,health=unhealthy", "stop pod"},

		{"a dead sandbox takes the containers down", "app:always::x", "pod=exited@1,exit=137 x=running@2", "stop x in 7s"},
		{"and is started again", "app:always::x", "pod=exited@1,exit=137 x=exited@2,exit=143", "restart pod"},
		{"init containers run again in it", twoInits, "pod=running@60 a=exited@2,exit=0 b=exited@3,exit=0 x=exited@4,exit=255 y=exited@4,exit=255", "restart a as a_r1"},
		{"unless its address was written down", "app:always::x", "pod=exited@1,exit=137,one-run x=running@2", "mark pod as pod_lost"},
		{"a sandbox that was restarted under its containers takes them down", twoInits, "pod=running@60 a=exited@2,exit=0 b=exited@3,exit=0 x=running@4 y=exited@4,exit=1", "stop x in 7s"},
		{"and has another address", "app:always::x", "pod=running@60,one-run x=running@2", "mark pod as pod_lost"},
		{"a job does not go on without what its init containers did", job, "pod=exited@1,exit=137 a=exited@2,exit=0 x=created", "mark pod as pod_lost"},
		{"unless none has run", job, "pod=exited@1,exit=137 a=created x=created", "restart pod"},
		{"a start whose client went away has not failed", "app:never::x", up + " x=created,abandoned", "restart x"},
		{"a removed container ends the pod", "app:always::x,app:always::y", up + " x=running@2", "mark pod as pod_lost"},
		{"nothing starts in a sealed pod", "app:always::x", up + ",suffix=_end x=exited@2,exit=143", "stop pod"},
		{"nor in an incomplete one", twoInits, up + " a=created", ""},
		{"Hyper.sh has no sandbox", job, "a=exited@2,exit=0 x=created", "start x"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			assert.Equal(t, tc.want, describe(podstate.Next(engineState(tc.members, strings.Fields(tc.containers)...)).Steps))
		})
	}
}

// Each container of a pod that leaves restarts to the host has one run.
func TestNextForAHostThatDoesDuties(t *testing.T) {
	const pod, always = up + ",duties", "app:always::x"
	const gated, hooked = "app:always:release:x,app:always::y", "sidecar:always::s,sidecar:always:prestop:t,app:never::x"
	for _, tc := range []struct{ name, members, containers, want string }{
		{"a restart is the host's", always, pod + " x=exited@2,exit=1", "await restart {x 0}"},
		{"also after a start that failed", always, pod + " x=created,error", "await restart {x 0}"},
		{"but not after one that was abandoned", always, pod + " x=created,abandoned", "restart x"},
		{"the next run's container is started", always, pod + " x=exited@2,exit=1 x=created,suffix=_r1", "start x_r1"},
		{"once the run before has stopped", always, pod + " x=running@2 x=created,suffix=_r1", "stop x in 7s"},
		{"only the latest run counts", always, pod + " x=exited@3,exit=1,suffix=_r10 x=exited@2,exit=1,suffix=_r9", "await restart {x 10}"},
		{"a superseded container does not start", always, pod + " x=created x=created,suffix=_old", "start x"},
		{"a failed init container holds up the rest", twoInits, pod + " a=exited@2,exit=1 b=created x=created y=created", "await restart {a 0}"},
		{"init containers wait their turn in a new sandbox", twoInits, "pod=running@60,duties a=exited@2,exit=0 b=exited@3,exit=0 x=exited@4,exit=255 y=exited@4,exit=255", "await restart {a 0}"},

		{"a hook holds up the next app", gated, pod + " x=created y=created", "start x"},
		{"until its release", gated, pod + " x=running@2 y=created", "await release {x 0}"},
		{"which the name records", gated, pod + " x=running@2,suffix=_up y=created", "start y"},
		{"an app that failed in its hook holds up nothing", gated, pod + " x=exited@2,exit=137 y=created", "start y, await restart {x 0}"},
		{"a sidecar that did still does", "sidecar:always:release:s," + always, pod + " s=exited@2,exit=137 x=created", "await restart {s 0}"},

		{"sidecars wait for a preStop hook", hooked, pod + " s=running@2 t=running@3 x=exited@4,exit=0", ""},
		{"and no longer", hooked, pod + " s=running@2 t=exited@3,exit=0 x=exited@4,exit=0", "stop s in 7s"},
		{"the host stops a stopping pod's containers", twoInits, pod + ",suffix=_stop x=exited@4,exit=0 y=running@4", ""},

		{"an ephemeral container waits for no init container", job, pod + " a=running@2 x=created e=created,ephemeral", "start e"},
		{"lets none be skipped", job, pod + " a=created x=created e=running@2,ephemeral", "start a"},
		{"is not restarted", always, pod + " x=running@2 e=exited@3,exit=1,ephemeral", ""},
		{"and ends with the pod", job, pod + " a=exited@2,exit=0 x=exited@3,exit=0 e=running@2,ephemeral", "stop e in 7s"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			due := podstate.Next(engineState(tc.members, strings.Fields(tc.containers)...))
			got := describe(due.Steps)
			if due.Release.Container != "" {
				got += fmt.Sprint(", await release ", due.Release)
			}
			for _, run := range due.Restarts {
				got += fmt.Sprint(", await restart ", run)
			}
			assert.Equal(t, tc.want, strings.TrimPrefix(got, ", "))
		})
	}
}

func TestShutdown(t *testing.T) {
	const members, sealed = "sidecar:always::s,app:always::x,app:always::y", up + ",suffix=_end"
	for containers, want := range map[string]string{
		up + " s=running@2 x=running@3 y=running@3":                    "mark pod as pod_end",
		sealed + " s=running@2 x=running@3 y=restarting@3,exit=1":      "stop x in 7s, stop y in 7s",
		sealed + " s=running@2 x=exited@3,exit=0 y=exited@3,exit=1":    "stop s in 7s",
		sealed + " s=exited@2,exit=0 x=exited@3,exit=0 y=created":      "stop pod",
		"pod=exited@1,suffix=_end s=exited@2,exit=0 x=exited@3,exit=0": "",
		up: "mark pod as pod_end",
		"": "",
	} {
		assert.Equal(t, want, describe(podstate.Shutdown(engineState(members, strings.Fields(containers)...))), containers)
	}
}

func TestIncomplete(t *testing.T) {
	for containers, want := range map[string]bool{
		up:                          true,
		up + " a=created":           true,
		up + " a=created x=created": false,
		up + " a=exited@2,exit=0":   false, // it ran, so to make the pod anew would run it twice
		up + ",suffix=_end":         false,
	} {
		assert.Equal(t, want, engineState(job, strings.Fields(containers)...).Incomplete(), containers)
	}
}
