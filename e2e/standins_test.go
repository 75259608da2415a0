package e2e

import (
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge/docker/dockertest"
	"github.com/podbridge/podbridge/eci/ecitest"
	"github.com/podbridge/podbridge/test/rig/servers"
	"github.com/podbridge/podbridge/zun/zuntest"
)

// TestE2EStandIns takes pods from create to delete on the back ends that have only a stand-in.
func TestE2EStandIns(t *testing.T) {
	c := startCluster(t)
	c.kubectl(t, "create", "secret", "generic", "shared", "--from-literal=KEY=value-of-shared")
	inParallel(t, map[string]func(*testing.T){
		"eci":            c.testECI,
		"zun":            c.testZun,
		"docker":         c.testDocker,
		"hyper":          c.testHyperSh,
		"room":           c.testRoom,
		"outage":         c.testOutage,
		"foreign broker": c.testForeignBroker,
		"web restart":    c.testWebKubeletRestart,
	})
}

// greeter is an ordinary pod, to which the API server adds a token volume.
const greeter = `
restartPolicy: Never
containers:
- name: app
  image: registry.example.com/app:1
  args: [greet, '$(KEY)']
  envFrom: [{secretRef: {name: shared}}]
  resources: {limits: {cpu: 500m, memory: 1Gi}}`

const tokenPath = "/var/run/secrets/kubernetes.io/serviceaccount/token"

func (c *cluster) testECI(t *testing.T) {
	cloud := ecitest.New(ecitest.Options{AutoRun: true, Expand: true, Exec: func(_, _ string, command []string) string {
		out, err := exec.Command(command[0], command[1:]...).CombinedOutput()
		assert.NoError(t, err)
		return string(out)
	}})
	server := httptest.NewTLSServer(cloud)
	t.Cleanup(server.Close)
	ca := writeFile(t, "ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))
	n := c.startNode(t, "eci", []string{
		"ECI_ENDPOINT=" + server.URL, "ECI_CA_FILE=" + ca, "ECI_REGION=" + ecitest.Region, "ECI_CLUSTER_NAME=west",
		"ECI_ACCESS_KEY=" + ecitest.AccessKeyID, "ECI_SECRET_KEY=" + ecitest.AccessKeySecret,
		"ECI_VSWITCH=vsw-test", "ECI_SECURITY_GROUP=sg-test",
	}, "--backend", "eci", "--token-lifetime", "2h", "--allow", "SecretExposed")

	n.run(t, "on-eci", greeter)
	pod := n.awaitPhase(t, "on-eci", v1.PodRunning)
	group, err := cloud.Group(string(pod.UID))
	require.NoError(t, err)
	app := group.Containers["app"]
	assert.Equal(t, []string{"greet", "value-of-shared"}, app.Args)
	assert.Equal(t, "value-of-shared", app.Env["KEY"])
	assert.Equal(t, group.IP, pod.Status.PodIP)
	n.checkToken(t, string(app.Files[tokenPath].Content), pod, n.URL, 2*60*60)

	require.NoError(t, cloud.WriteLog(group.ID, "app", "hello\n"))
	assert.Equal(t, "hello\n", n.kubectl(t, "logs", "on-eci"))
	assert.Equal(t, "in\n", n.kubectl(t, "exec", "on-eci", "--", "echo", "in"))

	require.NoError(t, cloud.Exit(group.ID, "app", 3))
	assert.EqualValues(t, 3, exit(t, n.awaitPhase(t, "on-eci", v1.PodFailed), "app").ExitCode)
	n.deleteWithAnother(t, "on-eci", func() int { return len(cloud.IDs("")) })
	assert.Equal(t, 2, cloud.Created())
}

func (c *cluster) testZun(t *testing.T) {
	cloud := zuntest.New(zuntest.Options{})
	n := c.startZunNode(t, "zun", cloud)

	n.run(t, "on-zun", greeter)
	pod := n.awaitPhase(t, "on-zun", v1.PodRunning)
	assert.NotEmpty(t, pod.Status.PodIP)
	require.Len(t, cloud.Capsules(), 1)
	app := cloud.Capsules()[0].Containers[0]
	assert.Equal(t, []string{"greet", "value-of-shared"}, app.Args)
	assert.Equal(t, 1024, app.MemoryMiB)
	_, err := n.Kubectl("", "logs", "on-zun")
	assert.ErrorContains(t, err, "logs", "a capsule has none")

	n.deleteWithAnother(t, "on-zun", func() int { return len(cloud.Capsules()) })
	assert.Equal(t, 2, cloud.Calls().Create)
}

func (c *cluster) startZunNode(t *testing.T, name string, cloud http.Handler) *node {
	env := []string{"ZUN_CAPSULES_ONLY=true"}
	for name, value := range zuntest.Env(serve(t, cloud)) {
		env = append(env, name+"="+value)
	}
	return c.startNode(t, name, env, "--backend", "zun", "--allow", "spec.restartPolicy", "--allow", "SecretExposed")
}

// testOutage starts a kubelet while its back end is away.
func (c *cluster) testOutage(t *testing.T) {
	var back atomic.Bool
	cloud := zuntest.New(zuntest.Options{})
	n := c.startZunNode(t, "outage", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !back.Load() {
			http.Error(w, "down for repairs", http.StatusServiceUnavailable)
			return
		}
		cloud.ServeHTTP(w, r)
	}))
	node := []string{"get", "node", n.name, "-o", `jsonpath={.status.conditions[?(@.type=="Ready")].status}/{.status.allocatable.pods}`}
	assert.Equal(t, "False/0", n.kubectl(t, node...))
	n.run(t, "patient", greeter)
	pod := n.await(t, "patient", "waiting for the back end", func(p *v1.Pod) bool { return p.Status.Reason == "BackendUnavailable" }).Object
	assert.Equal(t, v1.PodPending, pod.Status.Phase)

	back.Store(true)
	assert.Empty(t, n.awaitPhase(t, "patient", v1.PodRunning).Status.Reason)
	eventually(t, func(t *assert.CollectT) {
		out, _ := n.Kubectl("", node...)
		assert.Regexp(t, `^True/\d+$`, out)
	})

	assert.Zero(t, n.kubelet.Interrupt())
	assert.Len(t, cloud.Capsules(), 1, "pods outlive their kubelet")
}

func (c *cluster) testDocker(t *testing.T) {
	engine := startEngine(t, dockertest.Options{})
	config := writeFile(t, "config.yaml", "node: {cluster: west, clusterDNS: [198.51.100.10]}\ndocker: {sandboxImage: registry.example.com/pause:1}")
	n := c.startNode(t, "docker", []string{"DOCKER_HOST=" + engine.host}, "--backend", "docker", "--config", config)

	n.run(t, "on-docker", greeter+`
  volumeMounts: [{name: vault, mountPath: /vault}]
initContainers: [{name: init, image: registry.example.com/app:1, args: [finish]}]
volumes: [{name: vault, projected: {sources: [{serviceAccountToken: {audience: vault, expirationSeconds: 900, path: token}}]}}]`)
	pod := n.awaitPhase(t, "on-docker", v1.PodRunning)
	assert.Zero(t, exit(t, pod, "init").ExitCode)
	sandbox := engine.Containers(nil)[0]
	assert.Equal(t, "registry.example.com/pause:1", sandbox.Config.Image)
	assert.Equal(t, []string{"198.51.100.10"}, sandbox.HostConfig.DNS)

	app := engine.greeter(t)
	token, err := engine.ReadFile(app, "/vault/token")
	require.NoError(t, err)
	n.checkToken(t, string(token.Data), pod, "vault", 900)
	token, err = engine.ReadFile(app, tokenPath)
	require.NoError(t, err)
	n.checkToken(t, string(token.Data), pod, n.URL, 365*24*60*60) // The API server extends the token of its own volume.

	n.awaitOutput(t, "hello, value-of-shared\n", "logs", "on-docker", "-c", "app")
	assert.Equal(t, "done\n", n.kubectl(t, "exec", "on-docker", "-c", "app", "--", "finish"))
	require.NoError(t, engine.Exit(app, 0))
	n.awaitPhase(t, "on-docker", v1.PodSucceeded)
	n.deleteWithAnother(t, "on-docker", engine.held)
}

func (c *cluster) testHyperSh(t *testing.T) {
	account := &dockertest.Account{AccessKey: "test-access-key", SecretKey: "test-secret-key"}
	engine := startEngine(t, dockertest.Options{HyperSh: account})
	n := c.startNode(t, "hyper", []string{
		"HYPERSH_HOST=" + strings.Replace(engine.host, "tcp", "http", 1),
		"HYPERSH_ACCESS_KEY=" + account.AccessKey, "HYPERSH_SECRET_KEY=" + account.SecretKey,
	}, "--backend", "hyper")

	n.run(t, "on-hyper", greeter)
	n.awaitPhase(t, "on-hyper", v1.PodRunning)
	n.awaitOutput(t, "hello, value-of-shared\n", "logs", "on-hyper")
	require.NoError(t, engine.Exit(engine.greeter(t), 0))
	n.awaitPhase(t, "on-hyper", v1.PodSucceeded)
	n.deleteWithAnother(t, "on-hyper", engine.held)
}

// deleteWithAnother deletes a pod and a second one that still runs, and checks
// that the back end then holds nothing.
func (n *node) deleteWithAnother(t *testing.T, name string, held func() int) {
	t.Helper()
	other := name + "-running"
	n.run(t, other, "terminationGracePeriodSeconds: 3600"+greeter)
	n.awaitPhase(t, other, v1.PodRunning)
	require.NotZero(t, held())
	n.kubectl(t, "delete", "pod", name, other, "--timeout="+patience.String())
	exit(t, n.await(t, other, "reported as ended", finished).Object, "app")
	eventually(t, func(t *assert.CollectT) { assert.Zero(t, held()) })
}

// engine is a stand-in whose images hold two programs: finish, which ends at once,
// and greet. Anything else runs until it is stopped.
type engine struct {
	*dockertest.Server
	host string
}

func startEngine(t testing.TB, opts dockertest.Options) engine {
	opts.Run = func(p *dockertest.Process) int {
		switch p.Argv[0] {
		case "finish":
			fmt.Fprintln(p.Stdout, "done")
			return 0
		case "greet":
			fmt.Fprintf(p.Stdout, "hello, %s\n", p.Argv[1])
		}
		<-p.Context.Done()
		return 143
	}
	server := dockertest.New(opts)
	host := strings.Replace(serve(t, server), "http", "tcp", 1)
	t.Cleanup(server.Close)
	return engine{server, host}
}

// greeter returns the ID of the first container that runs greet.
func (e engine) greeter(t *testing.T) string {
	t.Helper()
	for _, c := range e.Containers(nil) {
		if len(c.Config.Cmd) > 0 && c.Config.Cmd[0] == "greet" {
			return c.ID
		}
	}
	t.Fatal("no container runs greet")
	return ""
}

func (e engine) held() int { return len(e.Containers(nil)) + len(e.Volumes()) }

func serve(t testing.TB, h http.Handler) (url string) {
	server := httptest.NewServer(h)
	t.Cleanup(server.Close)
	return server.URL
}

// writeFile writes a file that the kubelet can read.
func writeFile(t *testing.T, name, text string) string {
	t.Helper()
	path := filepath.Join(servers.Dir(t), name)
	require.NoError(t, os.WriteFile(path, []byte(text), 0o644))
	return path
}
