package eci_test

import (
	"encoding/json"
	"testing"
	"time"

	sdk "github.com/aliyun/alibaba-cloud-sdk-go/services/eci"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/podbridge/podbridge/conformance"
	"github.com/podbridge/podbridge/eci"
	"github.com/podbridge/podbridge/status"
)

// Pieces of DescribeContainerGroups' answers, in YAML.
const (
	placed  = "ContainerGroupId: eci-1, CreationTime: '2029-12-31T23:59:00Z', IntranetIp: 192.0.2.10, "
	waiting = "CurrentState: {State: Waiting}"
	running = "CurrentState: {State: Running, StartTime: '2029-12-31T23:59:30Z'}"
	ran     = "State: Terminated, StartTime: '2029-12-31T23:59:30Z', FinishTime: '2029-12-31T23:59:50Z'"

	appRunning = "Containers: [{Name: app, Ready: true, " + running + "}]"
	appWaiting = "Containers: [{Name: app, " + waiting + "}]"
	notice     = "Events: [{Type: Warning, Reason: SpotToBeReleased}]"
)

func stateOf[T any](t *testing.T, members string) (state T) {
	asJSON, err := yaml.YAMLToJSON([]byte("{" + members + "}"))
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(asJSON, &state))
	return state
}

func toStatus(pod *v1.Pod, state eci.State, now time.Time) v1.PodStatus {
	return status.Compute(pod, eci.Observe(state), now)
}

func TestGoldenStatuses(t *testing.T) {
	life := func(name, fixture string, states ...string) conformance.StatusCase[eci.State] {
		c := conformance.StatusCase[eci.State]{Name: name, Pod: conformance.LoadFixture(t, fixture).Pod}
		for _, members := range states {
			c.States = append(c.States, stateOf[eci.State](t, members))
		}
		return c
	}
	conformance.GoldenStatuses(t, "testdata/statuses", toStatus, []conformance.StatusCase[eci.State]{
		life("start", "probes",
			"Status: Scheduling",
			placed+"Status: Pending, Containers: [{Name: app, CurrentState: {State: Waiting, Reason: ImagePullBackOff, Message: no such image}}]",
			placed+"Status: Running, Ipv6Address: '2001:db8::1', Containers: [{Name: app, "+running+"}]",
			placed+"Status: Running, Ipv6Address: '2001:db8::1', "+appRunning),
		life("crash-loop", "restart-always",
			placed+"Status: Running, "+appRunning,
			placed+"Status: Running, Containers: [{Name: app, CurrentState: {State: Waiting, Reason: CrashLoopBackOff}, PreviousState: {ExitCode: 137, Reason: OOMKilled, "+ran+"}}]",
			placed+"Status: Running, Containers: [{Name: app, Ready: true, RestartCount: 1, CurrentState: {State: Running}, PreviousState: {ExitCode: 137, Reason: OOMKilled, "+ran+"}}]"),
		life("one-fails", "restart-never",
			placed+"Status: Failed, Containers: [{Name: one, CurrentState: {ExitCode: 1, "+ran+"}}, {Name: two, CurrentState: {ExitCode: 0, "+ran+"}}]"),
		life("init-fails", "init-fails",
			placed+"Status: Pending, InitContainers: [{Name: check, "+running+"}], "+appWaiting,
			placed+"Status: Failed, InitContainers: [{Name: check, CurrentState: {ExitCode: 3, "+ran+"}}], "+appWaiting),
		life("succeeded-with-a-stale-container", "restart-on-failure", placed+"Status: Succeeded, "+appRunning),
		life("spot-reclaimed", "minimal", placed+"Status: Running, "+appRunning+", "+notice, placed+"Status: Expired, "+appRunning),
		life("no-stock", "minimal",
			"Status: Scheduling, Events: [{Type: Warning, Reason: NoStock, Message: sold out, LastTimestamp: '2029-12-31T23:59:30Z'}, "+
				"{Type: Warning, Reason: FailedScheduling, LastTimestamp: '2029-12-31T23:59:10Z'}, {Type: Normal, Reason: Retrying, LastTimestamp: '2029-12-31T23:59:40Z'}]",
			"Status: ScheduleFailed"),
	})
}

func TestExitCodesAreNeverInvented(t *testing.T) {
	pod := row{spec: "restartPolicy: Never"}.pod(t)
	for members, want := range map[string]string{
		"Status: Failed, Containers: [{Name: app, CurrentState: {State: Terminated}}]":                     "Failed ContainerStatusUnknown",
		"Status: Running, Containers: [{Name: app, CurrentState: {State: Terminated, Reason: Error}}]":     "Failed ContainerStatusUnknown",
		"Status: Running, Containers: [{Name: app, CurrentState: {State: Terminated, Reason: Completed}}]": "Succeeded Completed",
		"Status: Succeeded, Containers: [{Name: app, CurrentState: {State: Terminated}}]":                  "Succeeded Completed",
		"Status: Failed, Containers: [{Name: app, CurrentState: {State: Terminated, ExitCode: 3}}]":        "Failed Error",
	} {
		fromSDK := stateOf[sdk.DescribeContainerGroupsContainerGroup0](t, members)
		for _, state := range []eci.State{stateOf[eci.State](t, members), eci.StateFromSDK(&fromSDK)} {
			st := toStatus(pod, state, time.Now())
			assert.Equal(t, want, string(st.Phase)+" "+st.ContainerStatuses[0].State.Terminated.Reason, members)
		}
	}
}

func TestEveryStatusOfAGroup(t *testing.T) {
	for word, want := range map[string]status.Outcome{
		"Scheduling": status.Active, "Pending": status.Active, "Running": status.Active, "Restarting": status.Active,
		"Updating": status.Active, "Terminating": status.Active, "": status.Active, "AWordOfTheFuture": status.Active,
		"Succeeded": status.Ended, "Failed": status.Failed, "ScheduleFailed": status.Failed, "Expired": status.Failed,
	} {
		seen := eci.Observe(eci.State{Status: word, CreationTime: "yesterday"})
		assert.Equal(t, want, seen.Outcome, word)
		assert.Equal(t, word == "Expired", seen.Disruption != "", word)
	}
}

func TestStateFromSDKLosesNothing(t *testing.T) {
	const members = placed + "ContainerGroupName: web, Status: Running, Ipv6Address: '2001:db8::1', Tags: [{Key: k, Value: v}], " + appRunning +
		", InitContainers: [{Name: init, RestartCount: 2, PreviousState: {ExitCode: 1, Signal: 9, Reason: r, Message: m, " + ran + "}}]" +
		", Events: [{Type: Warning, Reason: r, Message: m, LastTimestamp: t}]"
	fromSDK := stateOf[sdk.DescribeContainerGroupsContainerGroup0](t, members)
	assert.Equal(t, stateOf[eci.State](t, members), eci.StateFromSDK(&fromSDK))
}

func TestContainerID(t *testing.T) {
	// printf %s ECI-1/CONTAINERS/APP | sha256sum
	assert.Equal(t, "eci://a77eb6bf65cc3bd45550c01d983d36c84fac7438319ea4ff0a7ef4dc00acd09e", eci.Observe(stateOf[eci.State](t, placed+appRunning)).Containers[0].ID)
}
