package eci_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	sdk "github.com/aliyun/alibaba-cloud-sdk-go/services/eci"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	"pgregory.net/rapid"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/eci"
	"github.com/podbridge/podbridge/eci/ecitest"
	"github.com/podbridge/podbridge/plan"
	"github.com/podbridge/podbridge/test/rig/property"
)

func requestWithSecret(t *testing.T) *eci.Request {
	r := row{container: fromSecret + ", args: [a, '', c], livenessProbe: {exec: {command: [check, now]}}, securityContext: {runAsUser: 1}"}
	req, _, err := translate(r.pod(t), secretHolding("hunter2"))
	require.NoError(t, err)
	return req
}

func TestNoVerbShowsASecret(t *testing.T) {
	req := requestWithSecret(t)
	req.Set("Container.1.EnvironmentVar.1.Value", "hunter3")
	hidden := struct{ byValue eci.Request }{*req}
	for _, value := range []any{req, *req, req.Reveal(), hidden, &hidden, struct{ byPointer *eci.Request }{req}} {
		for _, verb := range []string{"%v", "%+v", "%#v", "%s", "%q", "%d"} {
			assert.NotContains(t, fmt.Sprintf(verb, value), "hunter")
		}
	}
	redacted, err := json.Marshal(req)
	require.NoError(t, err)
	revealed, err := json.Marshal(req.Reveal())
	require.NoError(t, err)
	assert.Contains(t, string(revealed), "hunter3")
	assert.Equal(t, strings.Replace(string(revealed), "hunter3", plan.Redacted, 1), string(redacted))
	assert.Equal(t, "bad value [redacted]", req.Scrub("bad value hunter3"))
}

func TestEditing(t *testing.T) {
	req := requestWithSecret(t)
	before := req.Reveal()
	req.Set("ZoneId", "b")
	req.Set("Container.1.Image", "other")
	req.Delete("Container.1.LivenessProbe")
	req.Delete("Container.1.Im")
	assert.Subset(t, req.Params(), params{"ZoneId": "b", "Container.1.Image": "other"})
	assert.NotContains(t, fmt.Sprint(req), "LivenessProbe")
	image, _ := before.Get("Container.1.Image")
	assert.Equal(t, "app:1", image, "a copy stays as it was")
}

func TestDeletingAnItemLeavesNoGap(t *testing.T) {
	r := row{container: "args: [" + repeat(11, "a#") + "], env: [{name: A, value: a}, {name: KEY, valueFrom: {secretKeyRef: {name: s, key: k}}}, {name: Z, value: z}]"}
	req, _, err := translate(r.pod(t), secretHolding("hunter2"))
	require.NoError(t, err)
	req.Delete("Container.1.EnvironmentVar.1")
	req.Delete("Container.1.Arg.1")
	app := deliver(t, req, ecitest.Options{}).Containers["app"]
	assert.Equal(t, params{"KEY": "hunter2", "Z": "z"}, app.Env)
	assert.Equal(t, strings.Split(repeat(11, "a#"), ",")[1:], app.Args)
	assert.NotContains(t, fmt.Sprint(req), "hunter2")
	assert.Contains(t, fmt.Sprint(req), `"Container.1.EnvironmentVar.2.Value":"z"`)
}

func TestAnyParameterIsKept(t *testing.T) {
	long := strings.Repeat("n.", 200)
	property.Check(t, 50, rapid.MapOf(rapid.String(), rapid.String()), func(want map[string]string) {
		want[long], want[""] = strings.Repeat("\xff", 70_000), ""
		var req eci.Request
		for name, value := range want {
			req.Set(name, value)
		}
		assert.Equal(t, want, req.Params())
	})
}

func TestSDK(t *testing.T) {
	req := requestWithSecret(t)
	for _, odd := range []string{"Container.2.Unknown", "Container.0.Name", "Container.99999999.Name", "Container", "Cpu.1", ""} {
		req.Set(odd, "x")
	}
	typed := req.SDK()
	assert.Equal(t, "Always", typed.RestartPolicy)
	assert.NotEmpty(t, *typed.Tag)
	assert.Equal(t, []sdk.CreateContainerGroupContainer{{
		Name: "app", Image: "app:1", ImagePullPolicy: "IfNotPresent", Arg: []string{"a", "", "c"},
		EnvironmentVar: &[]sdk.CreateContainerGroupEnvironmentVar{{Key: "KEY", Value: "hunter2"}},
		LivenessProbe: sdk.CreateContainerGroupLivenessProbe{
			Exec: sdk.CreateContainerGroupExec{Command: []string{"check", "now"}}, PeriodSeconds: "10", TimeoutSeconds: "1", SuccessThreshold: "1", FailureThreshold: "3",
		},
	}}, *typed.Container)
}

func TestWhatTheSDKLacksIsNamed(t *testing.T) {
	assert.Equal(t, []string{
		"Container.1.EnvironmentVarHide", "Container.1.SecurityContext.RunAsUser", "Container.1.TerminationMessagePath", "HostName",
	}, requestWithSecret(t).OmittedBySDK())
}

func TestSpec(t *testing.T) {
	req := requestWithSecret(t)
	req.Set("CpuArchitecture", "ARM64")
	req.Set("Container.1.LifecyclePreStopHandlerHttpGetHttpHeader.1.Name", "A")
	req.Set("Container.1.Cpu", "many")
	spec := req.Spec()
	assert.Equal(t, "ARM64", spec.CPUArchitecture)
	assert.Equal(t, []eci.ContainerSpec{{
		Name: "app", Image: "app:1", ImagePullPolicy: "IfNotPresent", Arg: []string{"a", "", "c"},
		EnvironmentVar: []eci.EnvironmentVar{{Key: "KEY", Value: "hunter2"}}, EnvironmentVarHide: true,
		SecurityContext: eci.SecurityContext{RunAsUser: ptr.To(int64(1))}, TerminationMessagePath: "/dev/termination-log",
		LivenessProbe: &eci.Probe{
			Exec: eci.ExecAction{Command: []string{"check", "now"}}, PeriodSeconds: 10, TimeoutSeconds: 1, SuccessThreshold: 1, FailureThreshold: 3,
		},
		LifecyclePreStopHandler: &eci.Handler{HTTPGet: eci.HTTPGet{HTTPHeader: []eci.NameValue{{Name: "A"}}}},
	}}, spec.Container)

	spec.Container[0].Arg[0] = "changed"
	assert.Equal(t, "a", req.Spec().Container[0].Arg[0], "it is a copy")
}

func TestEverySecretParameterIsRedacted(t *testing.T) {
	const uses = fromSecret + ", command: [$(KEY)], args: [a, $(KEY)]"
	pod := row{
		container: uses + ", volumeMounts: [{name: a, mountPath: /a}, {name: s, mountPath: /s}, {name: o, mountPath: /o}]",
		spec: "initContainers: [{name: init, image: i, " + uses + "}, {name: side, image: i, restartPolicy: Always, " + uses + "}], " +
			"volumes: [{name: a}, {name: s, secret: {secretName: s}}, {name: o, flexVolume: {driver: alicloud/oss, options: {akSecret: hunter2}}}]",
	}.pod(t)
	req, _, err := plan.Translate(pod, exposing("hunter2"), eci.Config{InlineVolumes: true}, eci.Translate)
	require.NoError(t, err)
	var shown params
	require.NoError(t, json.Unmarshal([]byte(fmt.Sprint(req)), &shown))
	want := req.Params()
	for name, value := range want {
		if strings.Contains(value, "hunter2") || value == "aHVudGVyMg==" {
			want[name] = plan.Redacted
		}
	}
	assert.Equal(t, want, shown)
	assert.Equal(t, 11, strings.Count(fmt.Sprint(req), plan.Redacted))
}

// Whatever the text, the process gets the plan's, or a finding says that it may not.
func TestTextArrivesExactly(t *testing.T) {
	piece := rapid.SampledFrom([]string{"$", "$$", "(", ")", "A", "$(A)", "$(B)", "$(IP)", "$(KEY)", " ", "&=+%", "é\n"})
	text := rapid.Map(rapid.SliceOfN(piece, 0, 6), func(pieces []string) string { return strings.Join(pieces, "") })
	base := row{container: "env: [" + podIPVariable + ", {name: KEY, valueFrom: {secretKeyRef: {name: s, key: k}}}]"}.pod(t)
	property.Check(t, 150, rapid.SliceOfN(text, 4, 4), func(texts []string) {
		pod := base.DeepCopy()
		c := &pod.Spec.Containers[0]
		c.Env, c.Args = append(c.Env, v1.EnvVar{Name: "B", Value: texts[0]}, v1.EnvVar{Name: "A", Value: texts[1]}), texts[2:3]
		p, err := plan.New(pod, exposing("hunter2"+texts[3]))
		require.NoError(t, err)
		for _, mode := range expansionModes {
			req, findings, err := eci.Translate(p, eci.Config{Expansion: mode.told})
			require.NotContains(t, fmt.Sprint(req, findings, err), "hunter2")
			if err != nil && mode.told == eci.ExpansionNone || mode.told == eci.ExpansionUnknown && slices.ContainsFunc(findings, doubtsExpansion) {
				continue
			}
			require.NoError(t, err)
			group := deliver(t, req, ecitest.Options{Expand: mode.expands})
			got := group.Containers["app"]
			require.Equal(t, []string{filled(p.Containers[0].Args.Value[0], group.IP)}, got.Args)
			for _, v := range p.Containers[0].Env {
				require.Equal(t, filled(v.Value, group.IP), got.Env[v.Name], v.Name)
			}
		}
	})
}

// expansionModes pairs what the operator has set with what ECI may do.
var expansionModes = []struct {
	told    eci.Expansion
	expands bool
}{{eci.ExpansionUnknown, false}, {eci.ExpansionUnknown, true}, {eci.ExpansionNone, false}, {eci.ExpansionKubelet, true}}

func doubtsExpansion(f podbridge.Finding) bool {
	return f.Code == podbridge.CodeUnconfirmed && strings.Contains(f.Message, "expand")
}

func filled(text plan.Text, ip string) string {
	var b strings.Builder
	for _, piece := range text.Pieces() {
		b.WriteString(piece.Literal.Reveal())
		if piece.FieldPath != "" {
			b.WriteString(ip)
		}
	}
	return b.String()
}
