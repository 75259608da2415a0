package nomadclient_test

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/nomad"
	"github.com/podbridge/podbridge/nomad/internal/podjob"
	"github.com/podbridge/podbridge/nomad/nomadclient"
	"github.com/podbridge/podbridge/test/rig/servers"
)

// An agent is a real Nomad agent, whose tasks are plain processes.
type agent struct{ *servers.Nomad }

func (a agent) config() nomadclient.Config {
	return nomadclient.Config{Address: a.Addr, Translate: nomad.Config{Driver: nomad.DriverRawExec}}
}

func (a agent) host(t *testing.T) host { return newHost(t, a.config()) }

// file returns a path that the test and its pods can both use.
func (a agent) file(t *testing.T, name string) string {
	return filepath.Join(a.Dir, strings.ReplaceAll(t.Name(), "/", "-")+"-"+name)
}

func (a agent) read(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(a.file(t, name))
	require.NoError(t, err)
	return string(text)
}

func (a agent) touch(t *testing.T, name string) {
	t.Helper()
	require.NoError(t, os.WriteFile(a.file(t, name), nil, 0o644))
}

// until returns a shell command that waits for touch.
func (a agent) until(t *testing.T, name string) string {
	return "until [ -e " + a.file(t, name) + " ]; do sleep 0.2; done"
}

// call does what an operator might, behind the client's back.
func (a agent) call(t *testing.T, method, path string) string {
	t.Helper()
	req, err := http.NewRequestWithContext(t.Context(), method, a.Addr+path, nil)
	require.NoError(t, err)
	req.Close = true
	resp, err := http.DefaultClient.Do(req)
	require.NoError(t, err)
	defer resp.Body.Close()
	body, _ := io.ReadAll(resp.Body)
	require.Less(t, resp.StatusCode, http.StatusMultipleChoices, string(body))
	return string(body)
}

type allocation struct{ ID, ClientStatus string }

func (a agent) allocations(t *testing.T, p *pod) (all []allocation) {
	t.Helper()
	require.NoError(t, a.Get("/v1/job/"+podjob.JobID(p.id)+"/allocations?all=true", &all))
	return all
}

// held returns the IDs of jobs and the paths of Variables that start with a prefix of job IDs.
func (a agent) held(t *testing.T, prefix string) (names []string) {
	t.Helper()
	for _, path := range []string{"/v1/jobs?prefix=" + prefix, "/v1/vars?prefix=" + podjob.SecretsPath(prefix)} {
		var items []struct{ ID, Path string }
		require.NoError(t, a.Get(path, &items))
		for _, item := range items {
			names = append(names, item.ID+item.Path)
		}
	}
	return names
}

func sh(name, script string) string {
	return fmt.Sprintf("{name: %s, image: app, command: [/bin/sh, -c, %q]}", name, script)
}

func inParallel(t *testing.T, tests map[string]func(*testing.T)) {
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t)
		})
	}
}

func TestE2EProcesses(t *testing.T) {
	// This limit passes before a task restarts, which testLongGrace waits for.
	a := agent{servers.StartNomad(t, servers.NomadOptions{Config: `client { max_kill_timeout = "9s" }`})}
	inParallel(t, map[string]func(*testing.T){
		"argv":             a.testArgv,
		"env":              a.testEnv,
		"pod IP":           a.testPodIP,
		"init containers":  a.testInitContainers,
		"failed init":      a.testFailedInit,
		"siblings":         a.testSiblings,
		"crash loop":       a.testCrashLoop,
		"on failure":       a.testOnFailure,
		"start error":      a.testStartError,
		"relaunch":         a.testRelaunch,
		"log runs":         a.testLogRuns,
		"no room":          a.testNoRoom,
		"purged":           a.testPurged,
		"replaced":         a.testReplaced,
		"stop":             a.testStop,
		"invalid job":      a.testInvalidJob,
		"long grace":       a.testLongGrace,
		"failed probe":     a.testFailedProbe,
		"old provider":     a.testOldProvider,
		"volume owners":    a.testVolumeOwners,
		"disk":             a.testDisk,
		"logs":             a.testLogs,
		"exec":             a.testExec,
		"capacity":         a.testCapacity,
		"create cut short": a.testCutShort,
	})
}

// awkward returns every string of up to five of the characters that HCL gives a meaning.
func awkward() []string {
	all := []string{""}
	for i := 0; len(all[i]) < 5; i++ {
		for _, c := range `$%{}"` {
			all = append(all, all[i]+string(c))
		}
	}
	return append(all, "${HOME}", "${X:-d}", "%{ if x }", "$${NOMAD_TASK_NAME}", `{{ env "HOME" }}`, `\${a}\n\`, "a\nb\r\n\t", "$\n${", " é✓ ", "~}${~", "\x01\x7f")
}

func (a agent) testArgv(t *testing.T) {
	const password = "p'w\"d ${NOMAD_TASK_NAME} {{ x }} %{ y } \\n <&>\n# é"
	p := parsePod(t, "argv", `
restartPolicy: Never
containers:
- name: app
  image: app
  command: [/bin/sh, -c, 'printf "%s\0" "$@" >`+a.file(t, "argv")+`', sh]
  env: [{name: P, valueFrom: {secretKeyRef: {name: s, key: p}}}]`)
	for _, arg := range awkward() {
		p.Spec.Containers[0].Args = append(p.Spec.Containers[0].Args, strings.ReplaceAll(arg, "$", "$$"))
	}
	p.Spec.Containers[0].Args = append(p.Spec.Containers[0].Args, "--password=$(P)")
	started := a.host(t).start(t, p, secret(map[string]string{"p": password}))
	started.awaitPhase(t, v1.PodSucceeded)
	assert.Equal(t, append(awkward(), "--password="+password, ""), strings.Split(a.read(t, "argv"), "\x00"))

	var job any
	require.NoError(t, a.Get("/v1/job/"+podjob.JobID(started.id), &job))
	assert.NotContains(t, fmt.Sprint(job), "p'w")
}

func (a agent) testEnv(t *testing.T) {
	plain := map[string]string{
		"EMPTY": "", "REF": "${NOMAD_TASK_NAME} $${EMPTY} ${", "TEMPLATE": `${x} {{ env "HOME" }} "}}` + "\n\\ # '",
		"odd-name 1": "${NOMAD_TASK_NAME}", "dotted.name": "${a}", "node": "n", "env": "e", "DECOMPOSED": "e\u0301 ${a}",
		"LONG": "${NOMAD_TASK_NAME}" + strings.Repeat("x", 70_000), "NOMAD_ADDR": "elsewhere",
	}
	private := map[string]string{
		"S_EMPTY": "", "S_AWKWARD": " ${HOME} \"'\\ {{ . }}\n\t<é>\u2028😀\x01 #", "S_SAME": "same", "S_AGAIN": "same",
		"S_BIG": strings.Repeat("a", 60_000), "S_SECOND_VARIABLE": strings.Repeat("b", 50_000),
	}
	p := parsePod(t, "env", `
restartPolicy: Never
containers: [{name: app, image: app, command: [/bin/cp, /proc/self/environ, `+a.file(t, "env")+`], envFrom: [{secretRef: {name: s}}]}]`)
	for name, value := range plain {
		p.Spec.Containers[0].Env = append(p.Spec.Containers[0].Env, v1.EnvVar{Name: name, Value: strings.ReplaceAll(value, "$", "$$")})
	}
	a.host(t).start(t, p, secret(private)).awaitPhase(t, v1.PodSucceeded)
	require.NoError(t, os.Chmod(a.file(t, "env"), 0o644))
	got := strings.Split(a.read(t, "env"), "\x00")
	for _, want := range []map[string]string{plain, private} {
		for name, value := range want {
			assert.True(t, slices.Contains(got, name+"="+value), "%s does not arrive exactly", name)
		}
	}
}

func (a agent) testPodIP(t *testing.T) {
	p := a.host(t).run(t, `
containers:
- name: app
  image: app
  command: [/bin/sh, -c, 'echo "$URL $HOST $0"; exec sleep 600', '--bind=$(IP)']
  env:
  - {name: IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
  - {name: HOST, valueFrom: {fieldRef: {fieldPath: status.hostIP}}}
  - {name: URL, value: 'http://$(IP):80'}`)
	p.await(t, "running with an IP", func() bool { return p.Status.Phase == v1.PodRunning && p.Status.PodIP != "" })
	assert.Equal(t, "127.0.0.1", p.Status.PodIP)
	w, err := p.host.Get(t.Context(), p.id)
	require.NoError(t, err)
	assert.Equal(t, []any{"127.0.0.1", false}, []any{w.Observation.HostIP, w.Observation.Unrouted})
	p.awaitLog(t, "app", "\n")
	assert.Equal(t, "http://127.0.0.1:80 127.0.0.1 --bind=127.0.0.1\n", p.logs(t, "app", backend.LogOptions{}))
}

func (a agent) testLogs(t *testing.T) {
	p := a.host(t).run(t, "restartPolicy: Never\ncontainers: ["+sh("alloc", "seq 3; "+a.until(t, "go")+"; echo four >&2; sleep 1; seq 5 20000")+"]")
	p.awaitPhase(t, v1.PodRunning)
	p.awaitLog(t, "alloc", "3\n")
	assert.Equal(t, "2\n3\n", p.logs(t, "alloc", backend.LogOptions{Tail: 2}))
	assert.Equal(t, "1\n2", p.logs(t, "alloc", backend.LogOptions{LimitBytes: 3, Follow: true}))

	// Logs that are closed give their connections back.
	for range 60 {
		log, err := p.host.Logs(t.Context(), p.id, "alloc", backend.LogOptions{Follow: true})
		require.NoError(t, err)
		require.NoError(t, log.Close())
	}

	log, err := p.host.Logs(t.Context(), p.id, "alloc", backend.LogOptions{Follow: true, Tail: 1})
	require.NoError(t, err)
	defer log.Close()
	a.touch(t, "go")
	text, err := io.ReadAll(log)
	require.NoError(t, err, "following ends with the container")
	want := "3\n"
	for i := 5; i <= 20000; i++ {
		want += fmt.Sprintln(i)
	}
	before, after, found := strings.Cut(string(text), "four\n")
	assert.True(t, found, "standard error is followed too")
	assert.True(t, want == before+after, "got %d bytes of %d", len(before+after), len(want))
}

func (a agent) testLogRuns(t *testing.T) {
	count := a.file(t, "count")
	p := a.host(t).run(t, "containers: ["+sh("app", "echo >>"+count+"; n=$(wc -l <"+count+"); echo out $n; echo err $n >&2; [ $n = 1 ] || exec sleep 600")+"]")
	p.await(t, "in its second run", func() bool { return p.container("app").RestartCount == 1 && p.container("app").State.Running != nil })
	p.awaitLog(t, "app", "err 2")
	p.host = a.host(t) // One that did not see the restart.
	assert.Equal(t, "out 2\nerr 2\n", p.logs(t, "app", backend.LogOptions{Since: time.Now().Add(-time.Hour)}))
	assert.Equal(t, "out 1\nerr 1\n", p.logs(t, "app", backend.LogOptions{Previous: true}))
	assert.Empty(t, p.logs(t, "app", backend.LogOptions{Previous: true, Since: time.Now()}))
}

func (a agent) testExec(t *testing.T) {
	p := a.host(t).run(t, "containers: ["+sh("app", "exec sleep 600")+"]")
	p.awaitPhase(t, v1.PodRunning)
	var stdout, stderr bytes.Buffer
	code, err := p.host.Exec(t.Context(), p.id, "app", []string{"/bin/sh", "-c", `cat; echo '${a} &=' >&2; exit 7`},
		backend.Streams{Stdin: strings.NewReader("in\x00put"), Stdout: &stdout, Stderr: &stderr})
	require.NoError(t, err)
	assert.Equal(t, []any{7, "in\x00put", "${a} &=\n"}, []any{code, stdout.String(), stderr.String()})

	code, err = p.host.Exec(t.Context(), p.id, "app", []string{"/bin/cat"}, backend.Streams{})
	require.NoError(t, err, "without stdin the command reads an end of file")
	assert.Zero(t, code)

	stdout.Reset()
	resize := make(chan backend.TerminalSize, 1)
	resize <- backend.TerminalSize{Width: 99, Height: 33}
	code, err = p.host.Exec(t.Context(), p.id, "app", []string{"/bin/sh", "-c", `until [ "$(stty size)" = "33 99" ]; do sleep 0.1; done; exit 5`},
		backend.Streams{TTY: true, Resize: resize, Stdout: &stdout})
	require.NoError(t, err)
	assert.Equal(t, 5, code)

	_, err = p.host.Exec(t.Context(), p.id, "app", []string{"/no/such/program"}, backend.Streams{})
	assert.ErrorContains(t, err, "/no/such/program")
}

func (a agent) testDisk(t *testing.T) {
	p := a.host(t).run(t, "containers: ["+sh("app", "echo 123; echo 4 >&2; exec sleep 600")+"]")
	p.awaitPhase(t, v1.PodRunning)
	p.awaitLog(t, "app", "123\n4\n")
	usage, err := p.host.DiskUsage(t.Context(), p.id)
	require.NoError(t, err)
	assert.Equal(t, map[string]int64{"app": 6}, usage.Containers)
	space, err := p.host.DiskSpace(t.Context())
	require.NoError(t, err)
	assert.True(t, 0 < space.Available && space.Available < space.Capacity, space)
}

func (a agent) testCapacity(t *testing.T) {
	capacity, err := a.host(t).Capacity(t.Context())
	require.NoError(t, err)
	assert.Equal(t, "200 400000Mi 1k", fmt.Sprint(capacity.Cpu(), capacity.Memory(), capacity.Pods()), "the agent has 400,000 MHz")
}
