package servers

import (
	"bytes"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"net"
	"net/http"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// Kubernetes is an API server and its etcd. Until StartControllers is called,
// a pod that is to run needs spec.nodeName.
type Kubernetes struct {
	*Process
	// URL is the API server's address.
	URL string
	// Kubeconfig is the path of an administrator's kubeconfig.
	Kubeconfig string
	// KubeletClientCA is the path of the certificate that vouches for the API
	// server when it calls a kubelet for logs or exec. The API server publishes it as its client CA.
	KubeletClientCA string
	// Token is the administrator's bearer token, and CA the API server's certificate as PEM.
	Token, CA string

	dir, kubectl string
	serving      KeyPair
}

// StartKubernetes starts an API server with RBAC, the Node authorizer and NodeRestriction, and
// waits until it admits pods in the namespace default.
func StartKubernetes(t testing.TB) *Kubernetes {
	t.Helper()
	return StartKubernetesWith(t, KubernetesOptions{})
}

// KubernetesOptions lets a client that is not on loopback reach the API server through a forwarded port.
type KubernetesOptions struct {
	// Ports are the loopback ports to choose from. The default is any free one.
	Ports []int
	// IP is one more address that the API server's certificate is good for.
	IP net.IP
}

// StartKubernetesWith is StartKubernetes with options.
func StartKubernetesWith(t testing.TB, opts KubernetesOptions) *Kubernetes {
	t.Helper()
	Require(t)
	k := &Kubernetes{dir: Dir(t), kubectl: Tool(t, "kubectl")}
	program, etcd, token := Tool(t, "kube-apiserver"), startEtcd(t), rand.Text()
	k.serving = newKeyPair(t, k.dir, pkix.Name{CommonName: "apiserver"}, opts.IP)
	k.Token, k.CA = token, k.serving.certPEM
	client := NewKeyPair(t, k.dir, "apiserver-kubelet-client", "system:masters")
	k.KubeletClientCA = client.CertFile
	proxy := NewKeyPair(t, k.dir, "front-proxy")
	tokens := writeFile(t, k.dir, "tokens.csv", token+",admin,admin,system:masters\n")

	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(k.serving.certPEM))
	https := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}}
	onFreePorts(t, 1, func(ports []int) error {
		if opts.Ports != nil {
			ports = freeAmong(t, opts.Ports, 1)
		}
		k.URL = "https://" + loopback(ports[0])
		k.Process = Start(t, k.dir, nil, program,
			"--etcd-servers="+etcd,
			"--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--secure-port="+strconv.Itoa(ports[0]),
			"--endpoint-reconciler-type=none", "--service-cluster-ip-range=198.51.100.0/24",
			"--tls-cert-file="+k.serving.CertFile, "--tls-private-key-file="+k.serving.KeyFile,
			"--token-auth-file="+tokens, "--client-ca-file="+client.CertFile, "--allow-privileged",
			"--authorization-mode=Node,RBAC", "--enable-admission-plugins=NodeRestriction",
			// With this etcd the estimate never succeeds, and is tried again without end.
			"--feature-gates=SizeBasedListCostEstimate=false",
			"--service-account-issuer="+k.URL,
			"--service-account-key-file="+k.serving.CertFile, "--service-account-signing-key-file="+k.serving.KeyFile,
			"--kubelet-client-certificate="+client.CertFile, "--kubelet-client-key="+client.KeyFile,
			// An aggregated API, such as metrics-server's, learns in this way who is asking.
			"--proxy-client-cert-file="+proxy.CertFile, "--proxy-client-key-file="+proxy.KeyFile, "--requestheader-client-ca-file="+proxy.CertFile,
			"--requestheader-username-headers=X-Remote-User", "--requestheader-group-headers=X-Remote-Group",
			"--kubelet-preferred-address-types=ExternalIP,InternalIP")
		return k.Await(func() error {
			for _, path := range []string{"/readyz", "/api/v1/namespaces/default/services/kubernetes"} {
				if _, err := get(https, k.URL+path, token); err != nil {
					return err
				}
			}
			return nil
		})
	})
	k.Kubeconfig = k.KubeconfigFor(t, token)
	k.Namespace(t, "default")
	return k
}

// StartControllers starts a scheduler and a controller manager.
func (k *Kubernetes) StartControllers(t testing.TB) {
	t.Helper()
	common := []string{"--kubeconfig=" + k.Kubeconfig, "--secure-port=0", "--leader-elect=false"}
	Start(t, k.dir, nil, Tool(t, "kube-scheduler"), common...)
	manager := Start(t, k.dir, nil, Tool(t, "kube-controller-manager"), append(common,
		"--root-ca-file="+k.serving.CertFile, "--service-account-private-key-file="+k.serving.KeyFile,
		"--flex-volume-plugin-dir=flex", "--kube-api-qps=200", "--kube-api-burst=400",
		// On a busy machine a late heartbeat would make all of a node's pods unready.
		"--node-monitor-grace-period=5m")...)
	require.NoError(t, manager.Await(func() error {
		_, err := k.Kubectl("", "wait", "--for=create", "--namespace=kube-public", "serviceaccount/default")
		return err
	}))
}

func startEtcd(t testing.TB) (url string) {
	t.Helper()
	program := Tool(t, "etcd")
	onFreePorts(t, 2, func(ports []int) error {
		url = "http://" + loopback(ports[0])
		peer := "http://" + loopback(ports[1])
		return Start(t, Dir(t), nil, program, "--data-dir=data", "--unsafe-no-fsync",
			"--listen-client-urls="+url, "--advertise-client-urls="+url,
			"--listen-peer-urls="+peer, "--initial-advertise-peer-urls="+peer, "--initial-cluster=default="+peer,
		).Await(func() error {
			_, err := get(http.DefaultClient, url+"/health", "")
			return err
		})
	})
	return url
}

// KubeconfigFor writes a kubeconfig that signs in with token, and returns its path.
func (k *Kubernetes) KubeconfigFor(t testing.TB, token string) string {
	t.Helper()
	return writeFile(t, k.dir, "kubeconfig-"+rand.Text(), fmt.Sprintf(`
apiVersion: v1
kind: Config
current-context: test
contexts: [{name: test, context: {cluster: test, user: test}}]
clusters: [{name: test, cluster: {server: %q, certificate-authority: %q}}]
users: [{name: test, user: {token: %q}}]
`, k.URL, k.serving.CertFile, token))
}

// Namespace makes a namespace, if need be, with what controllers would put in
// it: the default ServiceAccount and the ConfigMap kube-root-ca.crt.
func (k *Kubernetes) Namespace(t testing.TB, name string) {
	t.Helper()
	_, err := k.Kubectl(fmt.Sprintf(`
apiVersion: v1
kind: List
items:
- {apiVersion: v1, kind: Namespace, metadata: {name: %[1]q}}
- {apiVersion: v1, kind: ServiceAccount, metadata: {name: default, namespace: %[1]q}}
- {apiVersion: v1, kind: ConfigMap, metadata: {name: kube-root-ca.crt, namespace: %[1]q}, data: {ca.crt: %[2]q}}
`, name, k.serving.certPEM), "apply", "--server-side", "--validate=false", "-f", "-")
	require.NoError(t, err)
}

// Command returns a kubectl command that acts as the administrator.
func (k *Kubernetes) Command(args ...string) *exec.Cmd {
	cmd := exec.Command(k.kubectl, args...)
	cmd.Env = []string{"KUBECONFIG=" + k.Kubeconfig, "HOME=" + k.dir}
	return cmd
}

// Kubectl runs kubectl with stdin as its input, and returns what it printed on
// standard output. An error holds standard error and wraps an *exec.ExitError.
func (k *Kubernetes) Kubectl(stdin string, args ...string) (string, error) {
	var stderr bytes.Buffer
	cmd := k.Command(args...)
	cmd.Stdin, cmd.Stderr = strings.NewReader(stdin), &stderr
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("kubectl %s: %w: %s", strings.Join(args, " "), err, bytes.TrimSpace(stderr.Bytes()))
	}
	return string(out), err
}
