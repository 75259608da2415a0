package nodeconformance

import (
	"crypto/rand"
	"crypto/sha256"
	"flag"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podbridge/podbridge/test/rig/cluster"
)

var (
	backend = flag.String("backend", "", "docker or nomad; or kubelet, for the real one")
	focus   = flag.String("focus", "", "run only the tests whose names match this regular expression")
	procs   = flag.Int("procs", 3, "how many tests run at a time, beside those that only wait")
	outDir  = flag.String("out", "", "the folder for logs and reports")
)

// waiting matches the tests that do next to nothing for minutes. They run beside the others.
var waiting = regexp.MustCompile(`Probing container (should \*not\* be restarted|should have monotonically|should not be ready with an exec)` +
	`|CronJob should (not schedule|replace|schedule)|has been compacted away|a failing subpath expansion|changes to a resourcequota status`)

// waitingGap parts the starts of those tests. Among a dozen other starts, a container would be too late for its first probe.
const waitingGap = 20 * time.Second

// hurried matches the tests whose timeouts only a quiet machine meets. They run alone, though they are not [Serial].
var hurried = regexp.MustCompile(`should \*not\* be restarted with a exec|Aggregator Should be able to support`)

// crowding matches the tests that slow down all others, so they run alone and last. The garbage collector's make a hundred
// pods and do not wait for their end. In the Job's, three pods each run a probe's command every second.
var crowding = regexp.MustCompile(`Garbage collector .*\[Serial\]|ignore failure matching on DisruptionTarget`)

// Ginkgo writes its report at its end, so a batch is what a run loses if it is killed.
const largestBatch = 8

// A suite is a choice of Kubernetes' tests.
type suite struct {
	// program is the test binary, below $PODBRIDGE_TOOLS.
	program string
	// has picks the suite's tests by name, and size is how many those are.
	has  func(test string) bool
	size int
}

// run runs the tests in focus that have no result in the folder yet, and judges all results.
// The build names the programs that are tested, and args go to the test binary.
func (s suite) run(t *testing.T, build string, args ...string) {
	expected, err := readFailures("testdata/" + *backend + "-failures.yaml")
	require.NoError(t, err)
	// The suites share many tests, and so one list.
	maps.DeleteFunc(expected, func(test, _ string) bool { return !s.has(test) })
	tests := s.list(t)
	claimFolder(t, s.program+" "+*backend+" "+build)
	t.Logf("logs and reports go to %[1]s; OUT=%[1]s resumes this run", *outDir)

	_, left := progress(t, *outDir, tests)
	idle, parallel, serial := lanes(left)
	var running sync.WaitGroup
	for i, test := range idle {
		running.Go(func() {
			time.Sleep(time.Duration(i) * waitingGap)
			s.runBatch(t, []string{test}, args)
		})
	}
	s.runAll(t, parallel, *procs, args)
	running.Wait()
	s.runAll(t, serial, 1, args)

	results, left := progress(t, *outDir, tests)
	assert.Empty(t, left, "these tests did not run")
	for _, difference := range compare(results, expected, *focus == "") {
		t.Error(difference)
	}
	count := fmt.Sprintf("%d of %d passed\n", countPassed(results), len(tests))
	require.NoError(t, os.WriteFile(filepath.Join(*outDir, "count"), []byte(count), 0o644))
}

// checkFlags comes before anything slow.
func checkFlags(t *testing.T, backends ...string) {
	if *backend == "" {
		t.Skip("takes up to hours: run `make node-conformance` or `make conformance`")
	}
	require.Contains(t, backends, *backend, "BACKEND")
	require.Positive(t, *procs, "PROCS")
	_, err := regexp.Compile(*focus)
	require.NoError(t, err, "FOCUS")
	require.NoError(t, os.MkdirAll(*outDir, 0o755), "OUT")
}

// list returns the names of the suite's tests that are in focus.
func (s suite) list(t *testing.T) (tests []string) {
	listing, err := exec.Command(cluster.Tools(s.program), "--list-tests").Output()
	require.NoError(t, err)
	for line := range strings.Lines(string(listing)) {
		// A line is "FILE:LINE: NAME".
		if _, name, _ := strings.Cut(line, ": "); s.has(name) {
			tests = append(tests, singleSpaced(name))
		}
	}
	require.Len(t, tests, s.size)
	inFocus := regexp.MustCompile(*focus)
	tests = slices.DeleteFunc(tests, func(test string) bool { return !inFocus.MatchString(test) })
	require.NotEmpty(t, tests, "no test has a name that matches FOCUS")
	return tests
}

// claimFolder keeps the results of different suites, back ends and builds from adding up to one count.
func claimFolder(t *testing.T, subject string) {
	path := filepath.Join(*outDir, "subject")
	if before, err := os.ReadFile(path); err == nil {
		require.Equal(t, string(before), subject, "%s holds a run of another suite, back end or build: give a new OUT", *outDir)
	}
	require.NoError(t, os.WriteFile(path, []byte(subject), 0o644))
}

// progress splits tests into those that have a result in the folder, and those left. A failure is a result, and an interruption is not.
func progress(t *testing.T, folder string, tests []string) (results []result, left []string) {
	reports, err := filepath.Glob(filepath.Join(folder, "batch-*.json"))
	require.NoError(t, err)
	known := map[string]result{}
	for _, report := range reports {
		batch, err := readReport(report)
		require.NoError(t, err)
		for _, r := range batch {
			if r.state != "interrupted" {
				known[r.test] = r
			}
		}
	}
	for _, test := range tests {
		if r, ok := known[test]; ok {
			results = append(results, r)
		} else {
			left = append(left, test)
		}
	}
	return results, left
}

// lanes splits tests into those that only wait, those that run beside others, and those that run alone.
func lanes(tests []string) (idle, parallel, serial []string) {
	var first, quiet, floods []string
	for _, test := range tests {
		switch {
		case crowding.MatchString(test):
			floods = append(floods, test)
		case hurried.MatchString(test):
			quiet = append(quiet, test)
		case strings.Contains(test, "[Serial]"):
			serial = append(serial, test)
		case waiting.MatchString(test):
			idle = append(idle, test)
		case strings.Contains(test, "[sig-api-machinery]"):
			// These start few pods, so the machines have time for the probes of the tests that wait.
			first = append(first, test)
		default:
			parallel = append(parallel, test)
		}
	}
	return idle, append(mixed(first), mixed(parallel)...), slices.Concat(quiet, serial, floods)
}

// mixed parts tests with like names, which load the same part. The order is the same each time.
func mixed(tests []string) []string {
	return slices.SortedFunc(slices.Values(tests), func(a, b string) int {
		x, y := sha256.Sum256([]byte(a)), sha256.Sum256([]byte(b))
		return slices.Compare(x[:], y[:])
	})
}

// runAll runs so many batches side by side. The batches get smaller towards the end, so that none is left running alone for long.
func (s suite) runAll(t *testing.T, tests []string, atOnce int, args []string) {
	batches := make(chan []string)
	var running sync.WaitGroup
	for range atOnce {
		running.Go(func() {
			for batch := range batches {
				s.runBatch(t, batch, args)
			}
		})
	}
	for len(tests) > 0 {
		n := min(largestBatch, 1+len(tests)/(2*atOnce+1))
		batches <- tests[:n]
		tests = tests[n:]
	}
	close(batches)
	running.Wait()
}

func (s suite) runBatch(t *testing.T, tests []string, args []string) {
	name := "batch-" + rand.Text()[:8]
	flags := []string{"-v", "--silence-skips", "--no-color", "--timeout=3h", "--output-dir", *outDir, "--json-report", name + ".json"}
	for _, test := range tests {
		flags = append(flags, "--focus", strings.ReplaceAll(regexp.QuoteMeta(test), " ", `\s+`)+`\s*$`)
	}
	log, err := os.Create(filepath.Join(*outDir, name+".log"))
	if !assert.NoError(t, err) {
		return
	}
	defer log.Close()
	cmd := exec.CommandContext(t.Context(), cluster.Tools("node-suite/ginkgo"), slices.Concat(flags, []string{cluster.Tools(s.program), "--"}, args)...)
	cmd.Env = append(os.Environ(), "GOGC=400")
	cmd.Stdout, cmd.Stderr = log, log
	_ = cmd.Run() // An expected failure makes ginkgo fail too, so only its report counts.

	results, err := readReport(filepath.Join(*outDir, name+".json"))
	assert.NoError(t, err, "see %s", log.Name())
	for _, r := range results {
		t.Logf("%s in %s.log: %s", r.state, name, r.test)
	}
}

func TestAResumedRunKeepsFailuresAndRepeatsInterruptions(t *testing.T) {
	folder := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(folder, "batch-1.json"), []byte(`[{"SpecReports": [
		{"LeafNodeType": "It", "ContainerHierarchyTexts": ["a "], "LeafNodeText": "pass", "State": "passed", "NumAttempts": 1},
		{"LeafNodeType": "It", "LeafNodeText": "fail", "State": "failed", "NumAttempts": 1},
		{"LeafNodeType": "It", "LeafNodeText": "cut short", "State": "interrupted", "NumAttempts": 1},
		{"LeafNodeType": "It", "LeafNodeText": "not begun", "State": "skipped"},
		{"LeafNodeType": "It", "LeafNodeText": "out of focus", "State": "passed", "NumAttempts": 1}]}]`), 0o644))
	results, left := progress(t, folder, []string{"a pass", "fail", "cut short", "not begun"})
	assert.Equal(t, []result{{"a pass", "passed", ""}, {"fail", "failed", ""}}, results)
	assert.Equal(t, []string{"cut short", "not begun"}, left)
}

func TestSerialTestsRunAloneAndFloodsLast(t *testing.T) {
	idle, parallel, serial := lanes([]string{
		"Garbage collector a [Serial]", "Garbage collector b", "CronJob should replace jobs", "Namespaces [Serial] c",
		"[sig-api-machinery] d", "ignore failure matching on DisruptionTarget", "Probing container should *not* be restarted with a exec",
	})
	assert.Equal(t, []string{"CronJob should replace jobs"}, idle)
	assert.Equal(t, []string{"[sig-api-machinery] d", "Garbage collector b"}, parallel)
	assert.Equal(t, []string{
		"Probing container should *not* be restarted with a exec", "Namespaces [Serial] c",
		"Garbage collector a [Serial]", "ignore failure matching on DisruptionTarget",
	}, serial)
}
