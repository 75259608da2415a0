package e2e

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge/test/rig/servers"
)

// testAuthentication shows who gets logs and exec from a kubelet with --client-ca.
func testAuthentication(t *testing.T, c *cluster, nomad *servers.Nomad) {
	serving := servers.NewKeyPair(t, servers.Dir(t), "kubelet")
	n := c.startNomadNode(t, nomad, "guarded",
		"--client-ca", c.KubeletClientCA, "--tls-cert", serving.CertFile, "--tls-key", serving.KeyFile)
	n.run(t, "guarded", `containers: [{name: app, image: app, command: [/bin/sh, -c, 'echo private; exec sleep 600']}]`)
	n.awaitPhase(t, "guarded", v1.PodRunning)
	n.awaitOutput(t, "private\n", "logs", "guarded")
	assert.Equal(t, "in\n", n.kubectl(t, "exec", "guarded", "--", "/bin/echo", "in"))

	client := trusting(t, serving)

	n.kubectl(t, "create", "serviceaccount", "reader")
	n.kubectl(t, "create", "clusterrolebinding", "reader", "--clusterrole=system:kubelet-api-admin", "--serviceaccount=default:reader")
	for who, c := range map[string]struct {
		token string
		want  int
	}{
		"no one":                    {"", http.StatusUnauthorized},
		"an account with no right":  {n.kubectl(t, "create", "token", "default"), http.StatusForbidden},
		"an account with the right": {n.kubectl(t, "create", "token", "reader"), http.StatusOK},
	} {
		code, body := get(t, client, "https://"+n.listen+"/containerLogs/default/guarded/app", c.token)
		assert.Equal(t, c.want, code, who)
		assert.Equal(t, c.want == http.StatusOK, strings.Contains(body, "private"), who)
	}
}

// testPort calls a kubelet that has no setting for authentication, and renews its certificate.
func (c *cluster) testPort(t *testing.T) {
	dir := servers.Dir(t)
	serving := servers.NewKeyPair(t, dir, "kubelet")
	n := c.startNode(t, "port", []string{"DOCKER_HOST=" + standInEngine(t).host}, "--backend", "docker", "--tls-cert", serving.CertFile, "--tls-key", serving.KeyFile)
	n.kubectl(t, "create", "serviceaccount", "monitor")
	n.kubectl(t, "create", "clusterrole", "monitor", "--verb=get", "--resource=nodes/pods,nodes/healthz")
	n.kubectl(t, "create", "clusterrolebinding", "monitor", "--clusterrole=monitor", "--serviceaccount=default:monitor")
	token := n.kubectl(t, "create", "token", "monitor")
	for path, want := range map[string]int{
		"/pods": http.StatusOK, "/healthz": http.StatusOK, "/metrics": http.StatusForbidden, "/containerLogs/default/pod/app": http.StatusForbidden,
	} {
		code, _ := get(t, selfSigned, "https://"+n.listen+path, "")
		assert.Equal(t, http.StatusUnauthorized, code, path)
		code, _ = get(t, selfSigned, "https://"+n.listen+path, token)
		assert.Equal(t, want, code, path)
	}

	renewed := servers.NewKeyPair(t, dir, "kubelet")
	code, _ := get(t, trusting(t, renewed), "https://"+n.listen+"/healthz", token)
	assert.Equal(t, http.StatusOK, code)
}

func trusting(t *testing.T, serving servers.KeyPair) *http.Client {
	pem, err := os.ReadFile(serving.CertFile)
	require.NoError(t, err)
	roots := x509.NewCertPool()
	require.True(t, roots.AppendCertsFromPEM(pem))
	return &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true}}
}

// testRights shows what the credentials of deploy/rbac.yaml reach.
func (c *cluster) testRights(t *testing.T) {
	n := c.startNode(t, "virtual-1", []string{"DOCKER_HOST=" + standInEngine(t).host}, "--backend", "docker")
	n.run(t, "own", greeter)
	n.awaitPhase(t, "own", v1.PodRunning)
	n.kubectl(t, "create", "secret", "generic", "others", "--from-literal=KEY=value-of-others")
	n.kubectl(t, "run", "others", "--image=app", `--overrides={"spec": {"nodeName": "other"}}`)

	const asNode = "--as=system:node:virtual-1 --as-group=system:nodes "
	try := func(command string) error {
		_, err := n.Kubectl("", append([]string{"--kubeconfig", c.kubeletConfig}, strings.Fields(command)...)...)
		return err
	}
	require.NoError(t, try(asNode+"get secret shared"))
	for _, command := range []string{
		"get secret shared",
		"--as=system:node:other --as-group=system:nodes get node other",
		asNode + "get secret others",
		asNode + "get secrets",
		asNode + "create token default",
		asNode + "delete pod others",
	} {
		assert.Regexp(t, "(?i)forbidden", try(command), command)
	}
	n.kubectl(t, "delete", "pod", "own")
}

func get(t *testing.T, client *http.Client, url, token string) (code int, body string) {
	t.Helper()
	req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
	require.NoError(t, err)
	if token != "" {
		req.Header.Set("Authorization", "Bearer "+strings.TrimSpace(token))
	}
	resp, err := client.Do(req)
	require.NoError(t, err)
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	require.NoError(t, err)
	return resp.StatusCode, string(text)
}

// checkToken checks that the API server takes a token for the pod's, and how long it lasts.
func (c *cluster) checkToken(t *testing.T, token string, pod *v1.Pod, audience string, seconds int64) {
	t.Helper()
	review, err := c.Kubectl(`{"apiVersion": "authentication.k8s.io/v1", "kind": "TokenReview", "spec": {"token": "`+token+`", "audiences": ["`+audience+`"]}}`,
		"create", "--validate=false", "-f", "-", "-o", "jsonpath={.status.user}")
	require.NoError(t, err)
	assert.Contains(t, review, "system:serviceaccount:default:default")
	assert.Contains(t, review, string(pod.UID), "the token is bound to the pod")

	parts := strings.Split(token, ".")
	require.Len(t, parts, 3)
	payload, err := base64.RawURLEncoding.DecodeString(parts[1])
	require.NoError(t, err)
	var claims struct{ Iat, Exp int64 }
	require.NoError(t, json.Unmarshal(payload, &claims))
	assert.Equal(t, seconds, claims.Exp-claims.Iat)
}
