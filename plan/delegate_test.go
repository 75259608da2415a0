package plan_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/plan"
)

const dutifulPod = `
activeDeadlineSeconds: 60
volumes: [{name: conf, configMap: {name: conf}}]
initContainers:
- {name: side, image: app:1, restartPolicy: Always, startupProbe: {exec: {command: [ok]}}}
containers:
- name: app
  image: app:1
  terminationMessagePolicy: FallbackToLogsOnError
  volumeMounts: [{name: conf, mountPath: /conf}]
  livenessProbe: {httpGet: {port: 80, scheme: HTTPS}, periodSeconds: 3}
  readinessProbe: {exec: {command: [ok]}}
  lifecycle: {preStop: {sleep: {seconds: 1}}}
ephemeralContainers: [{name: debug, image: tools:1, targetContainerName: app}]`

func offering(duties podbridge.Duties) plan.Options {
	opts := objects()
	opts.DisabledDuties = ^duties
	return opts
}

func TestDutiesLeaveTheAdaptersView(t *testing.T) {
	whole := mustPlan(t, podOf(t, dutifulPod), offering(podbridge.AllDuties()))
	rest, duties := whole.Delegate(podbridge.AllDuties())
	assert.Equal(t, podbridge.AllDuties(), duties)
	app, side := rest.Containers[0], rest.InitContainers[0]
	assert.Equal(t, []*plan.Probe{nil, nil, nil}, []*plan.Probe{app.Liveness, app.Readiness, side.Startup})
	assert.Nil(t, app.PreStop)
	assert.True(t, rest.NeedsDial)
	require.Len(t, rest.EphemeralContainers, 1)
	assert.Equal(t, "app", rest.EphemeralContainers[0].Target.Value)
	assert.EqualValues(t, "Never", rest.EphemeralContainers[0].Restart.Value)
	assert.NotNil(t, whole.Containers[0].Liveness, "the host still reads the whole plan")

	findings := leftOver(rest, func(t *plan.Tracker) { t.Done(rest.Volumes[0].Field, app.Mounts[0].Field) })
	for _, f := range findings {
		assert.NotRegexp(t, "Probe|lifecycle|Deadline|MessagePolicy", f.Field)
		assert.NotEqual(t, podbridge.CodeNotRenewed, f.Code)
	}
	assert.Contains(t, brief(findings, podbridge.ScopeNode), "spec.nodeName approximated Differs")
}

func TestOnlyWhatIsOfferedPossibleAndNeededIsDelegated(t *testing.T) {
	const offered, can = podbridge.DutyReadiness | podbridge.DutyHooks, podbridge.DutyProbes | podbridge.DutyEphemeral
	rest, duties := mustPlan(t, podOf(t, dutifulPod), offering(offered)).Delegate(can)
	assert.Equal(t, podbridge.DutyReadiness, duties)
	assert.False(t, rest.NeedsDial)
	assert.Empty(t, rest.EphemeralContainers)
	assert.Subset(t, brief(leftOver(rest, nil), podbridge.ScopePod), []string{
		"spec.containers[0].livenessProbe dropped Unsupported", "spec.containers[0].lifecycle.preStop refused Unsupported",
		"spec.ephemeralContainers[0] dropped Unsupported",
	})

	rest, duties = mustPlan(t, podWith(t, "", "restartPolicy: Never"), offering(podbridge.AllDuties())).Delegate(podbridge.AllDuties())
	assert.Equal(t, podbridge.DutyUpdates|podbridge.DutyOrder|podbridge.DutyEnv|podbridge.DutyEviction, duties)
	assert.Contains(t, fmt.Sprint(leftOver(rest, nil)), "virtual kubelet: starting containers in their order, reading env at each start, eviction.")

	rest, _ = mustPlan(t, podWith(t, ""), objects()).Delegate(podbridge.DutyUpdates)
	assert.NotContains(t, brief(leftOver(rest, nil), podbridge.ScopeNode), "spec.nodeName approximated Differs")
}
