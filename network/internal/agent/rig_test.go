//go:build linux

package agent

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/vishvananda/netns"

	"github.com/podbridge/podbridge/internal/podnet"
	"github.com/podbridge/podbridge/test/rig/servers"
)

// These tests run agents between network namespaces that have no link to anything else. A
// forwarder in one of them leads to the API server. kube-proxy and NetworkPolicies are left to the lab.

const (
	// roleVariable makes the test's binary an agent, or one end of a bare link.
	roleVariable = "PODBRIDGE_TEST_ROLE"
	apiAddress   = "192.0.2.1"
	testPool     = "10.208.0.0/14"
	echoPort     = "7000"
	// patience is generous because the machine may be busy.
	patience = 2 * time.Minute
)

func TestMain(m *testing.M) {
	role := os.Getenv(roleVariable)
	if role == "" {
		os.Exit(m.Run())
	}
	if err := play(role); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func play(role string) error {
	// Each wireguard-go has its socket here, and the process has mounts of its own.
	if err := syscall.Mount("run", "/run", "tmpfs", 0, ""); err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	if role == "bare" {
		return bareLink(ctx)
	}
	cfg, err := ConfigFromEnv(os.Getenv)
	if err != nil {
		return err
	}
	if cfg.OnMachine() {
		return Run(ctx, cfg, KubeletPorts(&cfg), Bridge{}, NewEcho(&cfg), HostPorts(&cfg))
	}
	return Run(ctx, cfg, KubeletPorts(&cfg))
}

// A stack is a network namespace.
type stack struct {
	t      testing.TB
	handle netns.NsHandle
}

// onNewThread runs do on a thread that ends with it, so that no other goroutine gets its namespace.
func onNewThread(do func() error) error {
	done := make(chan error)
	go func() {
		runtime.LockOSThread()
		done <- do()
	}()
	return <-done
}

func newStack(t testing.TB) *stack {
	s := &stack{t: t}
	require.NoError(t, onNewThread(func() (err error) { s.handle, err = netns.New(); return err }), "these tests take root")
	t.Cleanup(func() { s.handle.Close() })
	s.sh("ip link set lo up")
	return s
}

func (s *stack) do(act func() error) error {
	return onNewThread(func() error {
		if err := netns.Set(s.handle); err != nil {
			return err
		}
		return act()
	})
}

func (s *stack) sh(format string, args ...any) string {
	s.t.Helper()
	var out []byte
	cmd := exec.Command("sh", "-ec", fmt.Sprintf(format, args...))
	require.NoError(s.t, s.do(func() (err error) { out, err = cmd.CombinedOutput(); return err }), "%s", &out)
	return string(out)
}

var cables atomic.Int32

// plug gives s the device eth0, whose other end is a port of a bridge in another stack.
func (s *stack) plug(into *stack, bridge, address string, mtu int) {
	s.t.Helper()
	into.sh("ip link add port%d mtu %d master %s up type veth peer eth0 mtu %[2]d netns /proc/%[4]d/fd/%d", cables.Add(1), mtu, bridge, os.Getpid(), int(s.handle))
	s.sh("ip addr add %s/24 dev eth0; ip link set eth0 up; ip route add default via %s", address, podnet.Gateway(netip.MustParsePrefix(address+"/24").Masked()))
}

func (s *stack) listen(address string, serve func(net.Conn)) {
	var listener net.Listener
	require.NoError(s.t, s.do(func() (err error) { listener, err = net.Listen("tcp4", address); return err }))
	s.t.Cleanup(func() { listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() {
				defer conn.Close()
				serve(conn)
			}()
		}
	}()
}

func (s *stack) dial(network, address string) (conn net.Conn, err error) {
	err = s.do(func() error { conn, err = net.DialTimeout(network, address, 2*time.Second); return err })
	return conn, err
}

// answer tells each caller its address, over TCP and UDP.
func (s *stack) answer() {
	s.listen(":"+echoPort, func(conn net.Conn) {
		fmt.Fprint(conn, conn.RemoteAddr().(*net.TCPAddr).IP)
		_, _ = io.Copy(io.Discard, conn)
	})
	var conn net.PacketConn
	require.NoError(s.t, s.do(func() (err error) { conn, err = net.ListenPacket("udp4", ":"+echoPort); return err }))
	s.t.Cleanup(func() { conn.Close() })
	go func() {
		for _, from, err := conn.ReadFrom(make([]byte, 1)); err == nil; _, from, err = conn.ReadFrom(make([]byte, 1)) {
			_, _ = conn.WriteTo([]byte(from.(*net.UDPAddr).IP.String()), from)
		}
	}()
}

// seenAs returns the address under which a server that answers sees s.
func (s *stack) seenAs(network, server string) (string, error) {
	conn, err := s.dial(network, server)
	if err != nil {
		return "", err
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(2 * time.Second))
	if network == "udp" {
		_, _ = conn.Write([]byte{0})
	}
	text := make([]byte, 64)
	n, err := conn.Read(text)
	return string(text[:n]), err
}

// A process is the test's binary in a role.
type process struct {
	*exec.Cmd
	log    string
	exited chan struct{}
}

func (s *stack) start(env ...string) *process {
	log, err := os.Create(filepath.Join(s.t.TempDir(), "log"))
	require.NoError(s.t, err)
	defer log.Close()
	p := &process{exec.Command("/proc/self/exe"), log.Name(), make(chan struct{})}
	p.Env, p.Stderr = append([]string{"PATH=" + os.Getenv("PATH")}, env...), log
	p.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS, Pdeathsig: syscall.SIGKILL}
	started := make(chan error, 1)
	go func() {
		defer close(p.exited)
		// The thread must outlive the process.
		started <- s.do(func() error {
			if err := p.Start(); err != nil {
				return err
			}
			started <- nil
			_ = p.Wait()
			return nil
		})
	}()
	require.NoError(s.t, <-started)
	s.t.Cleanup(func() {
		p.stop(syscall.SIGKILL)
		if s.t.Failed() {
			s.t.Logf("%s:\n%s", env[:2], p.output())
		}
	})
	return p
}

func (p *process) stop(signal syscall.Signal) {
	_ = p.Process.Signal(signal) // It fails only if the process has ended.
	<-p.exited
}

func (p *process) output() string {
	text, _ := os.ReadFile(p.log)
	return string(text)
}

// A cluster is an API server with the network installed, and a switch that hosts are plugged into.
type cluster struct {
	*servers.Kubernetes
	t    testing.TB
	wire *stack
	// outage is locked while the API server can't be reached.
	outage sync.RWMutex
}

const manifest = "../../../deploy/network.yaml"

func newCluster(t testing.TB) *cluster {
	c := &cluster{t: t, Kubernetes: servers.StartKubernetesWith(t, servers.KubernetesOptions{IP: net.ParseIP(apiAddress)}), wire: newStack(t)}
	_, err := c.Kubectl("", "apply", "-f", manifest)
	require.NoError(t, err)
	c.kubectl("", "wait", "--for=condition=Established", "--timeout=2m", "crd/peers."+podnet.Group)
	c.wire.sh("ip link add switch up type bridge; ip addr add %s/24 dev switch", apiAddress)
	c.wire.listen(apiAddress+":443", func(agent net.Conn) {
		server, err := net.Dial("tcp", strings.TrimPrefix(c.URL, "https://"))
		if err != nil {
			return
		}
		go func() {
			defer server.Close()
			_, _ = io.Copy(pausing{server, &c.outage}, agent)
		}()
		_, _ = io.Copy(pausing{agent, &c.outage}, server)
	})
	return c
}

type pausing struct {
	to     io.Writer
	outage *sync.RWMutex
}

func (p pausing) Write(data []byte) (int, error) {
	p.outage.RLock()
	defer p.outage.RUnlock()
	return p.to.Write(data)
}

func (c *cluster) kubectl(stdin string, args ...string) string {
	c.t.Helper()
	out, err := c.Kubectl(stdin, append([]string{"--namespace", podnet.Namespace}, args...)...)
	require.NoError(c.t, err)
	return strings.TrimSpace(out)
}

// A host is an ordinary node or a machine, with an agent and one pod.
type host struct {
	*stack
	c                     *cluster
	address, token, podIP string
	tokenFile             string
	pods                  netip.Prefix
	env                   []string
	agent                 *process
	pod                   *stack
}

func (c *cluster) node(name, address, podCIDR string) *host {
	c.kubectl(fmt.Sprintf(`{apiVersion: v1, kind: Node, metadata: {name: %s}, spec: {podCIDRs: [%s]}, status: {addresses: [{type: InternalIP, address: %s}]}}`,
		name, podCIDR, address), "create", "-f", "-")
	h := &host{c: c, address: address, pods: netip.MustParsePrefix(podCIDR), env: []string{podnet.EnvNode + "=" + name}}
	h.token = c.kubectl("", "create", "token", podnet.Agent, "--bound-object-kind=Node", "--bound-object-name="+name)
	h.boot("cni0", 1500)
	// This is what many CNIs do.
	h.sh("iptables-legacy -t nat -A POSTROUTING -s %s ! -d 10.244.0.0/16 -j MASQUERADE; iptables-legacy -P FORWARD DROP", podCIDR)
	return h
}

func (c *cluster) machine(id, address, pods string) *host {
	h := &host{c: c, address: address, pods: netip.MustParsePrefix(pods)}
	h.env = []string{podnet.EnvMachine + "=" + id, podnet.EnvRange + "=" + pods, podnet.EnvNode + "=virtual-1"}
	c.kubectl("", "create", "serviceaccount", podnet.Account(h.pods))
	h.token = c.kubectl("", "create", "token", podnet.Account(h.pods))
	h.bootMachine()
	return h
}

func (h *host) bootMachine() {
	h.boot(podnet.Bridge, 1420)
	// This is what Docker does.
	h.sh("iptables-nft -P FORWARD DROP")
}

func (h *host) boot(bridge string, mtu int) {
	h.stack, h.pod, h.podIP = newStack(h.c.t), newStack(h.c.t), podnet.Gateway(h.pods).Next().String()
	h.plug(h.c.wire, "switch", h.address, 1500)
	h.sh("ip link add %s up type bridge; ip addr add %s/24 dev %[1]s", bridge, podnet.Gateway(h.pods))
	h.pod.plug(h.stack, bridge, h.podIP, mtu)
	h.pod.answer()
}

func (h *host) startAgent() *host {
	h.tokenFile = filepath.Join(h.t.TempDir(), "token")
	require.NoError(h.t, SetToken(h.tokenFile, strings.NewReader(h.token)))
	h.agent = h.start(append(h.env, roleVariable+"=agent", podnet.EnvPool+"="+testPool, podnet.EnvPort+"=51830", podnet.EnvMTU+"=1420",
		podnet.EnvCNIConfigDir+"=/unused", podnet.EnvAPIServer+"="+apiAddress+":443", podnet.EnvTokenFile+"="+h.tokenFile, podnet.EnvCA+"="+h.c.CA)...)
	return h
}

// await waits for the host's one Peer to be as check wants it.
func (h *host) await(check func(assert.TestingT, podnet.Peer)) (found podnet.Peer) {
	h.t.Helper()
	require.EventuallyWithT(h.t, func(t *assert.CollectT) {
		var list struct{ Items []podnet.Peer }
		out, err := h.c.Kubectl("", "get", "--raw", "/apis/"+podnet.Group+"/v1/peers")
		require.NoError(t, err)
		require.NoError(t, json.Unmarshal([]byte(out), &list))
		var own []podnet.Peer
		for _, p := range list.Items {
			if p.Range() == h.pods {
				own = append(own, p)
			}
		}
		require.Len(t, own, 1)
		found = own[0]
		check(t, found)
	}, patience, 500*time.Millisecond)
	return found
}

func isReady(t assert.TestingT, p podnet.Peer) { assert.True(t, p.Status.Ready, p.Status.Problem) }

// talk waits until the pods of two hosts reach each other under their own addresses.
func talk(t testing.TB, a, b *host) {
	t.Helper()
	for _, way := range [][2]*host{{a, b}, {b, a}} {
		for _, network := range []string{"tcp", "udp"} {
			require.EventuallyWithT(t, func(t *assert.CollectT) {
				seen, err := way[0].pod.seenAs(network, way[1].podIP+":"+echoPort)
				require.NoError(t, err)
				assert.Equal(t, way[0].podIP, seen)
			}, patience, 100*time.Millisecond, "%s from %s to %s", network, way[0].podIP, way[1].podIP)
		}
	}
}
