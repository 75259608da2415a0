package nodeconformance

import (
	"cmp"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podbridge/podbridge/test/rig/lab"
)

var (
	backend = flag.String("backend", "", "docker or nomad; or kubelet, for the real one")
	focus   = flag.String("focus", "", "run only the tests whose names match this regular expression")
	procs   = flag.Int("procs", 3, "how many tests run at a time, beside those that only wait")
	outDir  = flag.String("out", "", "the folder for logs and reports (default: a new one)")
)

const (
	// waiting matches the tests that do nothing but watch a pod for minutes. They all start at once.
	waiting      = `Probing container (should \*not\* be restarted|should have monotonically|should not be ready with an exec)`
	waitingCount = 6
	suiteSize    = 160
)

func TestNodeConformance(t *testing.T) {
	if *backend == "" {
		t.Skip("takes up to an hour: run `make node-conformance BACKEND=docker`")
	}
	require.Contains(t, []string{"docker", "nomad", "kubelet"}, *backend, "BACKEND")
	expected, err := readFailures("testdata/" + *backend + "-failures.yaml")
	require.NoError(t, err)
	l, node := lab.Require(t), lab.NodeName(*backend)
	out := cmp.Or(*outDir, filepath.Join(os.TempDir(), "podbridge-conformance-"+node))
	require.NoError(t, os.MkdirAll(out, 0o755))
	t.Logf("node %s; logs and reports go to %s", node, out)

	suite := buildSuite(t)
	pushImages(t, l, suite)
	k := l.StartKubernetes(t)
	startNode(t, l, k, *backend, node, out)

	start := time.Now()
	results := runSuite(t, suite, k.Kubeconfig, out)
	require.NotEmpty(t, results, "no test has a name that matches FOCUS")
	if *focus == "" {
		assert.Len(t, results, suiteSize, "the number of tests that ran")
	}
	for _, difference := range compare(results, expected, *focus == "") {
		t.Error(difference)
	}
	t.Logf("%s: %d of %d passed in %s", *backend, countPassed(results), len(results), time.Since(start).Round(time.Second))
}

// buildSuite returns the folder with the upstream tests and their images' layers.
func buildSuite(t *testing.T) string {
	tools := os.Getenv("PODBRIDGE_TOOLS")
	command(t, "env", "GOWORK=off", "suite/build", tools)
	return filepath.Join(tools, "node-suite")
}

// pushImages makes the tests' images, which the guest can't pull, of busybox and what the tests need of each.
func pushImages(t *testing.T, l *lab.Lab, suite string) {
	layers := func(more ...string) []string {
		all := []string{lab.BusyboxLayer(), filepath.Join(suite, "shell")}
		for _, name := range more {
			all = append(all, filepath.Join(suite, name))
		}
		return all
	}
	for name, image := range map[string]lab.Image{
		"busybox:1.37.0-1": {Layers: layers(), Cmd: []string{"sh"}},
		"nonroot:1.4":      {Layers: layers(), Cmd: []string{"sh"}, User: "1234"},
		"nginx:1.14-4":     {Layers: layers(), Cmd: []string{"httpd", "-f"}},
		"httpd:2.4.38-4":   {Layers: layers(), Cmd: []string{"httpd", "-f"}},
		"nonewprivs:1.3":   {Layers: layers("nonewprivs"), Cmd: []string{"nnp"}},
		"agnhost:2.56":     {Layers: layers("agnhost"), Entrypoint: []string{"/agnhost"}, Cmd: []string{"pause"}},
	} {
		l.PushImage(t, "registry.k8s.io/e2e-test-images/"+name, image)
	}
}

// runSuite runs ginkgo: once for a focus, else twice side by side.
func runSuite(t *testing.T, suite, kubeconfig, out string) []result {
	runs := map[string][]string{
		"waiting": {"--focus", waiting, "--procs", strconv.Itoa(waitingCount)},
		"rest":    {"--skip", waiting, "--procs", strconv.Itoa(*procs)},
	}
	if *focus != "" {
		runs = map[string][]string{"focus": {"--focus", *focus, "--procs", strconv.Itoa(*procs)}}
	}
	var running sync.WaitGroup
	for name, args := range runs {
		log, err := os.Create(filepath.Join(out, name+".log"))
		require.NoError(t, err)
		defer log.Close()
		require.NoError(t, os.RemoveAll(filepath.Join(out, name+".json")))
		cmd := exec.CommandContext(t.Context(), filepath.Join(suite, "ginkgo"), append(args,
			"-v", "--silence-skips", "--no-color", "--timeout=3h", "--label-filter=NodeConformance && !Slow",
			"--output-dir", out, "--json-report", name+".json", filepath.Join(suite, "e2e.test"), "--", "--kubeconfig", kubeconfig)...)
		cmd.Stdout, cmd.Stderr = log, log
		// An expected failure makes ginkgo fail too, so only its report counts.
		running.Go(func() { _ = cmd.Run() })
	}
	running.Wait()

	var all []result
	for name := range runs {
		results, err := readReport(filepath.Join(out, name+".json"))
		require.NoError(t, err, "see %s.log in %s", name, out)
		all = append(all, results...)
	}
	return all
}
