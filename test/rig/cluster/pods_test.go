package cluster_test

import (
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podbridge/podbridge/test/rig/cluster"
	"github.com/podbridge/podbridge/test/rig/lab"
)

const peerImage = "registry.lab/peer:1"

var protocols = []string{"tcp", "udp"}

// A pod runs `peer serve`. It learns its ip and machine when it is ready.
type pod struct {
	name, node         string
	nodePort, hostPort int
	ip, machine        string
}

type rig struct{ *cluster.Cluster }

func pushPeer(t *testing.T, machines ...string) {
	dir := t.TempDir()
	build := exec.Command("go", "build", "-ldflags=-s -w", "-o", dir, "./peer")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	out, err := build.CombinedOutput()
	require.NoError(t, err, "%s", out)
	cluster.PushImage(t, peerImage, lab.Image{Layers: []string{dir}, Entrypoint: []string{"/peer"}}, machines...)
}

func (r rig) kubectl(t *testing.T, args ...string) string {
	t.Helper()
	out, err := r.Kubectl("", args...)
	require.NoError(t, err)
	return out
}

func (r rig) sh(t *testing.T, machine, text string) string {
	t.Helper()
	out, err := r.Sh(machine, text)
	require.NoError(t, err)
	return out
}

// serve starts the pods with their Services.
func (r rig) serve(t *testing.T, pods ...*pod) {
	template, err := os.ReadFile("testdata/server.yaml")
	require.NoError(t, err)
	for _, p := range pods {
		variables := map[string]string{"NAME": p.name, "NODE": p.node, "NODE_PORT": strconv.Itoa(p.nodePort), "HOST_PORT": strconv.Itoa(p.hostPort)}
		_, err := r.Kubectl(os.Expand(string(template), func(name string) string { return variables[name] }), "apply", "-f", "-")
		require.NoError(t, err)
	}
	r.awaitReady(t, pods...)
}

// serveAwayFrom starts a pod on Nomad while one client takes no new work.
func (r rig) serveAwayFrom(t *testing.T, machine string, p *pod) {
	nomad := func(args ...string) string {
		out, err := exec.Command("nomad", args...).CombinedOutput()
		require.NoError(t, err, "%s", out)
		return strings.TrimSpace(string(out))
	}
	id := nomad("node", "status", "-filter", fmt.Sprintf(`Name == %q and Status == "ready"`, machine), "-t", "{{range .}}{{.ID}}{{end}}")
	nomad("node", "eligibility", "-disable", id)
	defer nomad("node", "eligibility", "-enable", id)
	r.serve(t, p)
}

// run starts a pod that has no Service, port or probe.
func (r rig) run(t *testing.T, name, node, app, restartPolicy string, args ...string) {
	r.kubectl(t, append([]string{"run", name, "--image", peerImage, "--restart=" + restartPolicy, "--labels=app=" + app,
		fmt.Sprintf(`--overrides={"spec": {"nodeName": %q, "terminationGracePeriodSeconds": 1}}`, node), "--"}, args...)...)
}

// await describes a pod that does not meet the condition in time.
func (r rig) await(t *testing.T, name, condition string, timeout time.Duration) {
	t.Helper()
	if _, err := r.Kubectl("", "wait", "--for="+condition, "pod/"+name, "--timeout="+timeout.String()); err != nil {
		require.NoError(t, err, r.kubectl(t, "describe", "pod", name))
	}
}

func (r rig) awaitReady(t *testing.T, pods ...*pod) {
	for _, p := range pods {
		r.await(t, p.name, "condition=Ready", cluster.Patience)
		r.locate(t, p)
	}
}

// locate reads the pod's address and machine from its status.
func (r rig) locate(t require.TestingT, p *pod) {
	addresses, err := r.Kubectl("", "get", "pod", p.name, "--output=jsonpath={.status.podIP} {.status.hostIP}")
	require.NoError(t, err)
	podIP, hostIP, _ := strings.Cut(addresses, " ")
	for machine, address := range cluster.Addresses {
		if address == hostIP {
			p.ip, p.machine = podIP, machine
			return
		}
	}
	require.Failf(t, "the pod is on no machine", "%s has the hostIP %q", p.name, hostIP)
}

// processes returns the process ID of each pod.
func (r rig) processes(t require.TestingT, pods []*pod) map[string]string {
	ids := map[string]string{}
	for _, p := range pods {
		r.locate(t, p)
		id, err := r.Sh(p.machine, p.findProcess())
		require.NoError(t, err)
		ids[p.name] = id
	}
	return ids
}

// findProcess prints the ID of a pod's process, on its machine.
func (p *pod) findProcess() string { return fmt.Sprintf("pgrep -xf '/peer serve %s'", p.name) }

// peer runs the program with the pod's network and files. It needs no kubelet, engine or API server.
func (r rig) peer(from *pod, args ...string) (string, error) {
	return r.Sh(from.machine, fmt.Sprintf("pid=$(%s) && nsenter -t $pid -n chroot /proc/$pid/root /peer %s", from.findProcess(), strings.Join(args, " ")))
}

// soon is for what follows a change that has to reach every machine.
func soon(t *testing.T, check func(t require.TestingT)) {
	t.Helper()
	assert.EventuallyWithT(t, func(c *assert.CollectT) { check(c) }, 2*time.Minute, time.Second)
}

// An answer is what a pod has heard over one protocol.
type answer struct {
	text string
	err  error
}

// ask calls an address over TCP and UDP at once.
func (r rig) ask(from *pod, address string) []answer {
	answers := make([]answer, len(protocols))
	var calls sync.WaitGroup
	for i, protocol := range protocols {
		calls.Go(func() { answers[i].text, answers[i].err = r.peer(from, protocol, address) })
	}
	calls.Wait()
	return answers
}

// hears checks that the answers from an address match the pattern.
func (r rig) hears(t require.TestingT, from *pod, address, pattern string) {
	for i, answer := range r.ask(from, address) {
		require.NoError(t, answer.err)
		require.Regexp(t, pattern, answer.text, "%s calls %s over %s", from.name, address, protocols[i])
	}
}

// reaches checks that the address leads to the pod, which sees the caller's own address.
func (r rig) reaches(t require.TestingT, from, to *pod, address string) {
	r.hears(t, from, address, "^"+to.name+" saw "+from.ip+"$")
}

// isCutOff checks that nothing comes back from a pod's address. Any other failure would be the test's own.
func (r rig) isCutOff(t require.TestingT, from, to *pod) {
	for i, answer := range r.ask(from, to.ip+":8080") {
		assert.ErrorContains(t, answer.err, "i/o timeout", "%s calls %s over %s", from.name, to.name, protocols[i])
	}
}

// forwarded returns a pod's answer on a port, through kubectl port-forward.
func (r rig) forwarded(t *testing.T, p *pod, port int) string {
	forward := exec.CommandContext(t.Context(), "kubectl", "--kubeconfig", r.Kubeconfig, "port-forward", p.name, ":"+strconv.Itoa(port))
	forward.Stderr = t.Output()
	out, err := forward.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, forward.Start())
	t.Cleanup(func() { _ = forward.Wait() }) // It is killed.
	var local string
	_, err = fmt.Fscanf(out, "Forwarding from %s", &local)
	require.NoError(t, err)
	text, err := call("tcp", local, cluster.Patience)
	require.NoError(t, err)
	return strings.TrimSpace(text)
}
