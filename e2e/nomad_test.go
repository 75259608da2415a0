package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge/test/rig/servers"
)

func TestE2ENomad(t *testing.T) {
	c, nomad := startCluster(t), servers.StartNomad(t, servers.NomadOptions{})
	n := c.startNomadNode(t, nomad, "nomad")
	inParallel(t, map[string]func(*testing.T){
		"node":               n.testNode,
		"args and env":       n.testArgsAndEnv,
		"logs":               n.testLogs,
		"exec":               n.testExec,
		"exit codes":         n.testExitCodes,
		"crash loop":         n.testCrashLoop,
		"init containers":    n.testInitContainers,
		"failed init":        n.testFailedInit,
		"sidecar":            n.testSidecar,
		"late Secret":        n.testLateSecret,
		"deadline":           n.testDeadline,
		"findings":           n.testFindings,
		"delete":             n.testDelete,
		"namesake":           n.testNamesake,
		"readiness gate":     n.testReadinessGate,
		"SIGKILL":            func(t *testing.T) { c.startNomadNode(t, nomad, "killed").testSIGKILL(t) },
		"authenticated exec": func(t *testing.T) { testAuthentication(t, c, nomad) },
		"through web":        func(t *testing.T) { testWeb(t, c, nomad) },
	})
}

func (n nomadNode) testNode(t *testing.T) {
	n.assertRegistered(t)
	assert.Equal(t, "400000Mi", n.memory(t), "the agent's memory")
}

func (n nomadNode) assertRegistered(t *testing.T) {
	assert.Equal(t, "True NoSchedule linux", n.kubectl(t, "get", "node", n.name, "-o",
		`jsonpath={.status.conditions[?(@.type=="Ready")].status} {.spec.taints[?(@.key=="virtual-kubelet.io/provider")].effect} {.metadata.labels.kubernetes\.io/os}`))
}

func (n nomadNode) memory(t *testing.T) string {
	return n.kubectl(t, "get", "node", n.name, "-o", "jsonpath={.status.capacity.memory}")
}

func (n nomadNode) testArgsAndEnv(t *testing.T) {
	const secret = "p$$w'o\"rd ${NOMAD_TASK_NAME} $(PLAIN) {{ x }} %{ y } \\n\nzweite Zeile é"
	n.kubectl(t, "create", "secret", "generic", "awkward", "--from-literal=password="+secret)
	n.run(t, "awkward", `
restartPolicy: Never
containers:
- name: app
  image: app
  command: [/bin/sh, -c, 'printf "<%s>\n" "$@" "${PASSWORD}" "${PLAIN}" "${EMPTY-unset}" "${POD}" "${KUBERNETES_SERVICE_HOST}"', sh]
  args: ['${HOME}', '${X:-d}', '%{ if x }', '{{ env "HOME" }}', '', 'it''s "two words"', "a\nb", '$(PLAIN)', '$$(PLAIN)', '$(UNKNOWN)', '--password=$(PASSWORD)']
  env:
  - {name: PLAIN, value: '${NOMAD_JOB_ID} $$5'}
  - {name: EMPTY}
  - {name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
  - {name: PASSWORD, valueFrom: {secretKeyRef: {name: awkward, key: password}}}`)
	pod := n.awaitPhase(t, "awkward", v1.PodSucceeded)

	want := "<" + strings.Join([]string{
		"${HOME}", "${X:-d}", "%{ if x }", `{{ env "HOME" }}`, "", `it's "two words"`, "a\nb",
		"${NOMAD_JOB_ID} $5", "$(PLAIN)", "$(UNKNOWN)", "--password=" + secret,
		secret, "${NOMAD_JOB_ID} $5", "", "awkward", "198.51.100.1",
	}, ">\n<") + ">\n"
	assert.Equal(t, want, n.awaitOutput(t, "<198.51.100.1>", "logs", "awkward"))

	var job map[string]any
	require.NoError(t, n.nomad.Get("/v1/job/"+n.job(t, pod), &job))
	assert.NotContains(t, fmt.Sprint(job), "zweite", "the secret is in the job")
	assert.NotContains(t, n.kubelet.Output(), "zweite", "the secret is in the kubelet's log")
}

func (n nomadNode) testLogs(t *testing.T) {
	n.run(t, "logs", `
restartPolicy: Never
containers:
- name: app
  image: app
  command: [/bin/sh, -c, 'echo one; echo two; echo three; until [ -e `+n.file("logs")+` ]; do sleep 0.2; done; echo four >&2']`)
	n.awaitPhase(t, "logs", v1.PodRunning)
	n.awaitOutput(t, "three\n", "logs", "logs")
	assert.Equal(t, "two\nthree\n", n.kubectl(t, "logs", "logs", "--tail=2"))
	assert.Empty(t, n.kubectl(t, "logs", "logs", "--tail=0"))
	assert.Equal(t, "one\nt", n.kubectl(t, "logs", "logs", "--limit-bytes=5"))

	// Following shows standard error too, and ends with the container.
	follow := n.Command("logs", "logs", "--follow", "--request-timeout="+patience.String())
	stdout, err := follow.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, follow.Start())
	var lines [4]string
	_, err = fmt.Fscan(stdout, &lines[0], &lines[1], &lines[2])
	assert.NoError(t, err)
	assert.NoError(t, os.WriteFile(n.file("logs"), nil, 0o644))
	_, err = fmt.Fscan(stdout, &lines[3])
	assert.NoError(t, err)
	assert.NoError(t, follow.Wait())
	assert.Equal(t, [4]string{"one", "two", "three", "four"}, lines)
}

const sleeper = `containers: [{name: app, image: app, command: [/bin/sleep, "600"]}]`

func (n nomadNode) testExec(t *testing.T) {
	n.run(t, "exec", sleeper)
	n.awaitPhase(t, "exec", v1.PodRunning)

	out, err := n.Kubectl("", "exec", "exec", "--", "/bin/sh", "-c", "echo out; echo problem >&2; exit 7")
	var exit *exec.ExitError
	require.ErrorAs(t, err, &exit)
	assert.Equal(t, 7, exit.ExitCode(), err)
	assert.Equal(t, "out\n", out)
	assert.ErrorContains(t, err, "problem\n")

	out, err = n.Kubectl("from stdin\n", "exec", "-i", "exec", "--", "/bin/cat")
	require.NoError(t, err)
	assert.Equal(t, "from stdin\n", out)

	_, err = n.Kubectl("", "exec", "exec", "--", "/no/such/program")
	assert.Error(t, err)
}

func (n nomadNode) testExitCodes(t *testing.T) {
	for _, c := range []struct {
		code   int32
		phase  v1.PodPhase
		reason string
	}{{0, v1.PodSucceeded, "Completed"}, {3, v1.PodFailed, "Error"}} {
		name := fmt.Sprint("exit-", c.code)
		n.run(t, name, fmt.Sprintf("restartPolicy: Never\ncontainers: [{name: app, image: app, command: [/bin/sh, -c, exit %d]}]", c.code))
		pod := n.awaitPhase(t, name, c.phase)
		assert.Equal(t, c.code, exit(t, pod, "app").ExitCode)
		assert.Equal(t, c.reason, exit(t, pod, "app").Reason)
		assert.Zero(t, container(pod, "app").RestartCount)
		assert.Contains(t, n.kubectl(t, "get", "pod", name), c.reason)
	}
}

func (n nomadNode) testCrashLoop(t *testing.T) {
	n.run(t, "crash", `containers: [{name: app, image: app, command: [/bin/sh, -c, exit 1]}]`)
	pod := n.await(t, "crash", "backing off after a restart", func(p *v1.Pod) bool {
		return waitingFor(p, "app", "CrashLoopBackOff") && container(p, "app").RestartCount > 0
	}).Object
	assert.Equal(t, v1.PodRunning, pod.Status.Phase)
	app := container(pod, "app")
	assert.False(t, app.Ready)
	require.NotNil(t, app.LastTerminationState.Terminated)
	assert.EqualValues(t, 1, app.LastTerminationState.Terminated.ExitCode)
	n.awaitOutput(t, "CrashLoopBackOff", "get", "pod", "crash")
	for _, s := range n.sightings("crash") {
		assert.False(t, finished(s.Object), describe(s.Object))
	}
}

func (n nomadNode) testInitContainers(t *testing.T) {
	// The first is the slowest: run side by side, they would end in reverse order.
	n.run(t, "inits", fmt.Sprintf(`
restartPolicy: Never
initContainers:
- {name: c, image: app, command: [/bin/sh, -c, 'echo "1(" >>%[1]s; sleep 2; echo ")" >>%[1]s']}
- {name: b, image: app, command: [/bin/sh, -c, 'echo "2(" >>%[1]s; sleep 1; echo ")" >>%[1]s']}
- {name: a, image: app, command: [/bin/sh, -c, 'echo "3(" >>%[1]s; echo ")" >>%[1]s; echo third']}
containers:
- {name: app, image: app, command: [/bin/sh, -c, 'echo app >>%[1]s']}`, n.file("inits")))
	pod := n.awaitPhase(t, "inits", v1.PodSucceeded)
	assert.Equal(t, "1()2()3()app", strings.ReplaceAll(n.read(t, "inits"), "\n", ""))
	require.Len(t, pod.Status.InitContainerStatuses, 3)
	for i, name := range []string{"c", "b", "a"} {
		assert.Equal(t, name, pod.Status.InitContainerStatuses[i].Name)
		assert.Zero(t, exit(t, pod, name).ExitCode)
	}
	n.awaitOutput(t, "third\n", "logs", "inits", "-c", "a")
}

func (n nomadNode) testFailedInit(t *testing.T) {
	n.run(t, "failed-init", "restartPolicy: Never\ninitContainers: [{name: init, image: app, command: [/bin/sh, -c, exit 4]}]\n"+sleeper)
	pod := n.awaitPhase(t, "failed-init", v1.PodFailed)
	assert.EqualValues(t, 4, exit(t, pod, "init").ExitCode)
	assert.True(t, waitingFor(pod, "app", "PodInitializing"), describe(pod))
}

func (n nomadNode) testSidecar(t *testing.T) {
	n.run(t, "sidecar", fmt.Sprintf(`
restartPolicy: Never
initContainers:
- name: side
  image: app
  restartPolicy: Always
  command: [/bin/sh, -c, 'trap "echo TERM >>%[1]s; exit 9" TERM; echo up >%[1]s; while :; do sleep 0.2; done']
containers:
- {name: app, image: app, command: [/bin/sh, -c, 'until [ -s %[1]s ]; do sleep 0.2; done']}`, n.file("sidecar")))
	pod := n.awaitPhase(t, "sidecar", v1.PodSucceeded)
	assert.EqualValues(t, 9, exit(t, pod, "side").ExitCode, "a sidecar's exit code is shown, but does not count")
	assert.Equal(t, "up\nTERM\n", n.read(t, "sidecar"))
}

func (n nomadNode) testLateSecret(t *testing.T) {
	n.run(t, "late", `
restartPolicy: Never
containers: [{name: app, image: app, command: [/bin/sh, -c, 'echo $WORD'], envFrom: [{secretRef: {name: latecomer}}]}]`)
	pod := n.await(t, "late", "waiting for its Secret", func(p *v1.Pod) bool { return waitingFor(p, "app", "CreateContainerConfigError") }).Object
	assert.Equal(t, v1.PodPending, pod.Status.Phase)
	assert.Contains(t, container(pod, "app").State.Waiting.Message, "latecomer")
	assert.Empty(t, n.jobs(t, pod))

	n.kubectl(t, "create", "secret", "generic", "latecomer", "--from-literal=WORD=finally")
	n.awaitPhase(t, "late", v1.PodSucceeded)
	n.awaitOutput(t, "finally\n", "logs", "late")
}

func (n nomadNode) testDeadline(t *testing.T) {
	n.run(t, "deadline", sleeper)
	job := n.job(t, n.awaitPhase(t, "deadline", v1.PodRunning))
	n.kubectl(t, "patch", "pod", "deadline", "-p", `{"spec": {"activeDeadlineSeconds": 1}}`)
	assert.Equal(t, "DeadlineExceeded", n.awaitPhase(t, "deadline", v1.PodFailed).Status.Reason)
	eventually(t, func(t *assert.CollectT) { assert.NotContains(t, n.allocations(t, job), "running") })
}

func (n nomadNode) testFindings(t *testing.T) {
	events := func(kind, name string) []string {
		return []string{"get", "events", "--field-selector", "involvedObject.kind=" + kind + ",involvedObject.name=" + name}
	}
	n.run(t, "dropped", `
hostname: chosen
containers: [{name: app, image: app, command: [/bin/sleep, "600"]}]`)
	n.awaitPhase(t, "dropped", v1.PodRunning)
	n.awaitOutput(t, "spec.hostname", events("Pod", "dropped")...)
	n.awaitOutput(t, "spec.dnsPolicy", events("Node", n.name)...)

	n.run(t, "refused", `
containers:
- {name: app, image: app, command: [/bin/sleep, "600"], securityContext: {readOnlyRootFilesystem: true}}`)
	const field = "spec.containers[0].securityContext.readOnlyRootFilesystem"
	pod := n.await(t, "refused", "refused", func(p *v1.Pod) bool { return strings.Contains(p.Status.Message, field) }).Object
	n.awaitOutput(t, field, events("Pod", "refused")...)
	assert.Empty(t, n.jobs(t, pod))
}
