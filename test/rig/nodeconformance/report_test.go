package nodeconformance

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"
)

// A result is how one upstream test ended.
type result struct {
	test, state, message string
}

func (r result) passed() bool { return r.state == "passed" }

func countPassed(results []result) (n int) {
	for _, r := range results {
		if r.passed() {
			n++
		}
	}
	return n
}

// readReport returns the tests that ginkgo started, and any failure outside a test.
// One that skipped itself has not passed.
func readReport(path string) ([]result, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var suites []struct {
		SpecReports []struct {
			ContainerHierarchyTexts           []string
			LeafNodeType, LeafNodeText, State string
			NumAttempts                       int
			Failure                           struct{ Message string }
		}
	}
	if err := json.Unmarshal(data, &suites); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	var results []result
	for _, suite := range suites {
		for _, spec := range suite.SpecReports {
			if spec.LeafNodeType == "It" && spec.NumAttempts > 0 || spec.State == "failed" {
				test := singleSpaced(strings.Join(append(spec.ContainerHierarchyTexts, spec.LeafNodeText), " "))
				results = append(results, result{test, spec.State, spec.Failure.Message})
			}
		}
	}
	return results, nil
}

func singleSpaced(name string) string { return strings.Join(strings.Fields(name), " ") }

// readFailures returns the reasons of the expected failures by test.
func readFailures(path string) (map[string]string, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var entries []struct{ Test, Reason string }
	if err := yaml.UnmarshalStrict(data, &entries); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	reasons := map[string]string{}
	for i, e := range entries {
		if e.Test == "" || e.Reason == "" || reasons[e.Test] != "" {
			return nil, fmt.Errorf("%s: entry %d needs a reason, and a test that no other entry has", path, i+1)
		}
		reasons[e.Test] = e.Reason
	}
	return reasons, nil
}

// compare lists how results differ from what is expected. After a whole run, every expected failure must have run.
func compare(results []result, expected map[string]string, whole bool) (differences []string) {
	unseen := maps.Clone(expected)
	for _, r := range results {
		delete(unseen, r.test)
		switch listed := expected[r.test] != ""; {
		case listed && r.passed():
			differences = append(differences, "passed, so take it off the list of expected failures: "+r.test)
		case !listed && !r.passed():
			differences = append(differences, fmt.Sprintf("%s: %s\n%.600s", r.state, r.test, r.message))
		}
	}
	if whole {
		for test := range unseen {
			differences = append(differences, "listed as an expected failure, but there is no such test: "+test)
		}
	}
	slices.Sort(differences)
	return differences
}

func TestADifferenceEitherWayIsReported(t *testing.T) {
	results := []result{{"fine", "passed", ""}, {"known", "failed", "x"}, {"mended", "passed", ""}, {"new", "skipped", "no luck"}}
	expected := map[string]string{"known": "a limit", "mended": "a limit", "renamed": "a limit"}
	want := []string{
		"listed as an expected failure, but there is no such test: renamed",
		"passed, so take it off the list of expected failures: mended",
		"skipped: new\nno luck",
	}
	assert.Equal(t, want, compare(results, expected, true))
	assert.Equal(t, want[1:], compare(results, expected, false))
}

func TestTheListsOfExpectedFailuresAreWellFormed(t *testing.T) {
	lists, err := filepath.Glob("testdata/*-failures.yaml")
	require.NoError(t, err)
	require.NotEmpty(t, lists)
	for _, list := range lists {
		_, err := readFailures(list)
		assert.NoError(t, err)
	}
}
