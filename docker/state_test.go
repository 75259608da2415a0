package docker_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/network"
	"github.com/stretchr/testify/assert"

	"github.com/podbridge/podbridge/docker"
	"github.com/podbridge/podbridge/internal/engine/podstate"
	"github.com/podbridge/podbridge/status"
)

var epoch = time.Date(2026, 1, 2, 3, 4, 0, 0, time.UTC)

// engineState builds what docker inspect gives. Members is the anchor's label, spelt
// out so that a change of its format fails here. Each container is "name=state" with
// "@second" for its start, then any of ",exit=N", ",oom", ",error", ",abandoned", ",health=H",
// ",streak", ",restarts=N" and ",suffix=S". The sandbox's name is "pod".
func engineState(members string, containers ...string) (all []container.InspectResponse) {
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
		if slices.ContainsFunc(all, func(other container.InspectResponse) bool { return other.ID == name }) {
			c.ID = c.Name[1:] // It is another run's container.
		}
		all = append(all, c)
	}
	return all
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
	default:
		panic("unknown part " + part)
	}
}

const (
	twoInits    = "init:on-failure::a,init:on-failure::b,app:always::x,app:always::y"
	job         = "init:never::a,app:never::x"
	twoSidecars = "sidecar:always:startup:s,sidecar:always::t,app:never::x"
	up          = "pod=running@1"
)

func TestWhatCountsAsARun(t *testing.T) {
	for containers, want := range map[string]string{
		"x=created":                              "",
		"x=created,abandoned":                    "",
		"x=created,error":                        "x run 0 exited",
		"x=exited@2,exit=1 x=created,suffix=_r1": "x run 0 exited",
		"x=running@3,suffix=_r1_up x=exited@2,exit=1,suffix=_kill": "x run 1 runs after 1",
		"x=created,suffix=_old x=running@3":                        "x run 0 runs",
		"x=restarting@2,exit=1,restarts=3":                         "x run 2 waits after 1",
		"x=exited@2,exit=1,restarts=3 x=running@4,suffix=_r4":      "x run 4 runs after 1",
	} {
		var got string
		for _, c := range docker.Observe(docker.State{Containers: engineState("app:::x", strings.Fields(up+" "+containers)...)}).Containers {
			got = fmt.Sprintf("%s run %d %s", c.Name, c.Restarts, map[status.State]string{status.Running: "runs", status.Exited: "exited", status.Waiting: "waits"}[c.State])
			if c.Last != nil {
				got += fmt.Sprint(" after ", *c.Last.Code)
			}
		}
		assert.Equal(t, want, got, containers)
	}
}

func TestIncomplete(t *testing.T) {
	for containers, want := range map[string]bool{
		"pod=created": true, "pod=created,error": true, "pod=created,suffix=_end": false, up: false, "pod=exited@1,exit=255": false,
	} {
		assert.Equal(t, want, podstate.Read(engineState(job, containers), false).Incomplete(), containers)
	}
}
