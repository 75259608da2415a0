//go:build linux

package policy

import (
	"net"
	"net/netip"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/informers"

	"github.com/podbridge/podbridge/internal/podnet"
	"github.com/podbridge/podbridge/network/internal/agent"
	"github.com/podbridge/podbridge/test/rig/servers"
)

var machine = &agent.Config{
	Node: "virtual", Machine: "a", Range: netip.MustParsePrefix("10.208.0.0/24"), Settings: podnet.Settings{Pool: netip.MustParsePrefix("10.208.0.0/14")},
}

func TestWhichPodsKeepTheirAddress(t *testing.T) {
	running := []v1.ContainerStatus{{State: v1.ContainerState{Running: &v1.ContainerStateRunning{}}}}
	for name, c := range map[string]struct {
		node, ip   string
		deleted    *metav1.Time
		containers []v1.ContainerStatus
		keeps      bool
	}{
		"in the network":      {node: "virtual", ip: "10.208.1.2", keeps: true},
		"on another node":     {node: "real", ip: "10.244.0.2", keeps: true},
		"from before":         {node: "virtual", ip: "172.17.0.2"},
		"still shutting down": {node: "virtual", ip: "10.208.0.2", deleted: &metav1.Time{}, containers: running, keeps: true},
		"stopped":             {node: "virtual", ip: "10.208.0.2", deleted: &metav1.Time{}},
	} {
		lean, err := (&Enforcer{Config: machine}).trim(&v1.Pod{
			ObjectMeta: metav1.ObjectMeta{DeletionTimestamp: c.deleted}, Spec: v1.PodSpec{NodeName: c.node},
			Status: v1.PodStatus{PodIP: c.ip, PodIPs: []v1.PodIP{{IP: c.ip}}, ContainerStatuses: c.containers},
		})
		require.NoError(t, err)
		assert.Equal(t, c.keeps, len(lean.(*v1.Pod).Status.PodIPs) > 0, name)
	}
}

func TestEveryPolicyLetsTheNodeIn(t *testing.T) {
	policies := informers.NewSharedInformerFactory(nil, 0).Networking().V1().NetworkPolicies()
	cached := &networkingv1.NetworkPolicy{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "closed"}}
	require.NoError(t, policies.Informer().GetIndexer().Add(cached))
	e := &Enforcer{Config: machine}
	e.kubelet.Store(new(netip.MustParseAddr("10.244.0.7")))
	seen, err := allowingNode{policies, e}.Lister().NetworkPolicies("shop").List(labels.Everything())
	require.NoError(t, err)
	assert.Equal(t, []networkingv1.NetworkPolicyIngressRule{{From: []networkingv1.NetworkPolicyPeer{
		{IPBlock: &networkingv1.IPBlock{CIDR: "10.208.0.1/32"}}, {IPBlock: &networkingv1.IPBlock{CIDR: "10.244.0.7/32"}},
	}}}, seen[0].Spec.Ingress)
	assert.Empty(t, cached.Spec.Ingress)
}

// inNamespace runs the test again in a network namespace of its own, and reports whether this is that run.
func inNamespace(t *testing.T) bool {
	servers.Require(t)
	const inside = "PODBRIDGE_TEST_IN_NAMESPACE"
	if os.Getenv(inside) != "" {
		return true
	}
	cmd := exec.Command("/proc/self/exe", "-test.run=^"+t.Name()+"$")
	cmd.Env, cmd.SysProcAttr = append(os.Environ(), inside+"=1"), &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", out)
	return false
}

func TestE2EOnlyAKubeletBeyondTheTunnelIsLetIn(t *testing.T) {
	if !inNamespace(t) {
		return
	}
	out, err := exec.Command("sh", "-ec", `ip link add podbridge-wg up type bridge; ip addr add 10.244.0.1/24 dev podbridge-wg
		ip link add outside up type bridge; ip addr add 192.0.2.1/24 dev outside`).CombinedOutput()
	require.NoError(t, err, "%s", out)
	at := func(ip string) *v1.Node {
		return &v1.Node{Status: v1.NodeStatus{Addresses: []v1.NodeAddress{{Type: v1.NodeInternalIP, Address: ip}}}}
	}
	assert.NotNil(t, kubeletAddress(at("10.244.0.7")))
	assert.Nil(t, kubeletAddress(at("192.0.2.7")))
	assert.Nil(t, kubeletAddress(nil))
}

func TestE2EAPacketWaitsForItsPod(t *testing.T) {
	if !inNamespace(t) {
		return
	}
	// More kernels have this way to a queue than that of nftables, which the lab tests.
	out, err := exec.Command("sh", "-ec", `ip link set lo up; ip addr add 10.208.0.2/32 dev lo
		iptables-legacy -t mangle -A PREROUTING -j NFQUEUE --queue-num 5184`).CombinedOutput()
	require.NoError(t, err, "%s", out)
	room, err := openWaitingRoom(t.Context(), machine.Range)
	require.NoError(t, err)
	pod := netip.MustParseAddr("10.208.0.2")
	conn, err := net.ListenUDP("udp4", &net.UDPAddr{IP: pod.AsSlice()})
	require.NoError(t, err)
	defer conn.Close()
	arrives := func(within time.Duration) bool {
		require.NoError(t, conn.SetReadDeadline(time.Now().Add(within)))
		_, err := conn.Read(make([]byte, 1))
		return err == nil
	}
	_, err = conn.WriteTo([]byte{1}, conn.LocalAddr())
	require.NoError(t, err)
	room.admit(sets.New(pod.Next()))
	require.False(t, arrives(300*time.Millisecond))
	room.admit(sets.New(pod))
	assert.True(t, arrives(10*time.Second))
}
