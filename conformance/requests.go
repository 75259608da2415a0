package conformance

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/manifest"
	"github.com/podbridge/podbridge/plan"
)

// GoldenRequests translates every fixture, and compares the request and the findings
// with dir/NAME.golden. To stay short, a file holds only what differs from the result
// for a pod of the same name with one plain container; minimal.golden holds all of
// that. The fixtures' made-up secrets are shown. Any other .golden file in dir fails
// the test.
//
// Whatever the files say, the translator must be deterministic, leave its input alone,
// refuse what a kubelet would not run, and keep secrets out of its findings, its error
// and the request's JSON. A request that has a Reveal method must hide them from fmt too.
func GoldenRequests[R any](t *testing.T, dir string, tr Translator[R]) {
	t.Helper()
	var cases []goldenCase
	for _, f := range Fixtures() {
		cases = append(cases, goldenCase{f.Name, func() (string, error) { return tr.fixtureText(f) }})
	}
	runGoldens(t, dir, cases)
}

func (tr Translator[R]) fixtureText(f Fixture) (string, error) {
	out, err := tr.check(f.Pod, f.Options)
	err = errors.Join(err, checkRefusal(f.Want, out), checkSecrets(out))
	if err != nil {
		return "", err
	}
	var base outcome
	if bare := barePod(f.Pod.Namespace, f.Pod.Name); !reflect.DeepEqual(bare.Spec, f.Pod.Spec) {
		bare.UID = f.Pod.UID
		if base, err = tr.run(bare, nodeOptions(plan.Sources{})); err != nil {
			return "", fmt.Errorf("a bare pod: %w", err)
		}
	}
	var w strings.Builder
	fmt.Fprintf(&w, "# %s\n", f.Doc)
	out.write(&w, out.revealed, base)
	return w.String(), nil
}

// checkRefusal reports a pod that would run here and not on a kubelet, or that waits for what it was given.
func checkRefusal(want Expected, out outcome) error {
	has := func(match func(podbridge.Finding) bool) bool {
		return slices.ContainsFunc(out.findings, func(f podbridge.Finding) bool { return f.Refuses() && match(f) })
	}
	waits := has(func(f podbridge.Finding) bool {
		return f.Code == podbridge.CodeMissingReference && strings.Contains(f.Message, want.Missing)
	})
	switch {
	case want.Missing != "" && !waits:
		return fmt.Errorf("a kubelet would wait for %q, and no finding of code MissingReference names it: %v", want.Missing, out.findings)
	case want.Missing == "" && waits:
		return fmt.Errorf("a reference is said to be missing, and all were given: %v", out.findings)
	case want.Invalid != "" && !has(func(f podbridge.Finding) bool { return f.Field == want.Invalid && !f.Code.Waivable() }):
		return fmt.Errorf("a kubelet would reject %s, and no refusal that can't be waived names it: %v", want.Invalid, out.findings)
	}
	return nil
}

// fixtureSecrets are the secret values of all fixtures.
var fixtureSecrets = []string{
	accountToken, "secret-user", "secret-password", "secret-new", "secret:pass", "secret-path", "secret-glob", "secret-port",
}

func checkSecrets(out outcome) error {
	request, err := json.Marshal(out.request)
	if err != nil {
		return err
	}
	shown := fmt.Sprint(out.findings, out.err, string(request))
	if out.hides {
		shown += fmt.Sprintf("%v %+[1]v %#[1]v", out.request)
	}
	for _, secret := range fixtureSecrets {
		if strings.Contains(shown, secret) || strings.Contains(shown, base64.StdEncoding.EncodeToString([]byte(secret))) {
			return fmt.Errorf("the secret %q shows in a finding, in the error, or in the request without Reveal", secret)
		}
	}
	return nil
}

// write writes the request and the findings, as far as they differ from base.
func (out outcome) write(w *strings.Builder, request any, base outcome) {
	if out.refusal != "" {
		fmt.Fprintf(w, "error: %s\n", out.refusal)
	} else {
		render(w, "", request, base.revealed)
	}
	for _, f := range out.findings {
		if f.Refuses() || !slices.Contains(base.findings, f) {
			fmt.Fprintf(w, "finding (%s) %v\n", f.Scope, f)
		}
	}
	for _, f := range base.findings {
		if !slices.ContainsFunc(out.findings, func(g podbridge.Finding) bool { return g.Field == f.Field }) && out.refusal == "" {
			fmt.Fprintf(w, "no finding %s\n", f.Field)
		}
	}
}

// GoldenManifests translates the pods of each .yaml, .yml and .json file in dir, and
// compares the whole requests, with secrets hidden, and the findings with NAME.golden
// beside it. A file is read by package manifest, and holds the objects that its pods
// refer to. Any other .golden file in dir fails the test.
//
// The translator gets options with nothing but those objects, and may add to them.
func GoldenManifests[R any](t *testing.T, dir string, tr Translator[R]) {
	t.Helper()
	entries, err := os.ReadDir(dir)
	if err != nil {
		t.Fatal(err)
	}
	var cases []goldenCase
	for _, entry := range entries {
		if ext := filepath.Ext(entry.Name()); ext == ".yaml" || ext == ".yml" || ext == ".json" {
			text := func() (string, error) { return tr.manifestText(filepath.Join(dir, entry.Name())) }
			cases = append(cases, goldenCase{strings.TrimSuffix(entry.Name(), ext), text})
		}
	}
	runGoldens(t, dir, cases)
}

func (tr Translator[R]) manifestText(path string) (string, error) {
	pods, err := manifest.Load(path)
	if err != nil {
		return "", err
	}
	if len(pods) == 0 {
		return "", fmt.Errorf("%s holds no pod or workload", path)
	}
	var w strings.Builder
	for _, p := range pods {
		out, err := tr.check(p.Pod, plan.Options{Sources: p.Sources})
		if err != nil {
			return "", fmt.Errorf("%s: %w", p.Position, err)
		}
		request, err := asJSON(out.request)
		if err != nil {
			return "", fmt.Errorf("%s: %w", p.Position, err)
		}
		fmt.Fprintf(&w, "# %s/%s\n", p.Pod.Namespace, p.Pod.Name)
		out.write(&w, request, outcome{})
	}
	return w.String(), nil
}
