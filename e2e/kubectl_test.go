package e2e

import (
	"bufio"
	"crypto/rand"
	"crypto/tls"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge/test/rig/lab"
)

// A session is a kubectl command that runs until its test ends.
type session struct {
	stdin  io.Writer
	output *bufio.Reader
}

func (c *cluster) startSession(t *testing.T, args ...string) session {
	t.Helper()
	cmd := c.Command(args...)
	stdin, err := cmd.StdinPipe()
	require.NoError(t, err)
	stdout, err := cmd.StdoutPipe()
	require.NoError(t, err)
	cmd.Stderr = cmd.Stdout
	require.NoError(t, cmd.Start())
	timer := time.AfterFunc(patience, func() { _ = cmd.Process.Kill() })
	t.Cleanup(func() {
		timer.Reset(0)
		_ = cmd.Wait()
	})
	return session{stdin, bufio.NewReader(stdout)}
}

// awaitLine returns the first match of the pattern in the lines to come.
func (s session) awaitLine(t *testing.T, pattern string) []string {
	t.Helper()
	for all := ""; ; {
		line, err := s.output.ReadString('\n')
		all += line
		if match := regexp.MustCompile(pattern).FindStringSubmatch(line); match != nil {
			return match
		}
		require.NoError(t, err, "kubectl printed no %s, but: %s", pattern, all)
	}
}

func (s *service) testLogs(t *testing.T) {
	assert.Equal(t, "serving\n", s.kubectl(t, "logs", s.pod))
	assert.Regexp(t, `^\d{4}-\S+Z serving\n$`, s.kubectl(t, "logs", s.pod, "--timestamps", "--tail=1"))
	assert.Empty(t, s.kubectl(t, "logs", s.pod, "--tail=0"))

	// At this verbosity kubectl says when the log is open.
	follow := s.startSession(t, "logs", s.pod, "--follow", "--tail=0", "-v=6")
	follow.awaitLine(t, `/log\?.*200 OK`)
	s.kubectl(t, "exec", s.pod, "--", "sh", "-c", "echo later >/proc/1/fd/1")
	assert.Equal(t, "later", follow.awaitLine(t, `^(serving|later)\n`)[1])
}

func (s *service) testExec(t *testing.T) {
	out, err := s.Kubectl("in\n", "exec", "-i", s.pod, "--", "sh", "-c", "cat; echo on-stderr >&2; exit 7")
	assert.Equal(t, "in\n", out)
	var failure *exec.ExitError
	require.ErrorAs(t, err, &failure)
	assert.Equal(t, 7, failure.ExitCode())
	assert.ErrorContains(t, err, ": on-stderr\n")
}

func (s *service) testCopy(t *testing.T) {
	data := make([]byte, 300<<10)
	_, _ = rand.Read(data)
	sent, back := writeFile(t, "sent", string(data)), filepath.Join(t.TempDir(), "back")
	s.kubectl(t, "cp", sent, s.pod+":/tmp/copy")
	s.kubectl(t, "cp", s.pod+":/tmp/copy", back)
	got, err := os.ReadFile(back)
	require.NoError(t, err)
	assert.True(t, string(data) == string(got), "%d bytes came back changed", len(got))
}

func (s *service) testAttach(t *testing.T) {
	attach := s.startSession(t, "attach", "-i", s.pod)
	_, err := io.WriteString(attach.stdin, "knock\n")
	require.NoError(t, err)
	attach.awaitLine(t, "heard knock")
}

func (s *service) testPortForward(t *testing.T) {
	address := s.startSession(t, "port-forward", "--address=127.0.0.1", "service/web", ":80").awaitLine(t, `Forwarding from (\S+)`)[1]
	for range 2 {
		code, body := get(t, &http.Client{Timeout: patience}, "http://"+address+"/ready", "")
		assert.Equal(t, []any{http.StatusOK, "yes\n"}, []any{code, body})
	}
}

// selfSigned trusts a kubelet's own certificate, as an API server does by default.
var selfSigned = &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, DisableKeepAlives: true}}

// testTop reads what metrics-server does, with its rights. It drops a pod or a node whose
// CPU time or memory is 0.
func (s *service) testTop(t *testing.T, kubelet replica) {
	s.kubectl(t, "create", "serviceaccount", "scraper")
	s.kubectl(t, "create", "clusterrole", "scraper", "--verb=get", "--resource=nodes/metrics,nodes/stats")
	s.kubectl(t, "create", "clusterrolebinding", "scraper", "--clusterrole=scraper", "--serviceaccount=default:scraper")
	token, url := s.kubectl(t, "create", "token", "scraper"), "https://"+kubelet.listen
	nobody := s.kubectl(t, "create", "token", "default")
	for _, path := range []string{"/metrics/resource", "/metrics/cadvisor", "/metrics/probes", "/metrics/slis"} {
		for caller, want := range map[string]int{"": http.StatusUnauthorized, nobody: http.StatusForbidden} {
			code, _ := get(t, selfSigned, url+path, caller)
			assert.Equal(t, want, code, path)
		}
	}
	code, _ := get(t, selfSigned, url+"/portForward/default/"+s.pod, token)
	assert.Equal(t, http.StatusForbidden, code)
	scrape := func(path string) (body string) {
		eventually(t, func(c *assert.CollectT) {
			code, body = get(t, selfSigned, url+path, token)
			assert.Equal(c, http.StatusOK, code, body)
		})
		return body
	}

	metrics := scrape("/metrics/resource")
	value := func(series string) float64 {
		match := regexp.MustCompile(`(?m)^` + regexp.QuoteMeta(series) + ` (\S+)`).FindStringSubmatch(metrics)
		require.NotNil(t, match, "no %s in:\n%s", series, metrics)
		number, err := strconv.ParseFloat(match[1], 64)
		require.NoError(t, err)
		return number
	}
	labels := `{container="web",namespace="default",pod="` + s.pod + `"}`
	for _, series := range []string{"node_cpu_usage_seconds_total", "node_memory_working_set_bytes", "container_cpu_usage_seconds_total" + labels} {
		assert.Positive(t, value(series), series)
	}
	workingSet := value("container_memory_working_set_bytes" + labels)
	assert.True(t, workingSet > 10<<10 && workingSet < 64<<20, "%v bytes", workingSet)
	started := container(s.get(t, s.pod), "web").State.Running.StartedAt
	assert.InDelta(t, started.Unix(), value("container_start_time_seconds"+labels), 1)

	cadvisor := scrape("/metrics/cadvisor")
	assert.Regexp(t, `container_memory_rss\{container="web",id="/kubepods/burstable/.*busybox.*pod="`+s.pod+`"\} [1-9]`, cadvisor)
	assert.Regexp(t, `container_network_receive_bytes_total\{container="",.*interface="eth0",.*pod="`+s.pod+`"\} \d`, cadvisor)
	probes := scrape("/metrics/probes")
	assert.Regexp(t, `prober_probe_total\{.*probe_type="Readiness",result="successful"\} [1-9]`, probes)
	for _, pod := range regexp.MustCompile(`pod="([^"]+)"`).FindAllStringSubmatch(cadvisor+probes, -1) {
		require.Equal(t, s.pod, pod[1], "the pod that was replaced has no series")
	}

	var summary struct {
		Pods []struct{ PodRef struct{ Name string } }
	}
	require.NoError(t, json.Unmarshal([]byte(scrape("/stats/summary")), &summary))
	require.Len(t, summary.Pods, 1)
	assert.Equal(t, s.pod, summary.Pods[0].PodRef.Name)
}

func (s *service) testDebug(t *testing.T) {
	debug := s.startSession(t, "debug", "-i", s.pod, "--container=debugger", "--target=web", "--image="+lab.Busybox, "--profile=baseline", "--", "sh")
	_, err := io.WriteString(debug.stdin, "ps; exit\n")
	require.NoError(t, err)
	debug.awaitLine(t, `httpd -p 8080`)
	s.await(t, s.pod, "rid of its debugger", func(pod *v1.Pod) bool { return container(pod, "debugger").State.Terminated != nil })
}

func (s *service) testResize(t *testing.T) {
	s.kubectl(t, "patch", "pod", s.pod, "--subresource=resize", "-p", `{"spec": {"containers": [{"name": "web", "resources": {"limits": {"memory": "96Mi"}}}]}}`)
	s.awaitOutput(t, "96Mi", "get", "pod", s.pod, "-o", "jsonpath={.status.containerStatuses[0].resources.limits.memory}")
	assert.Equal(t, strconv.Itoa(96<<20), strings.TrimSpace(s.kubectl(t, "exec", s.pod, "-c", "web", "--", "cat", "/sys/fs/cgroup/memory.max")))
}
