package plan_test

import (
	"bytes"
	"encoding/base64"
	"log/slog"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/plan"
)

func TestAPodIsNotCalledReadyWithoutItsProbesAndHooks(t *testing.T) {
	const check = "{exec: {command: [ok]}}"
	for container, want := range map[string][]string{
		"readinessProbe: " + check:                              {"readinessProbe refused Unsupported"},
		"startupProbe: " + check:                                {"startupProbe refused Unsupported"},
		"livenessProbe: " + check:                               {"livenessProbe dropped Unsupported"},
		"lifecycle: {postStart: " + check + "}":                 {"lifecycle.postStart refused Unsupported"},
		"lifecycle: {preStop: " + check + "}":                   {"lifecycle.preStop refused Unsupported"},
		"readinessProbe: {tcpSocket: {port: none}}":             {"readinessProbe.tcpSocket.port refused Ignored"},
		"startupProbe: " + check + ", readinessProbe: " + check: {"readinessProbe refused Unsupported", "startupProbe dropped Unsupported"},
	} {
		for i := range want {
			want[i] = "spec.containers[0]." + want[i]
		}
		opts := objects()
		findings := leftOver(mustPlan(t, podWith(t, container), opts), nil)
		assert.Equal(t, want, brief(findings, podbridge.ScopePod))

		opts.Policy.Allow = podbridge.Waivers(findings)
		assert.False(t, slices.ContainsFunc(leftOver(mustPlan(t, podWith(t, container), opts), nil), podbridge.Finding.Refuses), container)
	}
}

func TestTheHostsAddressIsNeverTakenFromTheStatus(t *testing.T) {
	pod := podWith(t, "env: [{name: HOST, valueFrom: {fieldRef: {fieldPath: status.hostIP}}}]")
	pod.Status.HostIP = "127.0.0.1"
	assert.Equal(t, map[string]string{"HOST": "$(status.hostIP)"}, envOf(mustPlan(t, pod, objects()).Containers[0], plan.Text.String))
}

func TestEachProjectionGetsItsOwnToken(t *testing.T) {
	pod := podWith(t, "volumeMounts: [{name: v, mountPath: /v}]", `volumes: [{name: v, projected: {sources: [
		{serviceAccountToken: {path: long, audience: vault, expirationSeconds: 86400}},
		{serviceAccountToken: {path: short, audience: vault, expirationSeconds: 600}}]}}]`)
	short, long := plan.Token{Audience: "vault", ExpirationSeconds: 600}, plan.Token{Audience: "vault", ExpirationSeconds: 86400}
	require.Equal(t, []plan.Token{short, long}, plan.Needs(pod).Tokens)
	files := func(sources plan.Sources) []string {
		list := mustPlan(t, pod, plan.Options{Sources: sources}).Volumes[0].Files.List
		return []string{list[0].Content.Reveal(), list[1].Content.Reveal()}
	}
	assert.Equal(t, []string{"a day", "minutes"}, files(plan.Sources{IssuedTokens: map[plan.Token]string{short: "minutes", long: "a day"}}))
	assert.Equal(t, []string{"any", "any"}, files(plan.Sources{Tokens: map[string]string{"vault": "any"}}))
}

func TestLoggedSourcesShowNoSecret(t *testing.T) {
	opts := objects()
	opts.Sources.Tokens = map[string]string{"": "hunter2-token"}
	opts.Sources.IssuedTokens = map[plan.Token]string{{}: "hunter2-issued"}
	var out bytes.Buffer
	for _, handler := range []slog.Handler{slog.NewJSONHandler(&out, nil), slog.NewTextHandler(&out, nil)} {
		for _, value := range []any{opts.Sources, &opts.Sources, opts, &opts, []plan.Options{opts}} {
			out.Reset()
			slog.New(handler).Info("planning", "value", value)
			assert.Contains(t, out.String(), "1 Secrets")
			assert.NotContains(t, out.String(), "hunter2")
			assert.NotContains(t, out.String(), base64.StdEncoding.EncodeToString([]byte("hunter2-a")))
		}
	}
}

func TestEnvThatIsReadOnceIsReportedWhereItMatters(t *testing.T) {
	const env = "env: [{name: A, valueFrom: {secretKeyRef: {name: keys, key: a}}}, {name: B, valueFrom: {secretKeyRef: {name: keys, key: c}}}]"
	immutable := objects()
	immutable.Sources.Secrets[0].Immutable = ptr.To(true)
	for name, c := range map[string]struct {
		pod       *v1.Pod
		opts      plan.Options
		delegated podbridge.Duties
		reported  bool
	}{
		"restarts":     {pod: podWith(t, env), opts: objects(), reported: true},
		"starts later": {pod: podWith(t, env, "restartPolicy: Never, initContainers: [{name: i, image: i:1}]"), opts: objects(), reported: true},
		"starts once":  {pod: podWith(t, env, "restartPolicy: Never"), opts: objects()},
		"immutable":    {pod: podWith(t, env), opts: immutable},
		"delegated":    {pod: podWith(t, env), opts: objects(), delegated: podbridge.DutyEnv},
	} {
		p, _ := mustPlan(t, c.pod, c.opts).Delegate(c.delegated)
		findings := leftOver(p, func(t *plan.Tracker) {
			t.Done(p.RestartPolicy.Field)
			for _, v := range p.Containers[0].Env {
				t.Done(v.Field)
			}
		})
		var want []string
		if c.reported {
			want = []string{"spec.containers[0].env[0].valueFrom.secretKeyRef approximated NotRenewed"}
		}
		assert.Equal(t, want, brief(findings, podbridge.ScopePod), name)
	}
}

// The sizes are those of a kubelet's calculateEmptyDirMemorySize.
func TestAMemoryEmptyDirHasAKubeletsSize(t *testing.T) {
	const limit = "resources: {limits: {memory: 64Mi}}"
	for name, c := range map[string]struct {
		dir, container, spec, allocatable string
		mib                               int64
	}{
		"no bound":                  {},
		"the node":                  {allocatable: "1Gi", mib: 1024},
		"the pod's limit":           {container: limit, allocatable: "1Gi", mib: 64},
		"a smaller sizeLimit":       {container: limit, dir: "sizeLimit: 8Mi", mib: 8},
		"a larger sizeLimit":        {container: limit, dir: "sizeLimit: 1Gi", mib: 64},
		"a sidecar and overhead":    {container: limit, spec: "overhead: {memory: 1Mi}, initContainers: [{name: s, image: s:1, restartPolicy: Always, " + limit + "}],", mib: 129},
		"a container with no limit": {container: limit, spec: "initContainers: [{name: i, image: i:1}],"},
		"a limit for the whole pod": {spec: limit + ",", mib: 64},
	} {
		opts := objects()
		if c.allocatable != "" {
			opts.Node.Allocatable = v1.ResourceList{v1.ResourceMemory: resource.MustParse(c.allocatable)}
		}
		pod := podWith(t, "volumeMounts: [{name: v, mountPath: /v}], "+c.container, c.spec+"volumes: [{name: v, emptyDir: {medium: Memory, "+c.dir+"}}]")
		size := mustPlan(t, pod, opts).Volumes[0].EmptyDir.SizeLimit
		assert.Equal(t, c.mib<<20, size.Value, name)
		assert.Equal(t, c.mib > 0, size.Set(), name)
	}
}

func TestAMissingReferenceNamesWhatWaitsForIt(t *testing.T) {
	pod := podWith(t, "env: [{name: A, valueFrom: {configMapKeyRef: {name: conf, key: z}}}], volumeMounts: [{name: v, mountPath: /v}]",
		"volumes: [{name: v, secret: {secretName: gone}}]")
	_, err := plan.New(pod, objects())
	var refusal *podbridge.Error
	require.ErrorAs(t, err, &refusal)
	require.Len(t, refusal.Findings, 2)
	assert.Equal(t, podbridge.Missing{Container: "app", Problem: `ConfigMap "conf" has no key "z".`}, refusal.Findings[0].Missing)
	assert.Equal(t, podbridge.Missing{Volume: "v", Problem: `Secret "gone" was not found.`}, refusal.Findings[1].Missing)
}

func TestAnAdapterCanAskWhatIsWaived(t *testing.T) {
	opts := plan.Options{Policy: podbridge.Policy{Allow: []string{"spec.volumes[*].projected"}}}
	tracker := mustPlan(t, podWith(t, ""), opts).Track()
	assert.True(t, tracker.Waives(plan.At("spec.volumes[0].projected").NodeScope(), podbridge.CodeSecretExposed))
	assert.False(t, tracker.Waives(plan.At("spec.volumes[0].secret").NodeScope(), podbridge.CodeSecretExposed))
}

func TestEnvThatVirtualKubeletResolvedCountsAsSecret(t *testing.T) {
	const password = "{name: PASSWORD, value: hunter2}"
	for container, resolved := range map[string]bool{
		"envFrom: [], env: [" + password + "]":                                       true,
		"env: [" + password + ", {name: KUBERNETES_PORT_443_TCP_PROTO, value: tcp}]": true,
		"env: [" + password + ", {name: KUBERNETES_SERVICE_HOST, value: api}]":       false,
	} {
		pod := podWith(t, container)
		assert.Equal(t, "hunter2", envOf(mustPlan(t, pod, objects()).Containers[0], plan.Text.String)["PASSWORD"], "a manifest")
		pod.UID = "1"
		assert.Equal(t, resolved, envOf(mustPlan(t, pod, objects()).Containers[0], plan.Text.String)["PASSWORD"] == plan.Redacted, container)
	}
}
