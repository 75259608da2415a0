package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge/docker/dockertest"
)

// grantStorage applies deploy/storage.yaml for a node.
func (c *cluster) grantStorage(t testing.TB, node string) {
	t.Helper()
	objects, err := os.ReadFile("../deploy/storage.yaml")
	require.NoError(t, err)
	c.apply(t, strings.ReplaceAll(string(objects), "virtual-1", node))
}

// volumeOf waits until a claim is bound, and returns the name of its PersistentVolume.
func (c *cluster) volumeOf(t testing.TB, claim string) string {
	t.Helper()
	c.awaitOutput(t, "Bound", "get", "pvc", claim, "-o", "jsonpath={.status.phase}")
	return c.kubectl(t, "get", "pvc", claim, "-o", "jsonpath={.spec.volumeName}")
}

// claimAndPod returns a claim with more fields in its spec, and a pod that the scheduler places.
func claimAndPod(pod, claim, spec string) string {
	return fmt.Sprintf(`
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: %[2]s}
spec: {resources: {requests: {storage: 1Gi}}, %[3]s}
---
apiVersion: v1
kind: Pod
metadata: {name: %[1]s}
spec:
  tolerations: [{key: virtual-kubelet.io/provider, operator: Exists}]
  volumes: [{name: data, persistentVolumeClaim: {claimName: %[2]s}}]
  containers: [{name: app, image: registry.example.com/app:1, args: [wait], volumeMounts: [{name: data, mountPath: /data}]}]
`, pod, claim, spec)
}

// TestE2EClaims has two nodes, of which only one has the rights of deploy/storage.yaml.
func TestE2EClaims(t *testing.T) {
	c := startCluster(t)
	c.grantStorage(t, "storing")
	c.StartControllers(t)
	engine := startEngine(t, dockertest.Options{})
	env := []string{"DOCKER_HOST=" + engine.host}
	c.startNode(t, "storing", env, "--backend", "docker")
	plain := c.startNode(t, "plain", env, "--backend", "docker")
	runsWith := func(t *testing.T, pod, claim, spec string) string {
		c.apply(t, claimAndPod(pod, claim, "accessModes: [ReadWriteOnce], "+spec))
		assert.Equal(t, "storing", c.awaitPhase(t, pod, v1.PodRunning).Spec.NodeName)
		return c.volumeOf(t, claim)
	}
	remove := func(t *testing.T, objects ...string) {
		c.kubectl(t, append([]string{"delete", "--timeout=" + patience.String()}, objects...)...)
	}

	inParallel(t, map[string]func(*testing.T){
		"delete": func(t *testing.T) {
			volume := runsWith(t, "deleted", "deleted", "storageClassName: podbridge")
			c.kubectl(t, "delete", "pv", volume, "--wait=false")
			remove(t, "pod/deleted")
			assert.Contains(t, engine.Volumes(), volume, "its claim is still there")
			remove(t, "pvc/deleted")
			c.kubectl(t, "wait", "--for=delete", "pv/"+volume, "--timeout="+patience.String())
			assert.NotContains(t, engine.Volumes(), volume)
		},
		"retain": func(t *testing.T) {
			const class = "storageClassName: podbridge-retain"
			volume := runsWith(t, "first", "retained", class)
			remove(t, "pod/first", "pvc/retained")
			c.awaitOutput(t, "Released", "get", "pv", volume)
			assert.NotEqual(t, volume, runsWith(t, "second", "retained", class), "a claim that is made again is another claim")
			c.kubectl(t, "patch", "pv", volume, "--patch", `{"spec": {"claimRef": {"name": "heir", "uid": null, "resourceVersion": null}}}`)
			assert.Equal(t, volume, runsWith(t, "third", "heir", class))
		},
		"refused": func(t *testing.T) {
			c.apply(t, claimAndPod("shared", "shared", "accessModes: [ReadWriteMany], storageClassName: podbridge"))
			c.awaitOutput(t, "spec.accessModes", "get", "events", "--field-selector=reason=ProvisioningFailed,involvedObject.name=shared")
		},
		"without the rights": func(t *testing.T) {
			c.awaitOutput(t, "deploy/storage.yaml", "get", "events", "--field-selector=reason=NotProvisioning,involvedObject.name=plain")
			plain.run(t, "no-claim", "containers: [{name: app, image: registry.example.com/app:1, args: [finish]}]\nrestartPolicy: Never")
			c.awaitPhase(t, "no-claim", v1.PodSucceeded)
		},
		"no other volumes": func(t *testing.T) {
			const csi = "csi: {driver: volumes.podbridge.dev, volumeHandle: pvc-1, "
			for _, source := range []string{
				"hostPath: {path: /}", csi + "volumeAttributes: {node: plain}}",
				csi + "volumeAttributes: {node: storing}, nodePublishSecretRef: {namespace: default, name: any}}",
			} {
				_, err := c.Kubectl("{apiVersion: v1, kind: PersistentVolume, metadata: {name: other}, spec: {accessModes: [ReadWriteOnce], capacity: {storage: 1}, "+source+"}}",
					"create", "--validate=false", "--as=system:node:storing", "--as-group=system:nodes", "-f", "-")
				assert.ErrorContains(t, err, "only the PersistentVolumes that it provisions", source)
			}
		},
	})
}
