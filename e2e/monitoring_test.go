package e2e

import (
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge/test/rig/lab"
	"github.com/podbridge/podbridge/test/rig/servers"
)

// metricsServer has the rights that metrics-server's own manifest gives it. The program runs
// on loopback, so its Service is a name and not a set of pods.
const metricsServer = `
apiVersion: v1
kind: List
items:
- {apiVersion: v1, kind: ServiceAccount, metadata: {name: metrics-server, namespace: kube-system}}
- apiVersion: rbac.authorization.k8s.io/v1
  kind: ClusterRole
  metadata: {name: metrics-server}
  rules:
  - {apiGroups: [""], resources: [nodes/metrics], verbs: [get]}
  - {apiGroups: [""], resources: [pods, nodes], verbs: [get, list, watch]}
- apiVersion: v1
  kind: Service
  metadata: {name: metrics-server, namespace: kube-system}
  spec: {type: ExternalName, externalName: localhost}
- apiVersion: apiregistration.k8s.io/v1
  kind: APIService
  metadata: {name: v1beta1.metrics.k8s.io}
  spec:
    group: metrics.k8s.io
    version: v1beta1
    groupPriorityMinimum: 100
    versionPriority: 100
    insecureSkipTLSVerify: true
    service: {name: metrics-server, namespace: kube-system, port: %d}`

// busyPod holds 20 MB and uses all of its CPU limit. Its probe comes over loopback, so it calls its
// gateway once to have sent something.
const busyPod = `
terminationGracePeriodSeconds: 1
containers:
- name: app
  image: ` + lab.Busybox + `
  command:
  - sh
  - -c
  - |
    head -c 20000000 /dev/zero >/dev/shm/held
    nc -w 1 "$(ip route | awk '/^default/ { print $3 }')" 9 </dev/null
    echo yes >/tmp/ready
    httpd -p 8080 -h /tmp
    while :; do :; done
  resources: {requests: {cpu: 200m, memory: 64Mi}, limits: {cpu: 200m, memory: 64Mi}}
  readinessProbe: {httpGet: {path: /ready, port: 8080}, periodSeconds: 10, timeoutSeconds: 30}`

const sleepingPod = `
terminationGracePeriodSeconds: 1
containers: [{name: app, image: ` + lab.Busybox + `, command: [sleep, "3600"], resources: {limits: {memory: 32Mi}}}]`

// startMetricsServer returns the server's token. It leaves the order of addresses at its default.
func (c *cluster) startMetricsServer(t *testing.T) (token string) {
	t.Helper()
	port := servers.FreePorts(t, 1)[0]
	c.apply(t, fmt.Sprintf(metricsServer, port))
	const account = "--serviceaccount=kube-system:metrics-server"
	c.kubectl(t, "create", "clusterrolebinding", "metrics-server", "--clusterrole=metrics-server", account)
	c.kubectl(t, "create", "clusterrolebinding", "metrics-server-auth", "--clusterrole=system:auth-delegator", account)
	c.kubectl(t, "create", "rolebinding", "metrics-server", "-n", "kube-system", "--role=extension-apiserver-authentication-reader", account)
	token = strings.TrimSpace(c.kubectl(t, "create", "token", "metrics-server", "-n", "kube-system"))
	config := c.KubeconfigFor(t, token)
	servers.Start(t, servers.Dir(t), nil, servers.Tool(t, "metrics-server"),
		"--kubeconfig="+config, "--authentication-kubeconfig="+config, "--authorization-kubeconfig="+config,
		"--bind-address=127.0.0.1", "--secure-port="+strconv.Itoa(port), "--cert-dir=certs",
		"--kubelet-use-node-status-port", "--metric-resolution=15s", "--kubelet-insecure-tls")
	return token
}

// TestMonitoring runs kubectl top against a real metrics-server, and reads what Prometheus would.
// It is no part of CI, since metrics-server takes minutes to build: run "make e2e-monitoring".
func TestMonitoring(t *testing.T) {
	l := lab.Require(t)
	k := l.StartAPIServer(t)
	c := newCluster(t, k.Kubernetes)
	token := c.startMetricsServer(t)
	config := writeFile(t, "config.yaml", fmt.Sprintf(`registryMirrors: {"*": ["http://%s"]}`, lab.Registry))
	for _, backend := range []string{"docker", "nomad"} {
		t.Run(backend, func(t *testing.T) {
			n := c.startNode(t, lab.NodeName(backend), []string{"DOCKER_HOST=" + l.DockerHost, "NOMAD_ADDR=" + l.NomadAddr}, "--backend", backend, "--config", config)
			t.Cleanup(func() { assert.NoError(t, k.Drain(n.name)) })
			n.awaitTop(t, "node", n.name, span{0, 1}, span{0, 0})

			busy, idle := backend+"-busy", backend+"-idle"
			n.run(t, busy, busyPod)
			n.run(t, idle, sleepingPod)
			n.awaitPhase(t, idle, v1.PodRunning)
			n.await(t, busy, "ready", ready)
			n.awaitTop(t, "pod", busy, span{100, 300}, span{19, 40})
			n.awaitTop(t, "pod", idle, span{0, 20}, span{0, 10})
			n.awaitTop(t, "node", n.name, span{100, 320}, span{19, 50})

			scrape := func(path string) string {
				code, body := get(t, selfSigned, "https://"+n.listen+path, token)
				require.Equal(t, http.StatusOK, code, body)
				return body
			}
			ofApp := `\{container="app",.*image="[^"]*busybox[^"]*",.*pod="` + busy + `"\} [0-9.]*[1-9]`
			ofPod := `\{container="",.*interface="eth0",.*pod="` + busy + `"\} `
			eventually(t, func(t *assert.CollectT) {
				cadvisor := scrape("/metrics/cadvisor")
				for _, series := range []string{
					"container_cpu_usage_seconds_total" + ofApp, "container_cpu_cfs_throttled_periods_total" + ofApp, "container_memory_working_set_bytes" + ofApp,
					"container_network_receive_bytes_total" + ofPod + `\d`, "container_network_transmit_packets_total" + ofPod + "[1-9]",
					"container_scrape_error 0", "machine_cpu_cores [1-9]",
				} {
					assert.Regexp(t, "(?m)^"+series, cadvisor)
				}
			})
			assert.Regexp(t, `prober_probe_total\{.*pod="`+busy+`",.*probe_type="Readiness",result="successful"\} [1-9]`, scrape("/metrics/probes"))

			n.kubectl(t, "delete", "pod", busy)
			eventually(t, func(t *assert.CollectT) {
				assert.NotContains(t, scrape("/metrics/cadvisor")+scrape("/metrics/probes")+scrape("/metrics/resource"), busy)
			})
		})
	}
}

type span struct{ least, most int }

func (s span) holds(number string) bool {
	n, err := strconv.Atoi(number)
	return err == nil && s.least <= n && n <= s.most
}

// awaitTop waits until kubectl top shows that use, in millicores and MiB.
func (c *cluster) awaitTop(t *testing.T, kind, name string, cpu, memory span) {
	t.Helper()
	var out string
	eventually(t, func(t *assert.CollectT) {
		var err error
		out, err = c.Kubectl("", "top", kind, name, "--no-headers")
		require.NoError(t, err)
		match := regexp.MustCompile(`\s(\d+)m\s.*?(\d+)Mi`).FindStringSubmatch(out)
		assert.True(t, match != nil && cpu.holds(match[1]) && memory.holds(match[2]), "kubectl top printed: %s", out)
	})
	t.Logf("kubectl top %s: %s", kind, out)
}
