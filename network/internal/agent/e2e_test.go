//go:build linux

package agent

import (
	"fmt"
	"io"
	"net"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podbridge/podbridge/internal/podnet"
)

func TestE2EAgents(t *testing.T) {
	c := newCluster(t)
	node := c.node("node-1", "192.0.2.10", "10.244.1.0/24")
	a, b := c.machine("a", "192.0.2.11", "10.208.0.0/24"), c.machine("b", "192.0.2.12", "10.208.1.0/24")
	_, err := a.pod.seenAs("tcp", b.podIP+":"+echoPort)
	require.Error(t, err, "there must be no way but the tunnel")
	untouched := map[*host]string{node: state(node), a: state(a)}
	for _, h := range []*host{node, a, b} {
		h.startAgent()
	}
	// The steps build on each other.
	step := func(name string, do func(t *testing.T)) { require.True(t, t.Run(name, do)) }

	step("pods talk under their own addresses", func(t *testing.T) {
		talk(t, a, b)
		talk(t, a, node)
		talk(t, b, node)
	})
	step("hosts reach pods, and pods the outside", func(t *testing.T) {
		c.wire.answer()
		for _, way := range []struct {
			from     *stack
			to, seen string
		}{
			{node.stack, a.podIP + ":" + echoPort, "10.244.1.0"},
			{b.stack, a.podIP + ":" + echoPort, "10.208.1.1"},
			{a.pod, apiAddress + ":" + echoPort, a.address},
			{node.pod, "10.208.0.1:51830", node.podIP},
		} {
			seen, err := way.from.seenAs("tcp", way.to)
			require.NoError(t, err, way.to)
			assert.Equal(t, way.seen, seen, way.to)
		}
	})
	step("the kubelet's port on a virtual node's address leads to the kubelet", func(t *testing.T) {
		c.kubectl(fmt.Sprintf(`{apiVersion: v1, kind: Node, metadata: {name: virtual-1, labels: {type: virtual-kubelet}}, status: {
			addresses: [{type: InternalIP, address: 10.208.0.1}, {type: Hostname, address: %s}], daemonEndpoints: {kubeletEndpoint: {Port: %s}}}}`,
			node.podIP, echoPort), "create", "-f", "-")
		for from, seen := range map[*stack]string{node.stack: "10.244.1.0", a.pod: a.podIP, b.pod: b.podIP} {
			hears(t, from, "tcp", "10.208.0.1:"+echoPort, seen)
		}
	})
	step("hostPorts answer by address and protocol", func(t *testing.T) { testHostPorts(t, c, node, a, b) })
	step("segments fit the tunnel without ICMP", func(t *testing.T) {
		// Both pods then offer segments that are too large, and learn of it in no other way.
		a.pod.sh("ip route change default via 10.208.0.1 advmss 1460")
		node.sh("iptables-legacy -A OUTPUT -p icmp -j DROP")
		defer node.sh("iptables-legacy -F OUTPUT")
		received := make(chan int64, 1)
		a.pod.listen(":7001", func(conn net.Conn) { n, _ := io.Copy(io.Discard, conn); received <- n })
		conn, err := node.pod.dial("tcp", a.podIP+":7001")
		require.NoError(t, err)
		require.NoError(t, conn.SetDeadline(time.Now().Add(patience)))
		_, err = conn.Write(make([]byte, 1<<16))
		require.NoError(t, err)
		conn.Close()
		select {
		case n := <-received:
			assert.EqualValues(t, 1<<16, n)
		case <-time.After(patience):
			t.Fatal("the data did not arrive")
		}
	})
	step("a new port is in hairpin mode", func(t *testing.T) {
		newStack(t).plug(a.stack, podnet.Bridge, "10.208.0.9", 1420)
		require.Eventually(t, func() bool { return strings.Count(a.sh("bridge -d link"), "hairpin on") == 2 }, patience, 100*time.Millisecond)
	})
	step("traffic stops with the tunnel", func(t *testing.T) {
		b.sh("iptables-nft -A INPUT -p udp --dport 51830 -j DROP")
		_, err := a.pod.seenAs("tcp", b.podIP+":"+echoPort)
		require.Error(t, err)
		b.sh("iptables-nft -F INPUT")
		talk(t, a, b)
	})
	step("traffic goes on without the API server", func(t *testing.T) {
		c.outage.Lock()
		defer c.outage.Unlock()
		time.Sleep(2 * checkInterval)
		talk(t, a, node)
	})
	step("an agent may write only its own record", func(t *testing.T) { testRights(t, c, node, a, b) })
	step("a deleted device and lost rules come back", func(t *testing.T) {
		a.sh("nft delete table ip podbridge; iptables-nft -F; ip link delete " + podnet.Tunnel)
		talk(t, a, b)
	})
	step("a machine reboots, and gets a new key", func(t *testing.T) {
		before := b.await(isReady)
		b.agent.stop(syscall.SIGKILL)
		b.sh("ip link delete eth0")
		b.bootMachine()
		b.startAgent().await(func(t assert.TestingT, p podnet.Peer) { assert.NotEqual(t, before.Name, p.Name) })
		talk(t, b, a)
		talk(t, b, node)
	})
	step("a machine changes its address", func(t *testing.T) {
		b.sh("ip addr flush dev eth0; ip addr add 192.0.2.22/24 dev eth0")
		b.await(func(t assert.TestingT, p podnet.Peer) { assert.Equal(t, "192.0.2.22:51830", p.Spec.Endpoint) })
		talk(t, a, b)
	})
	step("a second agent is refused", func(t *testing.T) {
		first := a.agent
		second := a.startAgent().agent
		a.agent = first
		<-second.exited
		assert.Contains(t, second.output(), "another agent runs on this machine")
		talk(t, a, b)
	})
	step("an overlap is a clear error", func(t *testing.T) {
		machine := c.machine("c", "192.0.2.13", "10.208.2.0/24")
		machine.sh("ip addr add 10.209.0.5/16 dev eth0")
		for h, problem := range map[*host]string{
			machine: "the pool 10.208.0.0/14 overlaps the machine's own network 10.209.0.0/16",
			c.node("node-2", "192.0.2.14", "10.210.0.0/24"): "the pool 10.208.0.0/14 overlaps the node's podCIDR 10.210.0.0/24",
		} {
			h.startAgent().await(func(t assert.TestingT, p podnet.Peer) {
				assert.False(t, p.Status.Ready)
				assert.Contains(t, p.Status.Problem, problem)
			})
			assert.NotContains(t, h.sh("ip link"), podnet.Tunnel)
		}
	})
	step("an agent that stops leaves its rules", func(t *testing.T) {
		a.agent.stop(syscall.SIGTERM)
		assert.Contains(t, a.sh("nft list ruleset"), "table ip podbridge")
		a.startAgent()
		talk(t, a, node)
	})
	step("a machine whose range is given up leaves the network", func(t *testing.T) {
		c.kubectl("", "get", "peers", "--token", b.token) // The API server now remembers the token.
		c.kubectl("", "delete", "serviceaccount", podnet.Account(b.pods))
		b.agent.stop(syscall.SIGTERM)
		assert.NotContains(t, b.sh("nft list tables"), "podbridge")
	})
	step("removing the network leaves nothing", func(t *testing.T) {
		c.kubectl("", "delete", "service", podnet.Agent)
		for h, before := range untouched {
			h.agent.stop(syscall.SIGTERM)
			assert.Zero(t, h.agent.ProcessState.ExitCode())
			assert.Equal(t, before, state(h))
		}
	})
}

// state returns a host's rules, routes and tunnel.
func state(h *host) string {
	return h.sh("{ nft list tables; iptables-nft -S; iptables-legacy -S; iptables-legacy -t nat -S; } 2>/dev/null; ip route | sed s/linkdown//; ip -o link | grep -c %s || true", podnet.Tunnel)
}

// hears waits until a server sees its caller under an address.
func hears(t *testing.T, from *stack, network, server, want string) {
	t.Helper()
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		seen, err := from.seenAs(network, server)
		require.NoError(t, err)
		assert.Equal(t, want, seen)
	}, patience, 100*time.Millisecond, "%s to %s", network, server)
}

func testHostPorts(t *testing.T, c *cluster, node, a, b *host) {
	c.kubectl("", "create", "serviceaccount", "default")
	c.kubectl(strings.ReplaceAll(`{apiVersion: v1, kind: Pod, metadata: {name: published}, spec: {nodeName: virtual-1, containers: [{name: app, image: app, ports: [
		{containerPort: ECHO, hostPort: 8000}, {containerPort: ECHO, hostPort: 8001, hostIP: 127.0.0.1},
		{containerPort: ECHO, hostPort: 8001, hostIP: 192.0.2.12, protocol: UDP}]}]}}`, "ECHO", echoPort), "create", "-f", "-")
	c.kubectl("", "patch", "pod", "published", "--subresource=status", "--patch", `{"status": {"podIP": "`+a.podIP+`"}}`)
	a.sh("echo 1 >/proc/sys/net/ipv4/conf/%s/route_localnet", podnet.Bridge)
	hears(t, c.wire, "tcp", a.address+":8000", apiAddress)
	hears(t, node.pod, "tcp", "10.208.1.1:8000", "10.208.1.1")
	hears(t, a.stack, "tcp", "127.0.0.1:8001", "10.208.0.1")
	hears(t, c.wire, "udp", b.address+":8001", "10.208.1.1")
	for _, closed := range []struct {
		from *stack
		to   string
	}{{c.wire, a.address + ":8001"}, {c.wire, b.address + ":8001"}, {c.wire, b.address + ":8000"}, {b.stack, "127.0.0.1:8001"}, {a.pod, apiAddress + ":8000"}} {
		_, err := closed.from.seenAs("tcp", closed.to)
		assert.ErrorIs(t, err, syscall.ECONNREFUSED, closed.to)
	}
	c.kubectl("", "delete", "pod", "published", "--force")
	require.Eventually(t, func() bool {
		_, err := c.wire.seenAs("tcp", a.address+":8000")
		return err != nil
	}, patience, 100*time.Millisecond)
}

func testRights(t *testing.T, c *cluster, node, a, b *host) {
	const notOwn = "an agent may write only its own Peer"
	fresh, theirs := strings.Repeat("ab", 32), b.await(isReady).Name
	peer := func(name, spec string) string {
		return fmt.Sprintf("{apiVersion: %s/v1, kind: Peer, metadata: {name: %s}, spec: {%s}}", podnet.Group, name, spec)
	}
	for name, try := range map[string]struct {
		by                    *host
		verb, object, refusal string
	}{
		"another's range":       {a, "create", peer(fresh, "machine: a, range: 10.208.1.0/24"), notOwn},
		"a wider range":         {a, "create", peer(fresh, "machine: a, range: 10.208.0.0/16"), notOwn},
		"another's key":         {a, "create", peer(theirs, "machine: a, range: 10.208.0.0/24"), "already exists"},
		"another's key in caps": {a, "create", peer(strings.ToUpper(theirs), "machine: a, range: 10.208.0.0/24"), "Invalid value"},
		"another's record":      {a, "replace", peer(theirs, "machine: a, range: 10.208.0.0/24"), notOwn},
		"deleting another's":    {a, "delete", peer(theirs, "machine: a, range: 10.208.0.0/24"), notOwn},
		"a machine as a node":   {a, "create", peer(fresh, "node: node-1, range: 10.244.1.0/24"), notOwn},
		"a node as a machine":   {node, "create", peer(fresh, "machine: a, range: 10.208.0.0/24"), notOwn},
		"a node as another":     {node, "create", peer(fresh, "node: node-2, range: 10.244.2.0/24"), notOwn},
		"a claim":               {a, "create", "{apiVersion: v1, kind: ServiceAccount, metadata: {name: range-10-208-9-0}}", "forbidden"},
	} {
		_, err := c.Kubectl(try.object, "--token", try.by.token, "--namespace", podnet.Namespace, try.verb, "-f", "-")
		assert.ErrorContains(t, err, try.refusal, name)
	}
}
