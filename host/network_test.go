package host

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	k8stesting "k8s.io/client-go/testing"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/podnet"
	"github.com/podbridge/podbridge/provider"
	"github.com/podbridge/podbridge/test/rig/servers"
)

// machineRoom is a back end that has machines, and remembers what it was last told of them.
type machineRoom struct {
	idleBackend
	node     string
	machines []backend.Machine
	err      error
	problems map[string]error
	networks []backend.Network
}

func (r *machineRoom) Owner() (cluster, node string) { return "", r.node }

func (r *machineRoom) Machines(context.Context) ([]backend.Machine, error) { return r.machines, r.err }

func (r *machineRoom) SetNetwork(_ context.Context, n backend.Network) (map[string]error, error) {
	r.networks = append(r.networks, n)
	return r.problems, nil
}

// ranges returns the latest members' ranges by their machines.
func (r *machineRoom) ranges() map[string]string {
	ranges := map[string]string{}
	for _, m := range r.networks[len(r.networks)-1].Members {
		ranges[m.ID] = m.Range.String()
	}
	return ranges
}

func usableMachines(ids ...string) (machines []backend.Machine) {
	for _, id := range ids {
		machines = append(machines, backend.Machine{ID: id, Name: id, Usable: true})
	}
	return machines
}

func TestWithoutTheNetworkNothingIsAsked(t *testing.T) {
	client, room := newCluster("v1.34.0"), &machineRoom{node: "virtual", err: errors.New("not to be asked")}
	n := testProvider(t, room, client, Config{}).network
	require.NoError(t, n.caches.start(t.Context()))
	client.PrependReactor("*", "*", func(action k8stesting.Action) (bool, runtime.Object, error) {
		t.Errorf("the API server was asked to %s %s", action.GetVerb(), action.GetResource().Resource)
		return false, nil, nil
	})
	assert.Greater(t, n.sync(t.Context()), 24*time.Hour)
	assert.Equal(t, []backend.Network{{ClusterUID: "cluster-uid"}}, room.networks, "agents that an earlier host has left are removed")
	joins, err := n.admit()
	require.NoError(t, err)
	assert.False(t, joins)
}

func TestOnlyPodsInTheNetworkAreCovered(t *testing.T) {
	n := testProvider(t, &machineRoom{node: "virtual"}, newCluster("v1.34.0"), Config{}).network
	running := func(ip string) *v1.Pod { return &v1.Pod{Status: v1.PodStatus{Phase: v1.PodRunning, PodIP: ip}} }
	assert.False(t, n.covers(testPod("new")))
	n.state.Store(&networkState{used: true, pool: netip.MustParsePrefix("10.208.0.0/14")})
	assert.True(t, n.covers(testPod("new")))
	assert.True(t, n.covers(running("10.208.0.2")))
	assert.False(t, n.covers(running("172.17.0.2")))
	assert.False(t, n.covers(running("")))
}

func TestTheNodeHasAMachinesAddressWhereThatLeadsToTheKubelet(t *testing.T) {
	p := testProvider(t, &machineRoom{node: "virtual"}, newCluster("v1.34.0"), Config{Listen: netip.MustParseAddrPort("10.244.0.5:10250")})
	var events []string
	p.network.event = func(e provider.Event) { events = append(events, e.Reason) }
	machine := func(i int, ready, direct bool) backend.Member {
		return backend.Member{Machine: backend.Machine{Usable: true}, Range: netip.MustParsePrefix(fmt.Sprintf("10.208.%d.0/24", i)), Ready: ready, Direct: direct}
	}
	addresses := func(members ...backend.Member) string {
		p.network.borrowAddress(t.Context(), members)
		return fmt.Sprint(p.addresses())
	}
	const own, first, second = "[{InternalIP 10.244.0.5}]", "[{InternalIP 10.208.1.1} {Hostname 10.244.0.5}]", "[{InternalIP 10.208.2.1} {Hostname 10.244.0.5}]"
	assert.Equal(t, own, addresses(machine(1, true, false)), "the agents may have no way to the kubelet")
	assert.Equal(t, second, addresses(machine(1, false, false), machine(3, true, true), machine(2, true, true)))
	assert.Equal(t, second, addresses(machine(1, true, true), machine(2, true, false)), "a machine that works is kept")
	assert.Equal(t, first, addresses(machine(1, true, true), machine(2, false, false)))
	assert.Equal(t, first, addresses(machine(1, false, false)), "logs need no machine")
	assert.Equal(t, own, addresses())
	p.network.borrowed.certified = func(netip.Addr) error { return errors.New("not in the certificate") }
	assert.Equal(t, own, addresses(machine(1, true, true)))
	assert.Equal(t, []string{reasonAddressNotUsed}, events)
}

// A joiningNode is the pod network of a host that has a node's rights.
type joiningNode struct {
	*podNetwork
	*machineRoom
	events []string
	dns    string
}

func newJoiningNode(t *testing.T, name string, machines ...string) *joiningNode {
	client, err := NewNodeClient(name)
	require.NoError(t, err)
	n := &joiningNode{machineRoom: &machineRoom{node: name, machines: usableMachines(machines...)}}
	p, err := newLocalProvider(t.Context(), n.machineRoom, client, Config{Logger: slog.New(slog.DiscardHandler)}, kubeletLease)
	require.NoError(t, err)
	require.NoError(t, p.caches.start(t.Context()))
	n.podNetwork = p.network
	n.event = func(e provider.Event) { n.events = append(n.events, e.Reason+": "+e.Message) }
	n.setDNS = func(servers []string, domain string) { n.dns = fmt.Sprint(servers, domain) }
	return n
}

// blockedBy syncs, and returns why a new pod would wait.
func (n *joiningNode) blockedBy(t *testing.T) string {
	n.sync(t.Context())
	if _, err := n.admit(); err != nil {
		return err.Error()
	}
	return ""
}

func TestE2EPodNetwork(t *testing.T) {
	k := servers.StartKubernetes(t)
	t.Setenv("KUBECONFIG", k.Kubeconfig)
	kubectl := func(stdin, args string) string {
		t.Helper()
		out, err := k.Kubectl(stdin, strings.Fields(args)...)
		require.NoError(t, err)
		return out
	}
	install := func(file, node string) {
		text, err := os.ReadFile("../deploy/" + file)
		require.NoError(t, err)
		kubectl(strings.ReplaceAll(string(text), "virtual-1", node), "apply -f -")
	}
	for _, node := range []string{"one", "two", "stranger"} {
		install("rbac.yaml", node)
	}
	install("network.yaml", "one")
	install("network.yaml", "two")
	kubectl("", "wait --for=condition=Established --timeout=2m crd/peers."+podnet.Group)
	kubectl(`{apiVersion: v1, kind: List, items: [
		{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, metadata: {name: kubernetes, namespace: default}, addressType: IPv4,
		 endpoints: [{addresses: [192.0.2.1]}], ports: [{port: 6443}]},
		{apiVersion: v1, kind: Service, metadata: {name: dns, namespace: kube-system, labels: {k8s-app: kube-dns}}, spec: {clusterIP: 198.51.100.10, ports: [{port: 53}]}},
		{apiVersion: v1, kind: ConfigMap, metadata: {name: coredns, namespace: kube-system}, data: {Corefile: ".:53 {\n  kubernetes example.test in-addr.arpa {\n  }\n}"}}]}`, "apply -f -")
	const ns = "-n " + podnet.Namespace + " "
	// This stands in for the controller manager.
	kubectl("", ns+"create configmap kube-root-ca.crt --from-literal=ca.crt=c")
	report := func(key int, spec, status string) {
		kubectl(fmt.Sprintf("{apiVersion: %s/v1, kind: Peer, metadata: {name: '%064x'}, spec: {%s}, status: {%s}}", podnet.Group, key, spec, status), ns+"apply -f -")
	}
	one, two := newJoiningNode(t, "one", "a", "b"), newJoiningNode(t, "two", "c")
	// The steps build on each other.
	step := func(name string, do func(t *testing.T)) { require.True(t, t.Run(name, do)) }

	step("each machine gets a range of its own", func(t *testing.T) {
		assert.Contains(t, one.blockedBy(t), "its agent has not reported to the API server at 192.0.2.1:6443")
		two.sync(t.Context())
		assert.Equal(t, map[string]string{"a": "10.208.0.0/24", "b": "10.208.1.0/24"}, one.ranges())
		assert.Equal(t, map[string]string{"c": "10.208.2.0/24"}, two.ranges())
		assert.Equal(t, "[198.51.100.10]example.test", one.dns)
	})
	step("a machine's token expires, and is renewed long before", func(t *testing.T) {
		token := func() string {
			two.sync(t.Context())
			return two.networks[len(two.networks)-1].Members[0].Token
		}
		first := token()
		assert.Contains(t, kubectl("", "auth whoami --token "+first), "range-10-208-2-0")
		assert.Equal(t, first, token())
		for claim, held := range two.claims.tokens {
			assert.WithinDuration(t, time.Now().Add(24*time.Hour), held.renew, time.Hour)
			two.claims.tokens[claim] = machineToken{held.text, time.Now()}
		}
		assert.NotEqual(t, first, token())
		// The API server takes a moment to learn of a policy.
		assert.EventuallyWithT(t, func(t *assert.CollectT) {
			_, err := k.Kubectl("", strings.Fields(ns+"create token agent --as system:serviceaccount:kube-system:podbridge")...)
			assert.ErrorContains(t, err, "only for the token of a machine")
		}, time.Minute, time.Second)
	})
	step("a machine serves one node, until its settings exclude it", func(t *testing.T) {
		two.machines = usableMachines("c", "b")
		two.notReady["b"] = time.Now().Add(-2 * joinTime)
		two.sync(t.Context())
		assert.Equal(t, []string{"b"}, two.networks[len(two.networks)-1].Taken)
		assert.NotContains(t, two.ranges(), "b")
		assert.Contains(t, two.events[len(two.events)-1], "The machine b takes no pods, since it has not joined the pod network: it serves the node one")

		for _, move := range [][2]*joiningNode{{one, two}, {two, one}} {
			from, to := move[0], move[1]
			from.machines[1], to.machines[1] = backend.Machine{ID: "b", Excluded: true}, usableMachines("b")[0]
			from.sync(t.Context())
			to.sync(t.Context())
			assert.NotContains(t, from.ranges(), "b")
			assert.Equal(t, "10.208.1.0/24", to.ranges()["b"])
		}
	})
	step("a range that was taken meanwhile is not claimed", func(t *testing.T) {
		_, err := two.claims.claim(t.Context(), netip.MustParsePrefix("10.208.0.0/14"), map[netip.Prefix]*v1.ServiceAccount{}, "d")
		assert.ErrorContains(t, err, "already exists")
	})
	step("pods start once one machine has joined, and an event says why another has not", func(t *testing.T) {
		report(1, "machine: a, range: 10.208.0.0/24", "ready: true")
		report(2, "machine: b, range: 10.208.1.0/24", "ready: false, problem: no nftables")
		one.notReady["b"] = time.Now().Add(-2 * joinTime)
		assert.Empty(t, one.blockedBy(t))
		one.sync(t.Context())
		assert.Equal(t, []string{
			"NetworkReady: The machine a has joined the pod network.",
			"NetworkNotReady: The machine b takes no pods, since it has not joined the pod network: no nftables",
		}, one.events)
		one.problems = map[string]error{"a": errors.New("no image")}
		assert.NotEmpty(t, one.blockedBy(t))
		one.problems = nil
	})
	step("a range is kept while its machine is down or can't be listed", func(t *testing.T) {
		one.machines[1].Usable = false
		assert.Empty(t, one.blockedBy(t))
		one.machines, one.err = nil, podbridge.Errorf(podbridge.ErrTransient, "away")
		assert.Empty(t, one.blockedBy(t))
		assert.Contains(t, kubectl("", ns+"get serviceaccounts"), "range-10-208-1-0")
	})
	step("a range is reused once its machine is gone", func(t *testing.T) {
		one.machines, one.err = usableMachines("a", "e"), nil
		one.sync(t.Context())
		assert.Equal(t, map[string]string{"a": "10.208.0.0/24", "e": "10.208.1.0/24"}, one.ranges())
		assert.Equal(t, "a", kubectl("", ns+"get peers -o jsonpath={..spec.machine}"))
	})
	step("a new host keeps the ranges", func(t *testing.T) {
		next := newJoiningNode(t, "one", "e", "a")
		assert.Empty(t, next.blockedBy(t))
		assert.Equal(t, one.ranges(), next.ranges())
	})
	step("a node gives up an address at which the API server does not reach it", func(t *testing.T) {
		// No kubelet listens there.
		kubectl(`{apiVersion: v1, kind: Node, metadata: {name: one},
			status: {addresses: [{type: InternalIP, address: 127.0.0.1}], daemonEndpoints: {kubeletEndpoint: {Port: 1}}}}`, "create -f -")
		here := netip.MustParseAddr("127.0.0.1")
		one.address = here
		require.NoError(t, one.checkReached(t.Context(), here))
		one.borrowed.failing = one.borrowed.failing.Add(-2 * reachTime)
		err := one.checkReached(t.Context(), here)
		require.ErrorContains(t, err, "the API server does not reach the kubelet")
		assert.False(t, apierrors.IsForbidden(err), err)
	})
	step("a new kubelet keeps the node's address", func(t *testing.T) {
		kubectl("", `patch node one --subresource=status -p {"status":{"addresses":[{"type":"Hostname","address":"10.244.0.5"}]}}`)
		next := newJoiningNode(t, "one")
		next.address = netip.MustParseAddr("10.244.0.6")
		next.keepAddress(t.Context())
		assert.Equal(t, "127.0.0.1", fmt.Sprint(next.borrowed.current.Load()))
	})
	step("a node that the file does not name stays outside", func(t *testing.T) {
		stranger := newJoiningNode(t, "stranger", "f")
		assert.Empty(t, stranger.blockedBy(t))
		assert.False(t, stranger.covers(testPod("new")))
		require.Len(t, stranger.events, 1)
		assert.Contains(t, stranger.events[0], "network.yaml does not name this node")
	})
	step("a wrong pool is a clear error", func(t *testing.T) {
		report(3, "node: real, range: 10.244.0.0/24", "ready: true")
		for pool, problem := range map[string]string{
			"198.51.0.0/16": "the pool 198.51.0.0/16 overlaps 198.51.100.0/24, the range of Services",
			"10.244.0.0/16": "the pool 10.244.0.0/16 overlaps 10.244.0.0/24, the podCIDR of the node real",
			"10.1.0.1/16":   `the setting POOL is "10.1.0.1/16", but must be an IPv4 network`,
		} {
			kubectl("", ns+"set env daemonset/agent POOL="+pool)
			assert.Contains(t, one.blockedBy(t), problem)
			assert.Contains(t, one.events[len(one.events)-1], problem)
		}
		kubectl("", ns+"set env daemonset/agent POOL=10.208.0.0/24")
		one.machines = usableMachines("e")
		kubectl("", ns+"annotate --overwrite serviceaccount range-10-208-0-0 podbridge/node=two")
		assert.Contains(t, one.blockedBy(t), "the pool 10.208.0.0/24 has no free range")
	})
	step("removing the network removes the agents", func(t *testing.T) {
		kubectl("", ns+"delete service agent")
		require.Eventually(t, func() bool { return !two.installed() }, time.Minute, 10*time.Millisecond)
		assert.Empty(t, two.blockedBy(t))
		assert.Empty(t, two.ranges())
		assert.Equal(t, "[]", two.dns)
	})
}
