package cluster_test

import (
	"fmt"
	"net"
	"os"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podbridge/podbridge/test/rig/cluster"
	"github.com/podbridge/podbridge/test/rig/servers"
)

const dockerNode, nomadNode = "virtual-docker-1", "virtual-nomad-1"

var (
	nodes    = []string{dockerNode, nomadNode}
	engines  = []string{"docker-1", "nomad-1", "nomad-2"}
	machines = append([]string{"real"}, engines...)
)

// An application has one pod on each machine.
type application struct {
	rig
	client, cache, web, worker *pod
}

func (a application) pods() []*pod { return []*pod{a.client, a.cache, a.web, a.worker} }

// ring calls visit with four pairs, in which each pod calls once and is called once.
func (a application) ring(visit func(from, to *pod)) {
	pods := a.pods()
	for i, from := range pods {
		visit(from, pods[(i+1)%len(pods)])
	}
}

func (a application) talks(t require.TestingT) {
	a.ring(func(from, to *pod) { a.reaches(t, from, to, to.name+":80") })
}

// The steps build on each other. In a cluster that stays up, -run can pick any but the first and the last again.
func TestClusterNetwork(t *testing.T) {
	r := rig{cluster.Require(t)}
	t.Setenv("PODBRIDGE_DATACENTERS", "*")
	r.Start(t, machines...)
	cluster.PushBaseImages(t, engines...)
	pushPeer(t, engines...)
	r.Stop(t, nodes...)
	r.Start(t, nodes...)

	// These pods start before the network, and have these processes.
	var older []*pod
	var processes map[string]string
	t.Run("PodsRunWithoutIt", func(t *testing.T) {
		older = []*pod{{name: "older-docker", node: dockerNode}, {name: "older-nomad", node: nomadNode}}
		for _, p := range older {
			r.run(t, p.name, p.node, "older", "Always", "serve", p.name)
		}
		r.awaitReady(t, older...)
		processes = r.processes(t, older)
		for _, p := range older {
			assert.Equal(t, p.name+" saw 127.0.0.1", r.forwarded(t, p, 8082))
		}
	})

	r.InstallNetwork(t, nodes, engines)
	a := application{
		rig:    r,
		client: &pod{name: "client", node: "real", nodePort: 30001, hostPort: 8001},
		cache:  &pod{name: "cache", node: dockerNode, nodePort: 30002, hostPort: 8002},
		web:    &pod{name: "web", node: nomadNode, nodePort: 30003, hostPort: 8003},
		worker: &pod{name: "worker", node: nomadNode, nodePort: 30004, hostPort: 8004},
	}
	r.serve(t, a.client, a.cache, a.web)
	r.serveAwayFrom(t, a.web.machine, a.worker)
	require.NotEqual(t, a.web.machine, a.worker.machine)
	soon(t, a.talks)

	t.Run("EveryPodReachesEveryOther", a.everyPodReachesEveryOther)
	t.Run("AServiceLeadsBackToItsPod", a.serviceLeadsBack)
	t.Run("TheAPIServerKnowsThePodsToken", a.tokenWorks)
	t.Run("NodePortsAndHostPortsAnswer", a.portsAnswer)
	t.Run("ProbesGoStraightToThePod", a.probesGoStraight)
	t.Run("PortsAreForwarded", a.portsAreForwarded)
	t.Run("APolicyCutsPodsOff", a.policyCutsOff)
	t.Run("TrafficStopsWithoutTheTunnel", a.stopsWithoutTunnel)
	t.Run("TrafficOutlivesTheKubelets", a.outlivesKubelets)
	t.Run("TrafficOutlivesTheAPIServer", func(t *testing.T) { a.outlives(t, "kube-apiserver") })
	t.Run("TheKubeletsCarryOn", a.kubeletsCarryOn)
	t.Run("TrafficOutlivesTheAgents", a.outlivesAgents)
	if older != nil {
		assert.Equal(t, processes, r.processes(t, older), "the pods from before the network")
	}
	t.Run("TrafficComesBackAfterAReboot", a.survivesReboots)
	t.Run("RemovingItLeavesNothing", func(t *testing.T) {
		soon(t, func(t require.TestingT) { processes = r.processes(t, older) })
		a.leavesNothing(t)
		assert.Equal(t, processes, r.processes(t, older), "the pods from before the network")
	})
}

func (a application) everyPodReachesEveryOther(t *testing.T) {
	for _, from := range a.pods() {
		for _, to := range a.pods() {
			if from != to {
				t.Run(from.name+" calls "+to.name, func(t *testing.T) {
					for _, address := range []string{to.ip + ":8080", to.name + ":80", to.name + "-headless.default.svc.cluster.local:8080"} {
						a.reaches(t, from, to, address)
					}
				})
			}
		}
	}
}

// As on a kubelet, the pod then sees an address of its machine. The bare name would be its own hostname.
func (a application) serviceLeadsBack(t *testing.T) {
	for _, p := range []*pod{a.cache, a.web} {
		t.Run(p.name, func(t *testing.T) { a.hears(t, p, p.name+".default:80", "^"+p.name+" saw ") })
	}
}

func (a application) tokenWorks(t *testing.T) {
	for _, p := range a.pods() {
		user, err := a.peer(p, "whoami")
		assert.NoError(t, err)
		assert.Equal(t, "system:serviceaccount:default:default", user, p.name)
	}
}

// The test calls from the machines' link, as a client outside the cluster would.
func (a application) portsAnswer(t *testing.T) {
	check := func(address string, port int, want *pod) {
		for _, protocol := range protocols {
			answer, err := call(protocol, fmt.Sprintf("%s:%d", address, port), 8*time.Second)
			if assert.NoError(t, err, "%s, through %s", want.name, address) {
				assert.Contains(t, answer, want.name+" saw ")
			}
		}
	}
	addresses := map[string]string{dockerNode: a.NodeAddress(t, dockerNode), nomadNode: a.NodeAddress(t, nomadNode)}
	for _, machine := range machines {
		addresses[machine] = cluster.Addresses[machine]
	}
	for _, p := range a.pods() {
		check(addresses[p.machine], p.hostPort, p)
		check(addresses[p.node], p.hostPort, p)
		for _, address := range addresses {
			check(address, p.nodePort, p)
		}
	}
}

func call(protocol, address string, timeout time.Duration) (string, error) {
	conn, err := net.DialTimeout(protocol, address, timeout)
	if err != nil {
		return "", err
	}
	defer conn.Close()
	if err := conn.SetDeadline(time.Now().Add(timeout)); err != nil {
		return "", err
	}
	if protocol == "udp" {
		if _, err := conn.Write([]byte("?")); err != nil {
			return "", err
		}
	}
	answer := make([]byte, 256)
	n, err := conn.Read(answer)
	return string(answer[:n]), err
}

func (a application) probesGoStraight(t *testing.T) {
	for _, p := range []*pod{a.cache, a.web, a.worker} {
		assert.Equal(t, "probed from "+cluster.KubeletIP, a.kubectl(t, "logs", p.name))
	}
}

// A port on the pod's address is reached through the tunnel, and one on its loopback through the back end.
func (a application) portsAreForwarded(t *testing.T) {
	for _, p := range []*pod{a.cache, a.web} {
		assert.Equal(t, p.name+" saw "+cluster.KubeletIP, a.forwarded(t, p, 8080))
		assert.Equal(t, p.name+" saw 127.0.0.1", a.forwarded(t, p, 8082))
	}
}

// The kubelets have been replaced, and have then run through an outage of the API server.
func (a application) kubeletsCarryOn(t *testing.T) {
	for _, p := range []*pod{a.cache, a.web} {
		a.NodeAddress(t, p.node)
		assert.Equal(t, "probed from "+cluster.KubeletIP, a.kubectl(t, "logs", p.name))
		assert.Equal(t, "0", a.kubectl(t, "get", "pod", p.name, "--output=jsonpath={.status.containerStatuses[0].restartCount}"))
	}
	// A watch backs off for up to a minute after an outage, so an agent may learn of a pod after its first try.
	for _, node := range nodes {
		a.run(t, "later-"+node, node, "later", "OnFailure", "tcp", "client:80")
	}
	for _, node := range nodes {
		a.await(t, "later-"+node, "jsonpath={.status.phase}=Succeeded", 3*time.Minute)
	}
	t.Log(a.kubectl(t, "get", "pods", "--selector=app=later"))
	a.kubectl(t, "delete", "pods", "--selector=app=later")
}

func (a application) policyCutsOff(t *testing.T) {
	a.kubectl(t, "apply", "-f", "testdata/policies.yaml")
	defer func() {
		a.kubectl(t, "delete", "-f", "testdata/policies.yaml")
		a.kubectl(t, "delete", "pods", "--selector=app in (silent,free)")
		soon(t, a.talks)
	}()
	soon(t, func(t require.TestingT) {
		a.isCutOff(t, a.client, a.cache)
		a.isCutOff(t, a.worker, a.web)
	})
	a.reaches(t, a.web, a.cache, "cache:80")
	a.reaches(t, a.client, a.worker, "worker:80")

	// Each of these pods sends one packet as it starts, and ends. The two kinds take turns, because
	// a machine drops the packets that await a verdict whenever a policy gains a pod.
	firstPacket := func(app, want string) {
		for _, node := range nodes {
			a.run(t, app+"-"+node, node, app, "Never", "udp", a.client.ip+":8080")
		}
		for _, node := range nodes {
			name := app + "-" + node
			a.kubectl(t, "wait", "--for=jsonpath={.status.containerStatuses[0].state.terminated.reason}", "pod/"+name, "--timeout="+cluster.Patience.String())
			assert.Contains(t, a.kubectl(t, "logs", name), want, "the first packet of %s", name)
		}
	}
	firstPacket("free", "client saw ")
	firstPacket("silent", "i/o timeout")
}

func (a application) stopsWithoutTunnel(t *testing.T) {
	firewall := func(action string) {
		for _, machine := range machines {
			a.sh(t, machine, "iptables -w -t raw "+action+" PREROUTING -i eth0 -p udp --dport 51830 -j DROP")
		}
	}
	firewall("-I")
	defer func() {
		firewall("-D")
		soon(t, a.talks)
	}()
	var calls sync.WaitGroup
	a.ring(func(from, to *pod) { calls.Go(func() { a.isCutOff(t, from, to) }) })
	calls.Wait()
}

func (a application) outlives(t *testing.T, parts ...string) {
	a.Stop(t, parts...)
	defer a.Start(t, parts...)
	a.keepsTalking(t)
}

// New kubelets give the machines new tokens, and leave their agents running.
func (a application) outlivesKubelets(t *testing.T) {
	agentOf := func(t require.TestingT, machine string) (pid, token string) {
		out, err := a.Sh(machine, "pid=$(pgrep -xf /usr/local/bin/podbridge-network) && echo $pid $(md5sum </proc/$pid/root/secrets/token)")
		require.NoError(t, err)
		pid, token, _ = strings.Cut(out, " ")
		return pid, token
	}
	pids, tokens := map[string]string{}, map[string]string{}
	for _, machine := range engines {
		pids[machine], tokens[machine] = agentOf(t, machine)
	}
	a.outlives(t, nodes...)
	soon(t, func(t require.TestingT) {
		for _, machine := range engines {
			pid, token := agentOf(t, machine)
			assert.Equal(t, pids[machine], pid, machine)
			assert.NotEqual(t, tokens[machine], token, machine)
		}
	})
}

// keepsTalking outlasts the kubelet's Lease and several of an agent's rounds.
func (a application) keepsTalking(t *testing.T) {
	for end := time.Now().Add(20 * time.Second); time.Now().Before(end); {
		a.talks(t)
	}
}

// The engines are frozen meanwhile, since they would start the agents again at once.
func (a application) outlivesAgents(t *testing.T) {
	const restarter, agent = "$(pidof dockerd kubelet)", "pidof podbridge-network"
	defer func() {
		for _, machine := range machines {
			a.sh(t, machine, "kill -CONT "+restarter)
		}
		for _, machine := range machines {
			a.sh(t, machine, "timeout 300 sh -c 'until "+agent+"; do sleep 2; done'")
		}
		a.keepsTalking(t)
	}()
	for _, machine := range machines {
		a.sh(t, machine, "kill -STOP "+restarter+" && kill -KILL $("+agent+")")
	}
	a.keepsTalking(t)
	for _, machine := range machines {
		assert.Empty(t, a.sh(t, machine, agent+" || true"), "the agent of %s", machine)
	}
}

// A machine's key lives only in its device, so a reboot also gives it a new one.
func (a application) survivesReboots(t *testing.T) {
	const bootID = "cat /proc/sys/kernel/random/boot_id"
	before := map[string]string{}
	for _, p := range []*pod{a.cache, a.web} {
		before[p.machine] = a.sh(t, p.machine, bootID+"; (sleep 1; sync; reboot -f) >/dev/null 2>&1 &")
	}
	assert.EventuallyWithT(t, func(c *assert.CollectT) {
		for machine, id := range before {
			now, err := a.Sh(machine, bootID)
			require.NoError(c, err)
			require.NotEqual(c, id, now, "%s has not rebooted", machine)
		}
		a.locate(c, a.cache)
		a.locate(c, a.web)
		a.talks(c)
	}, cluster.Patience, 5*time.Second)
	// Nomad may start a pod before the agent. Even its neighbours are then behind a gateway that is not there yet.
	route := a.sh(t, a.web.machine, "nsenter -t $("+a.web.findProcess()+") -n ip route get "+regexp.MustCompile(`\d+$`).ReplaceAllString(a.web.ip, "200"))
	assert.Regexp(t, `via 10\.208\.\d+\.1 `, route)
}

// inventory prints a machine's devices, routes, rules and processes, and what its engine holds.
// An idle kernel worker keeps the name of its last job, so those are left out.
const inventory = `ip address; ip route show table all; ip rule; iptables-legacy-save; iptables-nft-save 2>/dev/null
chroot /mnt/agent /usr/sbin/nft list ruleset; ps -eo args | grep -v '^\[kworker/[0-9]'; ls /opt/cni/config 2>/dev/null
for list in networks 'containers/json?all=1'; do wget -qO- "http://127.0.0.1:2375/$list" 2>/dev/null | grep -oE '"Names?":[^,]*'; done; true`

func (a application) leavesNothing(t *testing.T) {
	const traces = `(?im)^.*(pb-net-|"/agent-|"podbridge|podbridge(-wg|0|-network|-forward|\.conflist)|table \w+ (podbridge|kube-proxy)|\b10\.(208|209|210|211)\.).*$`
	for _, machine := range machines {
		require.Regexp(t, traces, a.sh(t, machine, inventory), "the test must see the network on %s", machine)
	}
	a.kubectl(t, "delete", "pods,services", "--ignore-not-found", "client", "cache", "web", "worker")
	a.RemoveNetwork(t, nodes)
	assert.EventuallyWithT(t, func(c *assert.CollectT) {
		for _, machine := range machines {
			held, err := a.Sh(machine, inventory)
			require.NoError(c, err)
			assert.Empty(c, regexp.MustCompile(traces).FindAllString(held, -1), machine)
		}
		jobs, err := servers.Listed(os.Getenv("NOMAD_ADDR")+"/v1/jobs", "pb-net-")
		assert.NoError(c, err)
		assert.Empty(c, jobs, "Nomad's jobs")
	}, 5*time.Minute, 10*time.Second)
}
