package nomadclient_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge/nomad"
	"github.com/podbridge/podbridge/nomad/internal/podjob"
	"github.com/podbridge/podbridge/plan"
	"github.com/podbridge/podbridge/test/rig/lab"
	"github.com/podbridge/podbridge/test/rig/servers"
)

func (p *pod) agent() agent { return agent{&servers.Nomad{Addr: p.host.cfg.Address}} }

// awaitGate waits until the task "app" has read something from the gate.
func (p *pod) awaitGate(t *testing.T, text string) {
	t.Helper()
	file := "/var/lib/nomad/alloc/" + p.agent().allocations(t, p)[0].ID + "/app/private/gate"
	p.await(t, "told "+text, func() bool { return strings.Contains(lab.Require(t).Sh(t, "cat "+file), text) })
}

// engine returns the lab's Docker, which takes calls as an agent does.
func engine(t *testing.T) agent {
	return agent{&servers.Nomad{Addr: strings.Replace(lab.Require(t).DockerHost, "tcp:", "http:", 1)}}
}

func TestLabSecretsAreInMemoryAndNothingIsCapped(t *testing.T) {
	opts := withData(map[string]string{"a": "hunter2"})
	opts.Sources.Tokens = map[string]string{"": "hunter2-token"}
	p := labHost(t, nomad.Config{}).start(t, parsePod(t, "memory", `
volumes: [{name: s, secret: {secretName: s}}, {name: scratch, emptyDir: {sizeLimit: 1Mi}}, `+tokenVolume+`]
containers: [`+box("app", "dd if=/dev/zero of=/scratch/file bs=1M count=2; "+stays, `volumeMounts: [{name: s, mountPath: /s}, {name: s, mountPath: /one, subPath: a},
  {name: scratch, mountPath: /scratch}, {name: kube-api-access-x, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}]`)+"]"), opts)
	p.awaitRunning(t, "app")
	assert.Equal(t, "tmpfs\ntmpfs\ntmpfs\n17592186044416\n",
		p.sh(t, "app", "stat -f -c %T /s/a /one /var/run/secrets/kubernetes.io/serviceaccount/token; cat /sys/fs/cgroup/memory.max"))
	assert.Empty(t, lab.Require(t).Sh(t, "find /var/lib/nomad/alloc/"+p.agent().allocations(t, p)[0].ID+" -xdev -type f -exec grep -l hunter2 {} + || true"))

	eventually(t, "the emptyDir to be measured", func() bool {
		usage, err := p.host.DiskUsage(t.Context(), p.id)
		require.NoError(t, err)
		return usage.Volumes["scratch"]>>20 == 2
	})
	w, err := p.host.Get(t.Context(), p.id)
	require.NoError(t, err)
	assert.Equal(t, []any{"10.0.2.15", true}, []any{w.Observation.HostIP, w.Observation.Unrouted})
}

// The registry lacks the image, so only a pod that need not pull it can run it.
func TestLabPullSecret(t *testing.T) {
	h, image := labHost(t, nomad.Config{}), "registry.lab/nomad/"+lab.NodeName("private")+":1"
	opts := secret(map[string]string{v1.DockerConfigJsonKey: `{"auths": {"registry.lab": {"username": "hunter1", "password": "hunter2"}}}`})
	opts.Sources.Secrets[0].Type = v1.SecretTypeDockerConfigJson
	spec := "containers: [" + strings.Replace(box("app", stays, ""), lab.Busybox, image, 1) + "]"

	stranger := func(name string) *pod {
		other := parsePod(t, name, spec)
		other.Namespace = "other"
		p := h.start(t, other, plan.Options{})
		p.await(t, "unable to pull", func() bool { return p.waitsFor("app", "ImagePullBackOff") })
		return p
	}
	early := stranger("early")
	early.awaitGate(t, "PULL=true")

	engine(t).call(t, http.MethodPost, "/images/"+lab.Busybox+"/tag?tag=1&repo="+strings.TrimSuffix(image, ":1"))
	defer engine(t).call(t, http.MethodDelete, "/images/"+image+"?force=1")
	owner := h.start(t, parsePod(t, "owner", "imagePullSecrets: [{name: s}]\n"+spec), opts)
	owner.awaitRunning(t, "app")
	env := owner.sh(t, "app", "env; cat /proc/1/environ; grep -r hunter /secrets /local")
	assert.Contains(t, env, "NOMAD_ALLOC_ID")
	assert.NotContains(t, env, "hunter")
	assert.NotContains(t, owner.agent().call(t, http.MethodGet, "/v1/job/"+podjob.JobID(owner.id)), "hunter")

	stranger("late")
	tries := func() (n uint64) {
		var all []api.AllocationListStub
		require.NoError(t, early.agent().Get("/v1/job/"+podjob.JobID(early.id)+"/allocations", &all))
		require.Zero(t, all[0].TaskStates["app"].StartedAt, "the pod that was waiting has got the image")
		return all[0].TaskStates["app"].Restarts
	}
	before := tries()
	eventually(t, "another failed pull", func() bool { return tries() > before })
}

// A restart of Docker stops the pod's containers, and starts the one that holds its network again.
func TestLabPodThatHasLostItsNetwork(t *testing.T) {
	p := labHost(t, nomad.Config{Network: "bridge"}).run(t, "containers: ["+box("app", stays, "")+"]")
	p.awaitRunning(t, "app")
	alloc := p.agent().allocations(t, p)[0].ID
	engine(t).call(t, http.MethodPost, "/containers/nomad_init_"+alloc+"/restart?t=0")
	engine(t).call(t, http.MethodPost, "/containers/app-"+alloc+"/kill")
	p.await(t, "running again", func() bool { return p.container("app").RestartCount > 0 && p.container("app").State.Running != nil })
	assert.Equal(t, "eth0\nlo\n", p.sh(t, "app", "ls /sys/class/net"))
}

// An operator's restart stands in for the agent's after a reboot, which the shared lab can't have.
func TestLabContainerUnderNeverRunsOnce(t *testing.T) {
	p := labHost(t, nomad.Config{}).run(t, "restartPolicy: Never\ncontainers: ["+box("app", "echo ran; "+stays, "")+"]")
	p.awaitRunning(t, "app")
	alloc := p.agent().allocations(t, p)[0].ID
	p.awaitGate(t, "RAN=")
	p.agent().call(t, http.MethodPut, "/v1/client/allocation/"+alloc+"/restart")
	p.awaitPhase(t, v1.PodFailed)
	assert.Equal(t, 1, strings.Count(lab.Require(t).Sh(t, "cat /var/lib/nomad/alloc/"+alloc+"/alloc/logs/app.stdout.0"), "ran"))
}
