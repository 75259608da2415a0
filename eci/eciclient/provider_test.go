package eciclient_test

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/eci"
	"github.com/podbridge/podbridge/eci/eciclient"
	"github.com/podbridge/podbridge/eci/ecitest"
	"github.com/podbridge/podbridge/plan"
	"github.com/podbridge/podbridge/provider"
)

// A node is a provider with default settings on a client of a stand-in, on a fake clock.
type node struct {
	*provider.Provider
	stop func()

	mu sync.Mutex
	// reached holds when each pod was first reported in each phase.
	reached map[v1.PodPhase]map[string]time.Time
}

func startNode(t *testing.T, server http.Handler, changes ...func(*eciclient.Config)) *node {
	p, err := provider.New(connectInProcess(t, server, changes...), provider.Config{Source: provider.StaticSource(sources())})
	require.NoError(t, err)
	n := &node{Provider: p, reached: map[v1.PodPhase]map[string]time.Time{v1.PodPending: {}, v1.PodRunning: {}, v1.PodSucceeded: {}, v1.PodFailed: {}}}
	ctx, cancel := context.WithCancel(t.Context())
	p.NotifyPods(ctx, func(pod *v1.Pod) {
		n.mu.Lock()
		defer n.mu.Unlock()
		if n.reached[pod.Status.Phase][pod.Name].IsZero() {
			n.reached[pod.Status.Phase][pod.Name] = time.Now()
		}
	})
	var running sync.WaitGroup
	running.Go(func() { assert.NoError(t, p.Run(ctx)) })
	n.stop = func() {
		cancel()
		running.Wait()
		time.Sleep(time.Second) // Calls that were under way end.
	}
	t.Cleanup(n.stop)
	return n
}

func (n *node) count(phase v1.PodPhase) int {
	n.mu.Lock()
	defer n.mu.Unlock()
	return len(n.reached[phase])
}

// statusIn returns a pod's status after some time.
func (n *node) statusIn(t *testing.T, d time.Duration, name string) v1.PodStatus {
	time.Sleep(d)
	pod, err := n.GetPod(t.Context(), "shop", name)
	require.NoError(t, err)
	return pod.Status
}

func TestWhatIsNotThePodsFaultDoesNotFailAJob(t *testing.T) {
	for _, code := range []string{"RecommendEmpty.InstanceTypeFamilyNotMatched", "Account.Arrearage", "ServiceNotEnabled", "NoPermission"} {
		synctest.Test(t, func(t *testing.T) {
			server := ecitest.New(ecitest.Options{AutoRun: true})
			for range 5 {
				server.FailNext(create, http.StatusBadRequest, code)
			}
			n := startNode(t, server)
			require.NoError(t, n.CreatePod(t.Context(), podOf("job")))
			waiting := n.statusIn(t, 2*time.Second, "job")
			assert.Equal(t, v1.PodPending, waiting.Phase, code)
			assert.Contains(t, waiting.Message, code)
			assert.Equal(t, v1.PodRunning, n.statusIn(t, 2*time.Minute, "job").Phase, code)
		})
	}
}

func TestAPodSurvivesAZoneWithoutStock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := ecitest.New(ecitest.Options{})
		n := startNode(t, server)
		require.NoError(t, n.CreatePod(t.Context(), podOf("job")))
		for range 2 {
			time.Sleep(30 * time.Second)
			require.NoError(t, server.FailScheduling("uid-job", "NoStock", "sold out"))
		}
		assert.Equal(t, v1.PodPending, n.statusIn(t, time.Minute, "job").Phase)
		require.NoError(t, server.Run("uid-job"))
		assert.Equal(t, v1.PodRunning, n.statusIn(t, time.Minute, "job").Phase)
		assert.Equal(t, 3, server.Created())
	})
}

func TestOnlyAContainersOwnMessageArrivesUnchanged(t *testing.T) {
	for reason, want := range map[string]string{"": "saw " + password, "StartError": "saw [redacted]"} {
		synctest.Test(t, func(t *testing.T) {
			server := ecitest.New(ecitest.Options{AutoRun: true})
			n := startNode(t, server)
			require.NoError(t, n.CreatePod(t.Context(), podOf("job")))
			time.Sleep(5 * time.Second)
			require.NoError(t, server.ExitSaying("uid-job", "app", 128, reason, "saw "+password))
			st := n.statusIn(t, 5*time.Second, "job")
			assert.Equal(t, want, st.ContainerStatuses[0].State.Terminated.Message)
			assert.Equal(t, st.PodIP, st.HostIP, "the group is a machine of its own")
		})
	}
}

func TestLongThrottlingIsNoOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		from := time.Now().Add(time.Minute)
		until := from.Add(20 * time.Minute)
		n := startNode(t, intercept(ecitest.New(ecitest.Options{AutoRun: true}), func(w http.ResponseWriter, _ url.Values, pass func(http.ResponseWriter)) {
			if now := time.Now(); now.After(from) && now.Before(until) {
				respond(http.StatusBadRequest, eciError("Throttling", ""))(w, nil)
				return
			}
			pass(w)
		}))
		time.Sleep(time.Until(from))
		require.NoError(t, n.CreatePod(t.Context(), podOf("job")))
		for time.Until(until) > time.Minute {
			require.Equal(t, v1.PodPending, n.statusIn(t, 10*time.Second, "job").Phase)
			conditions, err := n.NodeConditions(t.Context())
			require.NoError(t, err)
			require.Equal(t, v1.ConditionTrue, conditions[0].Status, conditions[0].Message)
		}
		assert.Equal(t, v1.PodRunning, n.statusIn(t, 2*time.Minute, "job").Phase)
	})
}

func TestAContainersMessageShowsNoSecret(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := ecitest.New(ecitest.Options{})
		for _, when := range []string{"first", "after a restart"} {
			n := startNode(t, server)
			require.NoError(t, n.CreatePod(t.Context(), podOf("web")))
			time.Sleep(5 * time.Second)
			require.NoError(t, server.SetWaiting("uid-web", "app", "CreateContainerError", when+": bad env "+password))
			assert.Equal(t, when+": bad env [redacted]", n.statusIn(t, 5*time.Second, "web").ContainerStatuses[0].State.Waiting.Message)
			n.stop()
		}
	})
}

func TestAJobWithASidecarFinishes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := ecitest.New(ecitest.Options{})
		n, pod := startNode(t, server), podOf("job")
		pod.Spec.InitContainers = []v1.Container{{
			Name: "proxy", Image: "proxy:1", RestartPolicy: ptr.To(v1.ContainerRestartPolicyAlways),
			StartupProbe: &v1.Probe{ProbeHandler: v1.ProbeHandler{Exec: &v1.ExecAction{Command: []string{"up"}}}},
		}}
		require.NoError(t, n.CreatePod(t.Context(), pod))
		time.Sleep(5 * time.Second)
		require.NoError(t, server.Start("uid-job"))
		held := n.statusIn(t, 5*time.Second, "job")
		assert.NotNil(t, held.InitContainerStatuses[0].State.Running)
		assert.NotNil(t, held.ContainerStatuses[0].State.Waiting, "the app waits for the sidecar's startup probe")

		require.NoError(t, server.SetReady("uid-job", "proxy", true))
		require.NoError(t, server.Start("uid-job"))
		require.NoError(t, server.Exit("uid-job", "app", 0))
		ended := n.statusIn(t, 5*time.Second, "job")
		assert.Equal(t, v1.PodSucceeded, ended.Phase)
		assert.NotNil(t, ended.InitContainerStatuses[0].State.Terminated)
	})
}

func TestTheHostRunsTheProbesThatECICannot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var listening atomic.Int32 // The highest port that is open.
		n := startNode(t, ecitest.New(ecitest.Options{AutoRun: true}), dialling(func(_ context.Context, address string) (net.Conn, error) {
			if int32(netip.MustParseAddrPort(address).Port()) > listening.Load() {
				return nil, syscall.ECONNREFUSED
			}
			conn, _ := net.Pipe()
			return conn, nil
		}))
		pod := podOf("web")
		withSpec(t, `containers: [{name: app, image: a, startupProbe: {tcpSocket: {port: 1}}, readinessProbe: {tcpSocket: {port: 2}, successThreshold: 2}}]`)(pod, &plan.Options{})
		require.NoError(t, n.CreatePod(t.Context(), pod))
		for _, want := range []string{"started false, ready false", "started true, ready false", "started true, ready true"} {
			app := n.statusIn(t, time.Minute, "web").ContainerStatuses[0]
			assert.Equal(t, want, fmt.Sprintf("started %t, ready %t", *app.Started, app.Ready))
			listening.Add(1)
		}
	})
}

func TestANewImageRestartsItsContainerOnce(t *testing.T) {
	// An operator's Mutate may give images other names than the pod has for them.
	for _, mirror := range []string{"", "mirror.example.com/"} {
		synctest.Test(t, func(t *testing.T) {
			server := ecitest.New(ecitest.Options{AutoRun: true})
			n := startNode(t, server, func(c *eciclient.Config) {
				c.Mutate = func(_ podbridge.Identity, req *eci.Request) error {
					req.Set("Container.1.Image", mirror+req.Spec().Container[0].Image)
					return nil
				}
			})
			pod := podOf("web")
			pod.Spec = v1.PodSpec{Containers: []v1.Container{{Name: "app", Image: "app:1"}}}
			require.NoError(t, n.CreatePod(t.Context(), pod))
			time.Sleep(time.Minute)
			pod.Spec.Containers[0].Image = "app:2"
			require.NoError(t, n.UpdatePod(t.Context(), pod))
			app := n.statusIn(t, 10*time.Minute, "web").ContainerStatuses[0]
			assert.Equal(t, mirror+"app:2", app.Image)
			assert.EqualValues(t, 1, app.RestartCount)
			assert.Less(t, server.Calls(describe), 40, "twice a minute for a list, and a few for the update")
		})
	}
}

// burstFigures are on the fake clock.
type burstFigures struct {
	// start is the time until all pods were reported as running, and quota what ECI's 1000
	// creates a minute alone would take.
	start, quota time.Duration
	slowestExit  time.Duration
	notReady     time.Duration
	// calls counts those until all pods ran, and idleCalls those of a minute of rest.
	calls, idleCalls, throttled, failed int
}

// burst creates pods all at once, on a stand-in that has ECI's quotas.
// While they start, and for two minutes after, one of them exits every 5 s.
func burst(t *testing.T, pods int) (f burstFigures) {
	const idleMinutes = 10
	server := ecitest.New(ecitest.Options{AutoRun: true, Quotas: true})
	n := startNode(t, server)
	time.Sleep(time.Second)
	began := time.Now()
	for i := range pods {
		require.NoError(t, n.CreatePod(t.Context(), podOf(fmt.Sprint("pod-", i))))
	}

	exited := map[string]time.Time{}
	second := func(exit bool) {
		time.Sleep(time.Second)
		if conditions, _ := n.NodeConditions(t.Context()); conditions[0].Status != v1.ConditionTrue {
			f.notReady += time.Second
		}
		n.mu.Lock()
		defer n.mu.Unlock()
		name := fmt.Sprint("pod-", len(exited))
		if exit && !n.reached[v1.PodRunning][name].IsZero() {
			require.NoError(t, server.Exit("uid-"+name, "app", 0))
			exited[name] = time.Now()
		}
	}
	f.quota = time.Duration(pods) * time.Minute / 1000
	for i := 0; n.count(v1.PodRunning)+n.count(v1.PodFailed) < pods; i++ {
		require.Less(t, time.Since(began), 10*f.quota, "the pods do not start")
		second(i%5 == 0)
	}
	f.calls = server.Calls("")
	for i := range 200 {
		second(i%5 == 0 && i < 120)
	}
	f.idleCalls = -server.Calls("")
	for range idleMinutes * 60 {
		second(false)
	}
	f.idleCalls = (f.idleCalls + server.Calls("")) / idleMinutes
	n.stop()

	for _, at := range n.reached[v1.PodRunning] {
		f.start = max(f.start, at.Sub(began))
	}
	require.Len(t, n.reached[v1.PodSucceeded], len(exited))
	for name, at := range exited {
		f.slowestExit = max(f.slowestExit, n.reached[v1.PodSucceeded][name].Sub(at))
	}
	f.throttled, f.failed = server.Throttled(), n.count(v1.PodFailed)
	return f
}

func TestABurstStaysWithinTheQuotas(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := burst(t, 500)
		assert.LessOrEqual(t, f.start, f.quota*11/10)
		assert.LessOrEqual(t, f.slowestExit, 10*time.Second)
		assert.Zero(t, f.notReady)
		assert.Zero(t, f.throttled)
		assert.Zero(t, f.failed)
	})
}

// BenchmarkQuotas reports times on the fake clock. Package synctest has that only for tests,
// so each burst runs as one.
func BenchmarkQuotas(b *testing.B) {
	for _, pods := range []int{500, 10_000} {
		b.Run(fmt.Sprint(pods), func(b *testing.B) {
			var f burstFigures
			test := testing.InternalTest{Name: b.Name(), F: func(t *testing.T) { synctest.Test(t, func(t *testing.T) { f = burst(t, pods) }) }}
			for b.Loop() {
				require.True(b, testing.RunTests(func(string, string) (bool, error) { return true, nil }, []testing.InternalTest{test}))
			}
			b.ReportMetric(f.start.Seconds(), "start-s")
			b.ReportMetric(float64(f.start)/float64(f.quota), "start/quota")
			b.ReportMetric(f.slowestExit.Seconds(), "slowest-exit-s")
			b.ReportMetric(f.notReady.Seconds(), "not-ready-s")
			b.ReportMetric(float64(f.calls)/float64(pods), "calls/start")
			b.ReportMetric(float64(f.idleCalls), "calls/idle-min")
			b.ReportMetric(float64(f.throttled), "throttled")
			b.ReportMetric(float64(f.failed), "failed")
		})
	}
}
