package conformance

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/plan"
	"github.com/podbridge/podbridge/status"
)

// recorder keeps the errors that would fail a test.
type recorder struct {
	testing.TB
	errors string
}

func (r *recorder) Error(args ...any) { r.errors += fmt.Sprintln(args...) }

func golds(t *testing.T, path string, value any) string {
	r := &recorder{TB: t}
	Golden(r, path, value)
	return r.errors
}

func read(t *testing.T, path ...string) string {
	data, err := os.ReadFile(filepath.Join(path...))
	require.NoError(t, err)
	return string(data)
}

func write(t *testing.T, text string, path ...string) {
	require.NoError(t, os.WriteFile(filepath.Join(path...), []byte(text), 0o600))
}

func TestGolden(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new", "x.golden")
	value := map[string]any{"b": "<two>\n", "a": []int{1}, "none": nil}
	t.Setenv("PODBRIDGE_UPDATE", "")
	assert.Contains(t, golds(t, path, value), "does not exist; to write it, run the test with PODBRIDGE_UPDATE=1")
	assert.NoFileExists(t, path)

	t.Setenv("PODBRIDGE_UPDATE", "1")
	assert.Empty(t, golds(t, path, value))
	const text = "a: [1]\nb: \"<two>\\n\"\n"
	assert.Equal(t, text, read(t, path))

	t.Setenv("PODBRIDGE_UPDATE", "0")
	write(t, strings.ReplaceAll(text, "\n", "\r\n"), path)
	assert.Empty(t, golds(t, path, value))
	value["a"] = []int{2}
	assert.Regexp(t, `(?s)differs.*-.*a: \[1\].*\+.*a: \[2\]`, golds(t, path, value))
	assert.Contains(t, golds(t, path, func() {}), "unsupported type")
}

func TestStaleFiles(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"kept.golden", "old.golden", "pod.yaml"} {
		write(t, "", dir, name)
	}
	cases := []goldenCase{{name: "kept"}}
	t.Setenv("PODBRIDGE_UPDATE", "")
	assert.ErrorContains(t, checkDir(dir, cases), "old.golden is stale")

	t.Setenv("PODBRIDGE_UPDATE", "1")
	for _, bad := range [][]goldenCase{nil, {{name: ""}}, {{name: "../up"}}, {{name: "a"}, {name: "a"}}} {
		assert.Error(t, checkDir(dir, bad))
	}
	assert.NoError(t, checkDir(dir, cases))
	assert.NoFileExists(t, filepath.Join(dir, "old.golden"))
	assert.FileExists(t, filepath.Join(dir, "kept.golden"))
	assert.FileExists(t, filepath.Join(dir, "pod.yaml"))
}

func TestRender(t *testing.T) {
	long := strings.Repeat("x", lineWidth)
	for _, c := range []struct{ doc, base, want string }{
		{`{"a": {"b": 9007199254740993}}`, `null`, "a: {\"b\":9007199254740993}\n"},
		{`{"a": {"b": "` + long + `", "c d": []}}`, `null`, "a.b: \"" + long + "\"\na.\"c d\": []\n"},
		{`{"a": [{"b": 1, "c": 2}]}`, `{"a": [{"b": 1}, {}]}`, "a[0].c: 2\na[1]: (absent)\n"},
		{`{"a": {}}`, `{"a": {"b": 1}}`, "a: {}\n"},
		{`{"a": 1}`, `{"a": 1}`, ""},
		{`"text"`, `null`, "\"text\"\n"},
		{`null`, `null`, ""},
	} {
		doc, err := asJSON(json.RawMessage(c.doc))
		require.NoError(t, err)
		base, err := asJSON(json.RawMessage(c.base))
		require.NoError(t, err)
		var w strings.Builder
		render(&w, "", doc, base)
		assert.Equal(t, c.want, w.String())
	}
}

// echo is a translator whose request is the first container's args.
func echo(pod *v1.Pod, _ plan.Options) (any, []podbridge.Finding, error) {
	return map[string]any{"name": pod.Name, "args": pod.Spec.Containers[0].Args}, nil, nil
}

func TestFixtureTextShowsWhatDiffersFromABarePod(t *testing.T) {
	for name, want := range map[string]string{"minimal": `name: "minimal"`, "args-only": `args: ["--v"]`} {
		f := LoadFixture(t, name)
		text, err := Translator[any](echo).fixtureText(f)
		require.NoError(t, err)
		assert.Equal(t, "# "+f.Doc+"\n"+want+"\n", text)
	}
}

func TestBrokenTranslatorsAreCaught(t *testing.T) {
	gives := func(request any, err error, findings ...podbridge.Finding) Translator[any] {
		return func(*v1.Pod, plan.Options) (any, []podbridge.Finding, error) { return request, findings, err }
	}
	finding := func(field string, code podbridge.Code, severity podbridge.Severity, message string) podbridge.Finding {
		return podbridge.Finding{Field: field, Code: code, Severity: severity, Message: message}
	}
	calls := 0
	for _, c := range []struct {
		says, fixture string
		tr            Translator[any]
	}{
		{"not with a refusal", "minimal", gives(nil, errors.New("boom"))},
		{"no finding says why", "minimal", gives(nil, podbridge.ErrRefused)},
		{"there is no error", "minimal", gives(1, nil, finding("spec", "X", podbridge.Refused, "No."))},
		{"neither a request nor an error", "minimal", gives(nil, nil)},
		{"lacks its code, severity or message", "minimal", gives(1, nil, finding("spec", "X", podbridge.Dropped, ""))},
		{"names no field", "minimal", gives(1, nil, finding("spec.hostnam", "X", podbridge.Dropped, "No."))},
		{"all were given", "minimal", gives(nil, podbridge.ErrMissingReference, finding("spec", podbridge.CodeMissingReference, podbridge.Refused, "No."))},
		{`would wait for "late-login"`, "env-missing-secret", echo},
		{"would reject spec.containers[0].volumeMounts[0].subPathExpr", "files-subpath-escape", echo},
		{"the secret", "env-key-refs", gives("secret-password", nil)},
		{"the secret", "env-key-refs", gives([]byte("secret-password"), nil)},
		{"the secret", "env-key-refs", gives(1, nil, finding("spec", "X", podbridge.Dropped, "Bad value secret-password."))},
		{"the secret", "env-key-refs", gives(hiddenFromJSON{"secret-password"}, nil)},
		{"two different results", "minimal", func(*v1.Pod, plan.Options) (any, []podbridge.Finding, error) { calls++; return calls, nil, nil }},
		{"changed its input", "minimal", func(pod *v1.Pod, opts plan.Options) (any, []podbridge.Finding, error) {
			pod.Spec.RestartPolicy = v1.RestartPolicyAlways
			return echo(pod, opts)
		}},
	} {
		_, err := c.tr.fixtureText(LoadFixture(t, c.fixture))
		assert.ErrorContains(t, err, c.says)
	}
}

type hiddenFromJSON struct{ secret string }

func (h hiddenFromJSON) Reveal() any { return h.secret }

func TestGoldenManifests(t *testing.T) {
	dir := t.TempDir()
	const pod = "apiVersion: v1\nkind: Pod\nmetadata: {name: web}\nspec: {containers: [{name: app, image: app, %s: [x]}]}\n"
	write(t, fmt.Sprintf(pod, "args"), dir, "web.yml")
	t.Setenv("PODBRIDGE_UPDATE", "1")
	GoldenManifests(t, dir, echo)
	assert.Equal(t, "# default/web\nargs: [\"x\"]\nname: \"web\"\n", read(t, dir, "web.golden"))

	for text, says := range map[string]string{fmt.Sprintf(pod, "argz"): "web.yml:4", "": "holds no pod"} {
		write(t, text, dir, "web.yml")
		_, err := Translator[any](echo).manifestText(filepath.Join(dir, "web.yml"))
		assert.ErrorContains(t, err, says)
	}
}

func TestGoldenStatuses(t *testing.T) {
	seen := func(c status.Container) status.Observation {
		c.Name = "app"
		return status.Observation{Containers: []status.Container{c}}
	}
	life := StatusCase[status.Observation]{Name: "job", Pod: LoadFixture(t, "restart-on-failure").Pod, States: []status.Observation{
		seen(status.Container{State: status.Running, Restarts: 1}),
		seen(status.Container{State: status.Exited, Exit: status.Exit{Code: ptr.To(int32(0))}}),
		{},
	}}
	GoldenStatuses(t, "testdata/statuses", status.Compute, []StatusCase[status.Observation]{life})

	for says, spoil := range map[string]func(*v1.Pod, *v1.PodStatus, time.Time){
		"state 1: the pod was changed":        func(pod *v1.Pod, _ *v1.PodStatus, _ time.Time) { pod.Name = "other" },
		"state 1: container app has no statu": func(_ *v1.Pod, st *v1.PodStatus, _ time.Time) { st.ContainerStatuses = nil },
		"state 1, seen again":                 func(_ *v1.Pod, st *v1.PodStatus, now time.Time) { st.Message = now.String() },
		"the restart count fell": func(_ *v1.Pod, st *v1.PodStatus, _ time.Time) {
			if st.Phase == v1.PodSucceeded {
				st.ContainerStatuses[0].RestartCount = 0
			}
		},
	} {
		_, err := life.text(func(pod *v1.Pod, seen status.Observation, now time.Time) v1.PodStatus {
			st := status.Compute(pod, seen, now)
			spoil(pod, &st, now)
			return st
		})
		assert.ErrorContains(t, err, says)
	}
	life.Pod.Status.Phase = v1.PodFailed
	_, err := life.text(func(*v1.Pod, status.Observation, time.Time) v1.PodStatus { return v1.PodStatus{Phase: v1.PodRunning} })
	assert.ErrorContains(t, err, "the phase went from Failed to Running")
}
