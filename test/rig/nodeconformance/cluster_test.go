package nodeconformance

import (
	"crypto/rand"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podbridge/podbridge/test/rig/cluster"
	"github.com/podbridge/podbridge/test/rig/lab"
)

const (
	clusterSuiteSize = 424
	// Ginkgo writes its report at its end, so a run that is killed loses at most this many results.
	batchSize = 12
)

// TestClusterConformance runs the [Conformance] tests in a cluster whose two workers are virtual.
func TestClusterConformance(t *testing.T) {
	if *backend == "" {
		t.Skip("takes hours: run `make conformance BACKEND=docker`")
	}
	require.Contains(t, []string{"docker", "nomad"}, *backend, "BACKEND")
	require.NotEmpty(t, *outDir, "OUT")
	expected, err := readFailures("testdata/cluster-" + *backend + "-failures.yaml")
	require.NoError(t, err)
	c, tests := cluster.Require(t), listTests(t)
	require.NotEmpty(t, tests, "no test has a name that matches FOCUS")
	if *focus == "" {
		require.Len(t, tests, clusterSuiteSize)
	}
	claimFolder(t, *backend+" "+c.Build)
	t.Logf("logs and reports go to %[1]s; OUT=%[1]s resumes this run", *outDir)

	_, left := progress(t, *outDir, tests)
	if len(left) > 0 {
		startWorkers(t, c)
	}
	for batch := range slices.Chunk(left, batchSize) {
		runBatch(t, c, batch)
		results, _ := progress(t, *outDir, tests)
		t.Logf("%d of %d have run, and %d passed", len(results), len(tests), countPassed(results))
	}

	results, left := progress(t, *outDir, tests)
	assert.Empty(t, left, "these tests did not run")
	for _, difference := range compare(results, expected, *focus == "") {
		t.Error(difference)
	}
	count := fmt.Sprintf("%d of %d passed\n", countPassed(results), len(tests))
	require.NoError(t, os.WriteFile(filepath.Join(*outDir, "count"), []byte(count), 0o644))
}

// listTests returns the names of the conformance tests in focus.
func listTests(t *testing.T) (tests []string) {
	inFocus, err := regexp.Compile(*focus)
	require.NoError(t, err, "FOCUS")
	listing, err := exec.Command(cluster.Tools("cluster-suite/e2e.test"), "--list-tests").Output()
	require.NoError(t, err)
	for line := range strings.Lines(string(listing)) {
		// A line is "FILE:LINE: NAME".
		if _, name, _ := strings.Cut(line, ": "); strings.Contains(name, "[Conformance]") && inFocus.MatchString(name) {
			tests = append(tests, singleSpaced(name))
		}
	}
	return tests
}

func singleSpaced(name string) string { return strings.Join(strings.Fields(name), " ") }

// claimFolder keeps the results of different back ends and builds from adding up to one count.
func claimFolder(t *testing.T, subject string) {
	require.NoError(t, os.MkdirAll(*outDir, 0o755))
	path := filepath.Join(*outDir, "subject")
	if before, err := os.ReadFile(path); err == nil {
		require.Equal(t, string(before), subject, "%s holds a run of another back end or build: give a new OUT", *outDir)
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
			if r.test = singleSpaced(r.test); r.state != "interrupted" {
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

// startWorkers leaves the node "real" only as the control plane's way to the pods.
func startWorkers(t *testing.T, c *cluster.Cluster) {
	machines := []string{*backend + "-1", *backend + "-2"}
	nodes := []string{"virtual-" + machines[0], "virtual-" + machines[1]}
	c.Start(t, append(machines, "real")...)
	_, err := c.Kubectl("", "taint", "node", "real", "--overwrite", "node-role.kubernetes.io/control-plane:NoSchedule")
	require.NoError(t, err)
	cluster.PushBaseImages(t, machines...)
	images := clusterImages()
	for _, name := range slices.Sorted(maps.Keys(images)) {
		cluster.PushImage(t, "registry.k8s.io/e2e-test-images/"+name, images[name], machines...)
	}
	c.Stop(t, nodes...)
	c.Start(t, nodes...)
	all, err := c.Kubectl("", "get", "nodes", "--output=jsonpath={.items[*].metadata.name}")
	require.NoError(t, err)
	require.ElementsMatch(t, append(nodes, "real"), strings.Fields(all), "the cluster has another test's nodes: run `scripts/cluster down`")
	c.InstallNetwork(t, nodes, machines)
}

// clusterImages stand in for the tests' images, which the machines can't pull.
func clusterImages() map[string]lab.Image {
	box := []string{lab.BusyboxLayer(), cluster.Tools("node-suite/shell")}
	clients := cluster.Tools("cluster/clients")
	web := lab.Image{
		Layers: append(slices.Clip(box), "../cluster/suite/web"),
		Cmd:    []string{"sh", "-c", "trap exit TERM; httpd -f -h /usr/local/apache2/htdocs & wait"},
	}
	return map[string]lab.Image{
		"busybox:1.37.0-1":    {Layers: box, Cmd: []string{"sh"}},
		"jessie-dnsutils:1.7": {Layers: []string{clients}, Cmd: []string{"sh"}},
		"agnhost:2.56":        {Layers: []string{clients, cluster.Tools("cluster-suite/agnhost")}, Entrypoint: []string{"/agnhost"}, Cmd: []string{"pause"}},
		"httpd:2.4.38-4":      web, "httpd:2.4.39-4": web, "nginx:1.14-4": web, "nginx:1.15-4": web, "nautilus:1.7": web,
	}
}

func runBatch(t *testing.T, c *cluster.Cluster, tests []string) {
	name := "batch-" + rand.Text()[:8]
	args := []string{"-v", "--silence-skips", "--no-color", "--timeout=3h", "--procs", strconv.Itoa(*procs), "--output-dir", *outDir, "--json-report", name + ".json"}
	for _, test := range tests {
		args = append(args, "--focus", strings.ReplaceAll(regexp.QuoteMeta(test), " ", `\s+`)+`\s*$`)
	}
	log, err := os.Create(filepath.Join(*outDir, name+".log"))
	require.NoError(t, err)
	defer log.Close()
	cmd := exec.CommandContext(t.Context(), cluster.Tools("node-suite/ginkgo"), append(args, cluster.Tools("cluster-suite/e2e.test"),
		"--", "--kubeconfig", c.Kubeconfig, "--kubectl-path", cluster.Tools("bin/kubectl"), "--dump-logs-on-failure=false")...)
	cmd.Stdout, cmd.Stderr = log, log
	_ = cmd.Run() // An expected failure makes ginkgo fail too, so only its report counts.
	require.FileExists(t, filepath.Join(*outDir, name+".json"), "see %s", log.Name())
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
