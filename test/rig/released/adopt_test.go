package released

import (
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/eci/ecitest"
	"github.com/podbridge/podbridge/hyper/hypertest"
	"github.com/podbridge/podbridge/plan"
	"github.com/podbridge/podbridge/provider"
	"github.com/podbridge/podbridge/status"
	"github.com/podbridge/podbridge/test/rig/lab"
	"github.com/podbridge/podbridge/test/rig/servers"
	"github.com/podbridge/podbridge/zun/zuntest"
)

// Each back end gets a pod with as many kinds of stored things as the release could give it there.
const (
	app = `
  containers:
    - name: app
      image: busybox:1.37
      command: [sh, -c, 'echo hello; exec sleep 3600']
      envFrom: [{secretRef: {name: login}}]
      resources: {limits: {cpu: 500m, memory: 1Gi}}`
	probe = `
      livenessProbe: {exec: {command: ["true"]}, periodSeconds: 60, timeoutSeconds: 30}`
	mounts = `
      volumeMounts: [{name: login, mountPath: /login}, {name: scratch, mountPath: /scratch}]
  volumes: [{name: login, secret: {secretName: login}}, {name: scratch, emptyDir: {}}]`
	initContainer = `
  initContainers: [{name: first, image: "busybox:1.37", command: ["true"]}]`
)

func TestE2EReleasedWorkloads(t *testing.T) {
	servers.Require(t)
	eachRelease(t, adoptOnServers)
}

func adoptOnServers(t *testing.T, release release) {
	t.Run("docker", func(t *testing.T) {
		url, held := startEngine(t, nil)
		release.adopt(t, order{Backend: "docker", Env: map[string]string{"DOCKER_HOST": url}}, app+probe+mounts+initContainer, held)
	})
	t.Run("hyper", func(t *testing.T) {
		account := &hypertest.Account{AccessKey: "test-access-key", SecretKey: "test-secret-key"}
		url, held := startEngine(t, account)
		env := map[string]string{"HYPERSH_HOST": url, "HYPERSH_ACCESS_KEY": account.AccessKey, "HYPERSH_SECRET_KEY": account.SecretKey}
		release.adopt(t, order{Backend: "hyper", Env: env}, app, held)
	})
	t.Run("nomad", func(t *testing.T) {
		addr := servers.StartNomad(t, servers.NomadOptions{}).Addr
		o := order{Backend: "nomad", NomadDriver: "raw_exec", Env: map[string]string{"NOMAD_ADDR": addr}}
		release.adopt(t, o, app+initContainer, listed(t, addr, "/v1/jobs", "/v1/vars"))
	})
	t.Run("eci", func(t *testing.T) {
		cloud := ecitest.New(ecitest.Options{AutoRun: true, Expand: true})
		server := httptest.NewTLSServer(cloud)
		t.Cleanup(server.Close)
		ca := filepath.Join(t.TempDir(), "ca.pem")
		require.NoError(t, os.WriteFile(ca, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600))
		release.adopt(t, order{Backend: "eci", Env: map[string]string{
			"ECI_ENDPOINT": server.URL, "ECI_CA_FILE": ca, "ECI_REGION": ecitest.Region, "ECI_VSWITCH": "vsw-test", "ECI_SECURITY_GROUP": "sg-test",
			"ECI_ACCESS_KEY": ecitest.AccessKeyID, "ECI_SECRET_KEY": ecitest.AccessKeySecret,
		}}, app+probe+mounts, func(string) []string { return cloud.IDs("") })
	})
	t.Run("zun", func(t *testing.T) {
		cloud := zuntest.New(zuntest.Options{})
		server := httptest.NewServer(cloud)
		t.Cleanup(server.Close)
		release.adopt(t, order{Backend: "zun", Env: zuntest.Env(server.URL)}, strings.Replace(app, "command:", "args:", 1), func(string) (ids []string) {
			for _, capsule := range cloud.Capsules() {
				ids = append(ids, capsule.UUID)
			}
			return ids
		})
	})
	if release.commit == firstRelease {
		return // It made no plain containers.
	}
	t.Run("zun-container", func(t *testing.T) {
		cloud := zuntest.New(zuntest.Options{})
		server := httptest.NewServer(cloud)
		t.Cleanup(server.Close)
		o := order{Backend: "zun", Env: zuntest.Env(server.URL), Settings: `{"plainContainers": true}`}
		release.adopt(t, o, app+probe+mounts, func(string) (ids []string) {
			for _, container := range cloud.PlainContainers() {
				ids = append(ids, container.UUID)
			}
			return ids
		})
	})
}

func TestLabReleasedWorkloads(t *testing.T) {
	l := lab.Require(t)
	eachRelease(t, func(t *testing.T, release release) { adoptInLab(t, l, release) })
}

func adoptInLab(t *testing.T, l *lab.Lab, release release) {
	t.Run("docker", func(t *testing.T) {
		held := listed(t, strings.Replace(l.DockerHost, "tcp:", "http:", 1), "/containers/json?all=1", "/volumes")
		release.adopt(t, order{Backend: "docker", Env: map[string]string{"DOCKER_HOST": l.DockerHost}}, app+probe+mounts+initContainer, held)
	})
	t.Run("nomad", func(t *testing.T) {
		held := listed(t, l.NomadAddr, "/v1/jobs", "/v1/vars")
		release.adopt(t, order{Backend: "nomad", Env: map[string]string{"NOMAD_ADDR": l.NomadAddr}}, app+mounts+initContainer, held)
	})
}

// A holder lists what a back end stores for the pod of that name.
type holder func(pod string) []string

func startEngine(t *testing.T, account *hypertest.Account) (string, holder) {
	engine := hypertest.New(hypertest.Options{HyperSh: account, Run: func(p *hypertest.Process) int {
		if p.Argv[0] == "true" {
			return 0
		}
		fmt.Fprintln(p.Stdout, "hello")
		<-p.Context.Done()
		return 143
	}})
	server := httptest.NewServer(engine)
	t.Cleanup(server.Close)
	t.Cleanup(engine.Close)
	return server.URL, func(string) []string {
		held := engine.Volumes()
		for _, c := range engine.Containers(nil) {
			held = append(held, c.ID)
		}
		return held
	}
}

// listed returns the holder for a real server's lists.
func listed(t *testing.T, server string, paths ...string) holder {
	return func(pod string) (held []string) {
		for _, path := range paths {
			names, err := servers.Listed(server+path, pod)
			require.NoError(t, err)
			held = append(held, names...)
		}
		return held
	}
}

// The first release left nothing to the host. The second stores duties with its workloads.
const (
	firstRelease  = "647c2c2565c51c99fe54f161724e4d9d11e74c4f"
	secondRelease = "cd727bce2222352a49b4414c87b41c9e2f09dd42"
)

// A release is node_test.go as a program of a released commit.
type release struct{ commit, program string }

func eachRelease(t *testing.T, test func(*testing.T, release)) {
	for _, commit := range []string{firstRelease, secondRelease} {
		t.Run(commit[:7], func(t *testing.T) { test(t, buildRelease(t, commit)) })
	}
}

func buildRelease(t *testing.T, commit string) release {
	out, err := exec.Command("../../../scripts/checkout-released", commit).Output()
	require.NoError(t, err, "scripts/checkout-released")
	dir := filepath.Join(strings.TrimSpace(string(out)), "internal", "released")
	source, err := os.ReadFile("node_test.go")
	require.NoError(t, err)
	require.NoError(t, os.MkdirAll(dir, 0o755))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "node_test.go"), source, 0o644))
	build := exec.Command("go", "test", "-C", dir, "-c", "-vet=off", "-o", "node.test")
	build.Env = append(os.Environ(), "GOWORK=off")
	out, err = build.CombinedOutput()
	require.NoError(t, err, "%s", out)
	return release{commit, filepath.Join(dir, "node.test")}
}

// create has the release run the order, and returns the pod with the status that it reported,
// and the duties that it stored.
func (r release) create(t *testing.T, o order) (*v1.Pod, podbridge.Duties) {
	text, err := json.Marshal(o)
	require.NoError(t, err)
	cmd := exec.CommandContext(t.Context(), r.program)
	cmd.Env = []string{orderVariable + "=" + string(text)}
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", out)
	result, err := os.ReadFile(o.Result)
	require.NoError(t, err)
	var created struct {
		Pod      *v1.Pod
		Workload struct{ Duties podbridge.Duties }
	}
	require.NoError(t, json.Unmarshal(result, &created))
	return created.Pod, created.Workload.Duties
}

func (r release) adopt(t *testing.T, o order, spec string, held holder) {
	name := lab.NodeName("old")
	o.Node, o.Result = lab.NodeName("node"), filepath.Join(t.TempDir(), "pod.json")
	o.Manifest = fmt.Sprintf(`
apiVersion: v1
kind: Secret
metadata: {name: login}
stringData: {PASSWORD: secret-password}
---
apiVersion: v1
kind: Pod
metadata: {name: %s, uid: uid-%[1]s}
spec:
  nodeName: %s
  terminationGracePeriodSeconds: 1%s`, name, o.Node, spec)
	before, duties := r.create(t, o)
	stored := held(name)
	require.NotEmpty(t, stored)

	// The upgraded node has default settings and knows its cluster's UID, which the workload lacks.
	o.Settings = ""
	b, p, _ := o.startNode(t, provider.Config{Node: plan.Node{ClusterUID: "uid-of-kube-system"}})
	workloads, err := b.List(t.Context())
	require.NoError(t, err)
	require.Len(t, workloads, 1)
	w := workloads[0]
	assert.Equal(t, []any{name, before.UID, false}, []any{w.Identity.Name, w.Identity.UID, w.Incomplete})
	if r.commit == firstRelease && o.Backend == "docker" {
		duties = podbridge.DutyProbes // The host takes over from the engine's health check.
	}
	if o.Backend == "nomad" {
		// The releases' clients opened a job's gate themselves. The host does that now, where the gate holds a task.
		duties |= w.Duties & podbridge.DutyOrder
	}
	assert.Equal(t, duties, w.Duties, "the host goes on with its duties, and does not double the back end's")
	// Without the old status to fall back on, all of this comes from the back end.
	bare := &v1.Pod{ObjectMeta: before.ObjectMeta, Spec: before.Spec}
	assert.Equal(t, summary(before.Status), summary(status.Compute(bare, w.Observation, time.Now())))

	assert.Equal(t, summary(before.Status), summary(createAndAwait(t, p, before).Status))
	if o.Backend != "eci" && o.Backend != "zun" { // Those stand-ins run nothing.
		assert.EventuallyWithT(t, func(c *assert.CollectT) {
			stream, err := p.Logs(t.Context(), before.Namespace, name, "app", backend.LogOptions{})
			require.NoError(c, err)
			defer stream.Close()
			log, err := io.ReadAll(stream)
			require.NoError(c, err)
			assert.Equal(c, "hello\n", string(log))
		}, time.Minute, time.Second)
	}
	time.Sleep(3 * pollInterval) // The node gets time to do something wrong.
	after, err := p.GetPod(t.Context(), before.Namespace, name)
	require.NoError(t, err)
	assert.Equal(t, summary(before.Status), summary(after.Status))
	assert.Equal(t, history(before.Status), history(after.Status))
	assert.ElementsMatch(t, stored, held(name), "adoption neither replaces nor adds anything")

	require.NoError(t, p.DeletePod(t.Context(), before))
	for deadline := time.Now().Add(patience); len(held(name)) > 0; time.Sleep(500 * time.Millisecond) {
		require.True(t, time.Now().Before(deadline), "deletion leaves %v", held(name))
	}
}

// summary holds what must not change when a pod is adopted.
func summary(st v1.PodStatus) []any {
	all := []any{st.Phase, st.PodIP}
	for _, c := range slices.Concat(st.InitContainerStatuses, st.ContainerStatuses) {
		all = append(all, c.Name, c.ContainerID, c.RestartCount, c.Ready, c.State.Running != nil, c.State.Terminated != nil)
	}
	return all
}

// history holds what only the old status knows: when the pod started, and its conditions.
func history(st v1.PodStatus) map[string]string {
	all := map[string]string{"start": st.StartTime.UTC().Format(time.RFC3339)}
	for _, c := range st.Conditions {
		all[string(c.Type)] = string(c.Status) + " since " + c.LastTransitionTime.UTC().Format(time.RFC3339)
	}
	return all
}
