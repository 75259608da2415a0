package zun_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/conformance"
	"github.com/podbridge/podbridge/plan"
	"github.com/podbridge/podbridge/status"
	"github.com/podbridge/podbridge/zun"
)

// plain is waived for a plain container, under a host that offers the given duties.
func plain(t *testing.T, cfg zun.Config, duties podbridge.Duties, spec string) (*zun.PlainRequest, []string) {
	t.Helper()
	req, findings, err := plan.Translate(podFrom(t, spec), plan.Options{Sources: secrets, Policy: allowAll, DisabledDuties: ^duties}, cfg, zun.TranslatePlain)
	require.NoError(t, err, spec)
	return req, podFindings(findings)
}

// Zun fills an empty entrypoint or command from the image, and Docker takes [""] for no entrypoint.
func TestPlainCommandLine(t *testing.T) {
	for fields, want := range map[string]string{
		"":                                `[] []`,
		"args: [-v]":                      `[] ["-v"]`,
		"command: [/app]":                 `[""] ["/app"]`,
		"command: [/app], args: [-v]":     `["/app"] ["-v"]`,
		"command: [sh, -c], args: [a, b]": `["sh"] ["-c" "a" "b"]`,
		"command: ['', x]":                `[""] ["" "x"]`,
	} {
		req, findings := plain(t, zun.Config{}, 0, app(fields))
		assert.Equal(t, want, fmt.Sprintf("%q %q", req.Container.Entrypoint, req.Container.Command), fields)
		assert.Empty(t, findings, fields)
	}
}

func TestPlainSizes(t *testing.T) {
	const defaulted = "app.resources.limits[memory] approximated Defaulted"
	for _, tc := range []struct {
		resources string
		cpu       float64
		mib       int64
		findings  []string
	}{
		{"", 0.1, 512, nil},
		{"requests: {cpu: 250m}, limits: {memory: 64Mi}", 0.25, 64, nil},
		{"requests: {memory: 64Mi}", 0.1, 512, []string{defaulted}},
		{"requests: {memory: 1Gi}", 0.1, 1024, []string{defaulted}},
		{"requests: {memory: 9Gi}", 0.1, 8192, []string{"app.resources.requests[memory] refused Unsupported"}},
		{"limits: {memory: 9Gi}", 0.1, 8192, []string{"app.resources.limits[memory] refused Unsupported"}},
	} {
		req, findings := plain(t, zun.Config{}, 0, app("resources: {"+tc.resources+"}"))
		assert.Equal(t, []any{tc.cpu, tc.mib, tc.findings}, []any{req.Container.CPU, req.Container.MemoryMiB, findings}, tc.resources)
	}
}

func TestPlainMountsThatAnUploadCannotStandFor(t *testing.T) {
	const volumes = "volumes: [{name: tmp}, {name: data, cinder: {fsType: ext4, volumeID: " + disk + "}}, " +
		"{name: db, secret: {secretName: db, items: [{key: text, path: dir/text}]}}]"
	const exposed = "volumes[2].secret refused SecretExposed"
	refused := func(i int) []string { return []string{fmt.Sprintf("app.volumeMounts[%d] refused Unsupported", i)} }
	for mounts, want := range map[string][]string{
		"{name: tmp, mountPath: /tmp}":                                                   nil,
		"{name: tmp, mountPath: /dev/shm}":                                               refused(0),
		"{name: tmp, mountPath: /etc}":                                                   refused(0),
		"{name: tmp, mountPath: /}":                                                      refused(0),
		"{name: tmp, mountPath: /a}, {name: tmp, mountPath: /b, subPath: b}":             refused(1),
		"{name: tmp, mountPath: /a, subPath: a}, {name: tmp, mountPath: /b, subPath: b}": nil,
		"{name: data, mountPath: /a}, {name: tmp, mountPath: /a/b}":                      refused(1),
		"{name: db, mountPath: /a}, {name: data, mountPath: /a/b}":                       refused(0),
		"{name: data, mountPath: /a}, {name: data, mountPath: /b}":                       refused(1),
		"{name: data, mountPath: /a}, {name: tmp, mountPath: /b}":                        {"app.volumeMounts[1] approximated Differs"},
		"{name: db, mountPath: /a}, {name: tmp, mountPath: /a/dir/b}":                    refused(1),
		"{name: db, mountPath: /a}, {name: tmp, mountPath: /a/other/b}":                  nil,
	} {
		_, findings := plain(t, zun.Config{}, 0, app("volumeMounts: ["+mounts+"]", volumes))
		assert.ElementsMatch(t, want, slices.DeleteFunc(findings, func(f string) bool { return f == exposed }), mounts)
	}
}

func TestNoSecretIsSentUntilItsExposureIsWaived(t *testing.T) {
	allowed := podbridge.Policy{Allow: []string{"SecretExposed"}}
	for _, spec := range []string{app(fromSecret("text")), app("volumeMounts: [{name: db, mountPath: /db}]", "volumes: [{name: db, secret: {secretName: db}}]")} {
		_, _, err := plan.Translate(podFrom(t, spec), plan.Options{Sources: secrets}, zun.Config{}, zun.TranslatePod)
		assert.ErrorContains(t, err, "refused (SecretExposed)")
		req, _, err := plan.Translate(podFrom(t, spec), plan.Options{Sources: secrets, Policy: allowed}, zun.Config{}, zun.TranslatePod)
		require.NoError(t, err)
		assert.Contains(t, string(marshal(t, req.Reveal())), "hunter2")
	}

	f := conformance.LoadFixture(t, "admitted")
	req, _, err := plan.Translate(f.Pod, f.Options, zun.Config{}, zun.TranslatePlain)
	require.NoError(t, err)
	assert.Empty(t, req.Uploads, "the default token is left out")
	f.Options.Policy = allowed
	req, _, err = plan.Translate(f.Pod, f.Options, zun.Config{}, zun.TranslatePlain)
	require.NoError(t, err)
	assert.Len(t, req.Uploads, 1)
}

func TestPlainLogin(t *testing.T) {
	translate := func(password string) (*zun.PlainRequest, []string) {
		login := &v1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "pull"}, Type: v1.SecretTypeDockerConfigJson, StringData: map[string]string{
			v1.DockerConfigJsonKey: `{"auths": {"docker.io": {"username": "ci", "password": "` + password + `"}}}`,
		}}
		opts := plan.Options{Sources: plan.Sources{Secrets: []*v1.Secret{login}}}
		req, findings, err := plan.Translate(podFrom(t, app("", "imagePullSecrets: [{name: pull}]")), opts, zun.Config{}, zun.TranslatePlain)
		require.NoError(t, err)
		return req, podFindings(findings)
	}
	// Fernet makes 248 characters of 127 bytes, and 268 of 128.
	password := strings.Repeat("p", 127)
	req, findings := translate(password)
	assert.Empty(t, findings)
	assert.Equal(t, req.Login.Name, req.Container.Registry)
	assert.NotContains(t, string(marshal(t, req))+fmt.Sprintf("%+v %+v", req.Reveal(), req.Reveal().Login), password)
	assert.Contains(t, string(marshal(t, req.Reveal())), password)

	req, findings = translate(password + "p")
	assert.Nil(t, req.Login)
	assert.Equal(t, []string{"imagePullSecrets[0] dropped Unsupported"}, findings)
}

func TestAProbeOrHookRunsOrIsReported(t *testing.T) {
	const (
		exec = "{exec: {command: [ok]}"
		get  = "{httpGet: {port: 80}}"
	)
	routed := zun.Config{RouteToPods: true}
	for _, tc := range []struct {
		cfg                     zun.Config
		fields, duties, finding string
	}{
		{duties: "restarts"},
		{fields: "livenessProbe: " + exec + "}", duties: "liveness,restarts"},
		{fields: "livenessProbe: " + exec + ", timeoutSeconds: 6}", duties: "restarts", finding: "app.livenessProbe dropped Unsupported"},
		{fields: "readinessProbe: " + exec + ", timeoutSeconds: 6}", duties: "restarts", finding: "app.readinessProbe refused Unsupported"},
		{fields: "readinessProbe: " + get, duties: "restarts", finding: "app.readinessProbe refused NotConfigured"},
		{fields: "startupProbe: " + get, duties: "restarts", finding: "app.startupProbe refused NotConfigured"},
		{fields: "lifecycle: {preStop: " + get + "}", duties: "restarts", finding: "app.lifecycle.preStop refused NotConfigured"},
		{cfg: routed, fields: "startupProbe: " + get + ", lifecycle: {preStop: " + get + "}", duties: "startup,hooks,restarts"},
	} {
		req, findings := plain(t, tc.cfg, podbridge.AllDuties(), app(tc.fields))
		assert.Equal(t, []string{tc.duties, "no", tc.finding},
			[]string{req.Container.Labels["podbridge.duties"], req.Container.RestartPolicy.Name, strings.Join(findings, ", ")}, tc.fields)
	}

	req, _, err := plan.Translate(podFrom(t, app("readinessProbe: "+get+", livenessProbe: "+get)), plan.Options{}, routed, zun.Translate)
	require.NoError(t, err)
	assert.Equal(t, "readiness", req.Template.Metadata.Labels["podbridge.duties"])
	for _, fields := range []string{"readinessProbe: " + get, "readinessProbe: " + exec + "}", "lifecycle: {postStart: " + exec + "}}"} {
		_, _, err := plan.Translate(podFrom(t, app(fields)), plan.Options{}, zun.Config{}, zun.Translate)
		assert.ErrorIs(t, err, podbridge.ErrRefused, "a capsule with %s", fields)
	}
}

func TestObservePlain(t *testing.T) {
	for _, tc := range []struct {
		policy, status, detail string
		// actions are oldest first. One that ends in "?" is not finished.
		actions string
		stopped bool
		want    string
	}{
		{"Never", "Creating", "", "create?", false, "Pending ContainerCreating 0"},
		{"Never", "Created", "Created", "create start?", false, "Pending ContainerCreating 0"},
		{"Never", "Running", "Up 3 seconds", "create start", false, "Running running 0"},
		{"Never", "Stopped", "Exited(0) None ago ", "create start", false, "Succeeded Completed 0"},
		{"Never", "Stopped", "Exited(3) 5 mins ago ", "create start start", false, "Failed Error 0"},
		// Zun's periodic sync leaves the detail as it was.
		{"Never", "Stopped", "Up 3 seconds", "create start", false, "Pending ContainerCreating 0"},
		{"Never", "Created", "Exited(127)  ago (error)", "create start", false, "Failed StartError 0"},
		{"Never", "Error", "Up 3 seconds", "create start", false, "Failed ContainerStatusUnknown 0"},
		{"Never", "Created", "Created", "create", true, "Failed ContainerCreating 0"},
		{"Always", "Stopped", "Exited(0) 2 seconds ago ", "create start start", false, "Running Completed 1"},
		{"Always", "Running", "Up None", "create start start start", false, "Running running 2"},
		{"Always", "Stopped", "Exited(137) None ago ", "create start stop", true, "Failed Error 0"},
		{"OnFailure", "Stopped", "Exited(0) None ago ", "create start stop start", false, "Succeeded Completed 1"},
		{"OnFailure", "Stopped", "Exited(1) None ago ", "create start stop", false, "Running Error 0"},
		{"OnFailure", "Stopped", "Exited(0) None ago ", "create start stop start?", false, "Pending ContainerCreating 1"},
	} {
		spec := app("", "restartPolicy: "+tc.policy)
		req, _ := plain(t, zun.Config{}, podbridge.AllDuties(), spec)
		s := zun.PlainState{UUID: "1", Name: req.Container.Name, Labels: req.Container.Labels, Status: tc.status, StatusDetail: tc.detail}
		if tc.stopped {
			s.Name += ".stopped"
		}
		for word := range strings.FieldsSeq(tc.actions) {
			a := zun.Action{Action: strings.TrimSuffix(word, "?")}
			if a.Action == word {
				a.FinishTime = "2030-01-01T00:00:00.000000"
			}
			s.Actions = append([]zun.Action{a}, s.Actions...)
		}
		st := status.Compute(podFrom(t, spec), zun.ObservePlain(s), time.Now())
		c, reason := st.ContainerStatuses[0], "running"
		if c.State.Waiting != nil {
			reason = c.State.Waiting.Reason
		} else if c.State.Terminated != nil {
			reason = c.State.Terminated.Reason
		}
		assert.Equal(t, tc.want, fmt.Sprint(st.Phase, " ", reason, " ", c.RestartCount), "%+v", tc)
	}
}

func TestAPlainContainersTimesAndReason(t *testing.T) {
	var s zun.PlainState
	require.NoError(t, json.Unmarshal([]byte(`{"status": "Stopped", "status_detail": "Exited(128) 5 mins ago (error)", "updated_at": "2030-01-01 00:07:00",
		"status_reason": "no such program: hunter2", "environment": {"S": "hunter2"},
		"containerActions": [{"action": "start", "start_time": "2030-01-01T00:01:00.000000", "finish_time": "2030-01-01T00:01:02.000000"}]}`), &s))
	exit := zun.ObservePlain(s).Containers[0].Exit
	assert.Equal(t, "00:01 00:02", exit.StartedAt.Format("15:04 ")+exit.FinishedAt.Format("15:04"))
	assert.Equal(t, "no such program: "+plan.Redacted, exit.Message)
}
