package lab

import (
	"encoding/base64"
	"fmt"
	"net"
	"net/url"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/podbridge/podbridge/test/rig/servers"
)

// The guest reaches these loopback ports of this machine at gatewayIP.
const (
	gatewayIP            = "10.0.2.100"
	firstPort, portCount = 10440, 10
)

// Kubernetes is a control plane on this machine that the guest can reach.
type Kubernetes struct {
	*servers.Kubernetes
	// GuestAddr is the API server's host and port in the guest, as plan.Node.APIServer wants it.
	GuestAddr string
}

// StartKubernetes starts an API server, a scheduler and a controller manager.
func (l *Lab) StartKubernetes(t testing.TB) *Kubernetes {
	t.Helper()
	k := l.StartAPIServer(t)
	k.StartControllers(t)
	return k
}

// StartAPIServer starts an API server alone.
func (l *Lab) StartAPIServer(t testing.TB) *Kubernetes {
	t.Helper()
	opts := servers.KubernetesOptions{IP: net.ParseIP(gatewayIP)}
	for i := range portCount {
		opts.Ports = append(opts.Ports, firstPort+i)
	}
	k := servers.StartKubernetesWith(t, opts)
	u, err := url.Parse(k.URL)
	require.NoError(t, err)
	return &Kubernetes{k, net.JoinHostPort(gatewayIP, u.Port())}
}

// Drain deletes a node's pods and waits until they are gone. Containers outlive their
// kubelet, and the guest may outlive the test, so it comes before a kubelet's end.
func (k *Kubernetes) Drain(node string) error {
	_, err := k.Kubectl("", "delete", "pods", "--all-namespaces", "--field-selector=spec.nodeName="+node, "--grace-period=1", "--timeout="+Patience.String())
	return err
}

// StartKubelet runs a real kubelet on containerd in the guest until the test ends, and
// waits until its node is Ready. The node has ip as its InternalIP. One kubelet runs at a time.
func (l *Lab) StartKubelet(t testing.TB, k *Kubernetes, node, ip string) {
	t.Helper()
	l.Sh(t, "mkdir /run/kubelet-lock || { echo another test runs the kubelet; exit 1; }")
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the end of the kubelet's output:\n%s", l.Sh(t, "tail /var/log/kubelet.log"))
		}
		err := k.Drain(node)
		l.Sh(t, "kill $(cat /run/kubelet-lock/*.pid); rm -r /run/kubelet-lock")
		require.NoError(t, err)
	})
	l.WriteFile(t, "/run/kubelet-lock/kubeconfig", fmt.Sprintf(kubeconfig, k.GuestAddr, base64.StdEncoding.EncodeToString([]byte(k.CA)), k.Token))
	l.Sh(t, fmt.Sprintf(startKubelet, quote(node)))

	// With an external cloud provider the kubelet leaves the node's addresses to us. The
	// API server calls the ExternalIP, where the kubelet's port is forwarded.
	addresses := fmt.Sprintf(`{"status": {"addresses": [{"type": "InternalIP", "address": %q}, {"type": "ExternalIP", "address": "127.0.0.1"}]}}`, ip)
	for _, args := range [][]string{
		{"wait", "--for=create", "node/" + node, "--timeout=" + Patience.String()},
		{"patch", "node", node, "--subresource=status", "--patch", addresses},
		{"taint", "node", node, "node.cloudprovider.kubernetes.io/uninitialized-"},
		{"wait", "--for=condition=Ready", "node/" + node, "--timeout=" + Patience.String()},
	} {
		_, err := k.Kubectl("", args...)
		require.NoError(t, err)
	}
}

const kubeconfig = `
apiVersion: v1
kind: Config
current-context: lab
contexts: [{name: lab, context: {cluster: lab, user: lab}}]
clusters: [{name: lab, cluster: {server: "https://%s", certificate-authority-data: %s}}]
users: [{name: lab, user: {token: %q}}]
`

const startKubelet = `
cd /run/kubelet-lock
rm -f /run/cri.sock
containerd -c /etc/lab/cri.toml >/var/log/cri.log 2>&1 &
echo $! >cri.pid
until [ -S /run/cri.sock ]; do sleep 1; done
kubelet --config /etc/lab/kubelet.yaml --kubeconfig kubeconfig --housekeeping-interval 1m --cloud-provider external --hostname-override %s >/var/log/kubelet.log 2>&1 &
echo $! >kubelet.pid
until nc 127.0.0.1 30250 2>/dev/null; do kill -0 $! || exit; sleep 2; done`
