package e2e

import (
	"fmt"
	"strings"
	"testing"

	dockervolume "github.com/docker/docker/api/types/volume"
	"github.com/docker/docker/client"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge/test/rig/lab"
)

// Each run of this container adds a line to a file in its subPath, which only the fsGroup lets it write.
const statefulSet = `
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  selector: {matchLabels: {app: db}}
  template:
    metadata: {labels: {app: db}}
    spec:
      tolerations: [{key: virtual-kubelet.io/provider, operator: Exists}]
      terminationGracePeriodSeconds: 1
      automountServiceAccountToken: false
      securityContext: {runAsUser: 1000, runAsGroup: 1000, fsGroup: 2000}
      containers:
      - name: app
        image: ` + lab.Busybox + `
        command: [sh, -c, 'echo run >>/state/runs; echo "$(wc -l </state/runs) runs, $(stat -c %g:%a /state/runs)."; exec sleep 3600']
        volumeMounts: [{name: data, mountPath: /state, subPath: db/state}]
  volumeClaimTemplates:
  - metadata: {name: data}
    spec: {storageClassName: podbridge, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
`

// restartEngine is shell text that stops the guest's Docker Engine, which stops all containers, and starts it again.
const restartEngine = `
pid=$(cat /var/run/docker.pid)
kill $pid
while grep -qs '^State:.[^Z]' /proc/$pid/status; do sleep 1; done
setsid dockerd --config-file /etc/lab/docker.json >>/var/log/docker.log 2>&1 &`

// TestClaimsInTheLab restarts the lab's Docker Engine, so nothing else may use the lab meanwhile.
// Its name keeps it out of `make e2e-containers`.
func TestClaimsInTheLab(t *testing.T) {
	l := lab.Require(t)
	engine, err := client.NewClientWithOpts(client.WithHost(l.DockerHost), client.WithAPIVersionNegotiation())
	require.NoError(t, err)
	defer engine.Close()
	for backend, dir := range map[string]string{"docker": "/var/lib/docker/volumes/", "nomad": "/var/lib/podbridge/volumes/"} {
		t.Run(backend, func(t *testing.T) {
			k, name := l.StartKubernetes(t), lab.NodeName(backend)
			c := newCluster(t, k.Kubernetes)
			c.grantStorage(t, name)
			config := writeFile(t, "config.yaml", fmt.Sprintf("nomad: {allowVolumes: true}\nregistryMirrors: {'*': ['http://%s']}", lab.Registry))
			n := c.startNode(t, name, []string{"DOCKER_HOST=" + l.DockerHost, "NOMAD_ADDR=" + l.NomadAddr}, "--backend", backend, "--config", config)
			t.Cleanup(func() {
				c.kubectl(t, "delete", "statefulset", "db", "--ignore-not-found")
				assert.NoError(t, k.Drain(name))
			})
			awaitRuns := func(runs int) {
				t.Helper()
				t.Log(strings.TrimSpace(c.awaitOutput(t, fmt.Sprintf("%d runs, 2000:", runs), "logs", "db-0")))
			}
			deletePod := func() { c.kubectl(t, "delete", "pod", "db-0", "--timeout="+patience.String()) }

			c.apply(t, statefulSet)
			volume := c.volumeOf(t, "data-db-0")
			awaitRuns(1)

			t.Log("the pod is deleted")
			deletePod()
			// A kubelet opens the files to the group at each mount.
			c.awaitOutput(t, "2 runs, 2000:664.", "logs", "db-0")

			t.Log("the kubelet restarts, and then replaces the pod")
			require.Zero(t, n.kubelet.Interrupt())
			n.start(t)
			awaitRuns(2)
			deletePod()
			awaitRuns(3)

			t.Log("the engine restarts")
			l.Sh(t, restartEngine)
			eventually(t, func(c *assert.CollectT) {
				_, err := engine.Ping(t.Context())
				assert.NoError(c, err)
			})
			awaitRuns(4)

			t.Log("the volume is lost, and restored")
			c.kubectl(t, "scale", "statefulset", "db", "--replicas=0")
			c.kubectl(t, "wait", "--for=delete", "pod/db-0", "--timeout="+patience.String())
			l.Sh(t, "cp -a "+dir+volume+" /var/lib/")
			if backend == "docker" {
				require.NoError(t, engine.VolumeRemove(t.Context(), volume, false))
			}
			l.Sh(t, "rm -rf "+dir+volume)
			c.kubectl(t, "scale", "statefulset", "db", "--replicas=1")
			c.awaitOutput(t, "is gone from", "get", "pod", "db-0", "-o", "jsonpath={.status}")
			assert.Equal(t, v1.PodPending, c.get(t, "db-0").Status.Phase)
			l.Sh(t, "mkdir -p "+dir+volume+" && mv /var/lib/"+volume+"/* "+dir+volume+" && rmdir /var/lib/"+volume)
			if backend == "docker" {
				_, err := engine.VolumeCreate(t.Context(), dockervolume.CreateOptions{Name: volume})
				require.NoError(t, err)
			}
			awaitRuns(5)

			t.Log("the claim is deleted")
			c.kubectl(t, "delete", "statefulset/db", "pvc/data-db-0", "--timeout="+patience.String())
			c.kubectl(t, "wait", "--for=delete", "pv/"+volume, "--timeout="+patience.String())
			l.Sh(t, "test ! -e "+dir+volume)
			held, err := l.Held(volume)
			require.NoError(t, err)
			assert.Empty(t, held)
		})
	}
}
