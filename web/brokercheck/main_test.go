package main

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	localexec "github.com/podbridge/podbridge/examples/backend"
	"github.com/podbridge/podbridge/plan"
	"github.com/podbridge/podbridge/provider"
	"github.com/podbridge/podbridge/web"
)

const token = "token-of-the-test"

// broker runs pods as local processes. It is right in all but its one fault.
type broker struct {
	*provider.Provider
	fault   string
	creates atomic.Int32
}

func (b *broker) CreatePod(ctx context.Context, pod *v1.Pod) error {
	b.creates.Add(1)
	c := &pod.Spec.Containers[0]
	switch b.fault {
	case "swaps command and args":
		c.Command, c.Args = c.Args, c.Command
	case "loses a variable":
		c.Env = append(c.Env[:1], c.Env[2:]...)
	case "expands $(VAR) twice":
		c.Args[3] = strings.ReplaceAll(c.Args[3], "$$", "$")
	case "leaves out init containers":
		pod.Spec.InitContainers = nil
	case "never restarts":
		pod.Spec.RestartPolicy = v1.RestartPolicyNever
	}
	return b.Provider.CreatePod(ctx, pod)
}

func (b *broker) DeletePod(ctx context.Context, pod *v1.Pod) error {
	if b.fault == "ignores the UID" {
		pod.UID = ""
	}
	return b.Provider.DeletePod(ctx, pod)
}

func (b *broker) GetPodStatus(ctx context.Context, namespace, name string) (*v1.PodStatus, error) {
	st, err := b.Provider.GetPodStatus(ctx, namespace, name)
	switch {
	case err != nil && b.fault == "has a status for every name":
		return &v1.PodStatus{}, nil
	case err != nil || len(st.ContainerStatuses) == 0:
	case b.fault == "reports every failure as 1" && st.Phase == v1.PodFailed:
		st.ContainerStatuses[0].State.Terminated.ExitCode = 1
	case b.fault == "starts a pod again":
		st.ContainerStatuses[0].RestartCount = b.creates.Load() - 1
	}
	return st, err
}

// Logs gives what the check's pod prints, which the example's runtime does not keep.
func (b *broker) Logs(_ context.Context, _, _, _ string, opts backend.LogOptions) (io.ReadCloser, error) {
	if b.fault == "keeps no logs" {
		return nil, podbridge.Errorf(podbridge.ErrUnsupported, "there are no logs")
	}
	if opts.Tail == 1 && b.fault != "ignores tail" {
		return io.NopCloser(strings.NewReader("two\n")), nil
	}
	return io.NopCloser(strings.NewReader("one\ntwo\n")), nil
}

func (b *broker) Changes(ctx context.Context, mark string) (backend.Changes, error) {
	changes, err := b.Provider.Changes(ctx, mark)
	if b.fault == "names no changes" {
		changes.Pods = nil
	}
	return changes, err
}

// checkBroker runs the command on a broker with the fault, and requires that it leaves no pod.
func checkBroker(t *testing.T, fault string, args ...string) (code int, output string) {
	runtime := localexec.Runtime{Node: "n", Sandboxes: new(sync.Map)}
	p, err := provider.New(runtime, provider.Config{Node: plan.Node{Name: "n"}, PollInterval: 20 * time.Millisecond, BackOff: 20 * time.Millisecond})
	require.NoError(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { _ = p.Run(ctx) })
	defer running.Wait()
	defer cancel()

	opts := web.HandlerOptions{Token: token}
	if fault == "lets anyone in" {
		opts = web.HandlerOptions{AllowAnonymous: true}
	}
	handler, err := web.Handler(&broker{Provider: p, fault: fault}, opts)
	require.NoError(t, err)
	if fault == "is no broker" {
		handler = http.NotFoundHandler()
	}
	server := httptest.NewServer(handler)
	defer server.Close()

	var out strings.Builder
	code = run(ctx, append(args, server.URL), func(string) string { return token }, &out, &out)
	left, err := runtime.List(ctx)
	require.NoError(t, err)
	assert.Empty(t, left)
	assert.NotContains(t, out.String(), token)
	return code, out.String()
}

func TestASoundBrokerPasses(t *testing.T) {
	t.Parallel()
	code, output := checkBroker(t, "", "-timeout=20s")
	assert.Zero(t, code)
	assert.Equal(t, len(checks), strings.Count(output, "ok    "), output)
}

func TestWhatABrokerSaysThatItLacksIsSkipped(t *testing.T) {
	t.Parallel()
	code, output := checkBroker(t, "keeps no logs", "-run=logs")
	assert.Zero(t, code)
	assert.Regexp(t, "^skip  logs: .*there are no logs", output)
}

func TestBrokenBrokersFail(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ fault, by, says string }{
		{"is no broker", ".", "check the path of the broker's URL"},
		{"lets anyone in", "token", "want 401 or 403"},
		{"has a status for every name", "not-found", "want 404 from /getPodStatus"},
		{"starts a pod again", "create-twice", "a second /createPod changed status.containerStatuses[0]"},
		{"ignores the UID", "namesake", "metadata.uid"},
		{"reports every failure as 1", "exit-codes", "exitCode 3"},
		{"swaps command and args", "command-and-env", "spec.containers[0].command"},
		{"loses a variable", "command-and-env", "spec.containers[0].env"},
		{"expands $(VAR) twice", "command-and-env", "spec.containers[0].args: $$(VAR)"},
		{"leaves out init containers", "init-containers", "spec.initContainers[0]"},
		{"never restarts", "restarts", "spec.restartPolicy"},
		{"ignores tail", "logs", "tail=1"},
		{"names no changes", "changes", "/getChanges has not named"},
	} {
		t.Run(c.fault, func(t *testing.T) {
			t.Parallel()
			code, output := checkBroker(t, c.fault, "-timeout=5s", "-run", c.by)
			assert.Equal(t, 1, code)
			assert.Contains(t, output, c.says)
		})
	}
}

// Nothing is contacted, since each of these is refused first.
func TestBadCommandLines(t *testing.T) {
	for args, says := range map[string]string{
		"":                               "give the broker's URL",
		"localhost:3000":                 "must be the broker's address",
		"-run=( http://localhost":        "-run:",
		"-run=nothing http://localhost":  "matches no check",
		"-timeout=0s http://localhost":   "-timeout",
		"http://localhost -run=list":     "nothing after it",
		"-no-such-flag http://localhost": "not defined",
	} {
		var stderr strings.Builder
		assert.Equal(t, 2, run(t.Context(), strings.Fields(args), func(string) string { return "" }, io.Discard, &stderr), args)
		assert.Contains(t, stderr.String(), says)
	}
}
