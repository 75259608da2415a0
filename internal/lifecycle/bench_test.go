//go:build unix

package lifecycle_test

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/plan"
	"github.com/podbridge/podbridge/provider"
)

const pods, period = 10_000, 10 * time.Second

// A timedMachine notes how far from its period each probe comes.
type timedMachine struct {
	*machine
	mu    sync.Mutex
	last  map[timedProbe]time.Time
	offBy []time.Duration
}

type timedProbe struct {
	pod  types.UID
	name string
}

func (m *timedMachine) note(probe timedProbe) {
	m.mu.Lock()
	defer m.mu.Unlock()
	now := time.Now()
	if last, ok := m.last[probe]; ok {
		m.offBy = append(m.offBy, (now.Sub(last) - period).Abs())
	}
	m.last[probe] = now
}

func (m *timedMachine) Exec(ctx context.Context, id podbridge.Identity, container string, argv []string, streams backend.Streams) (int, error) {
	m.note(timedProbe{id.UID, argv[1]})
	return m.machine.Exec(ctx, id, container, argv, streams)
}

func (m *timedMachine) Dial(ctx context.Context, id podbridge.Identity, opts backend.DialOptions) (net.Conn, error) {
	m.note(timedProbe{id.UID, fmt.Sprint(opts.Port)})
	return m.machine.Dial(ctx, id, opts)
}

// A cannedConn answers any request at once, so that the pod's own work is not measured.
type cannedConn struct {
	net.Conn
	answer *strings.Reader
}

func (c *cannedConn) Read(data []byte) (int, error) { return c.answer.Read(data) }

func (*cannedConn) Write(data []byte) (int, error) { return len(data), nil }

func (*cannedConn) Close() error { return nil }

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	require.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// BenchmarkProbes runs 10,000 pods with two probes each, every 10 s, on the real clock. The
// share of a core includes the provider's other work and the back end's.
func BenchmarkProbes(b *testing.B) {
	for _, kind := range []string{"exec", "http"} {
		b.Run(kind, func(b *testing.B) {
			app := container("app")
			app.LivenessProbe, app.ReadinessProbe = execProbe("true live"), execProbe("true ready")
			if kind == "http" {
				app.LivenessProbe.ProbeHandler = v1.ProbeHandler{HTTPGet: get(80, "/healthz")}
				app.ReadinessProbe.ProbeHandler = v1.ProbeHandler{HTTPGet: get(81, "/readyz")}
			}
			benchmarkProbes(b, app)
		})
	}
}

func benchmarkProbes(b *testing.B, app v1.Container) {
	m := &timedMachine{machine: newMachine(), last: map[timedProbe]time.Time{}}
	m.quiet = true
	m.accept = func(backend.DialOptions) net.Conn {
		return &cannedConn{answer: strings.NewReader("HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok")}
	}
	p, err := provider.New(m, provider.Config{Node: plan.Node{Name: "node"}})
	require.NoError(b, err)
	ctx, cancel := context.WithCancel(b.Context())
	var running sync.WaitGroup
	running.Go(func() { _ = p.Run(ctx) })
	defer running.Wait()
	defer cancel()
	// The pods start over one period, so their probes are spread as on a node that has grown.
	began := time.Now()
	for i := range pods {
		pod := newPod(app)
		pod.Name, pod.UID = fmt.Sprint("web-", i), types.UID(fmt.Sprint(i))
		require.NoError(b, p.CreatePod(ctx, pod))
		time.Sleep(time.Until(began.Add(period * time.Duration(i) / pods)))
	}
	time.Sleep(period)

	m.mu.Lock()
	m.offBy = nil
	m.mu.Unlock()
	began, used := time.Now(), cpuTime(b)
	for b.Loop() {
		time.Sleep(2 * period)
	}
	elapsed := time.Since(began).Seconds()
	m.mu.Lock()
	defer m.mu.Unlock()
	b.ReportMetric(0, "ns/op")
	b.ReportMetric((cpuTime(b)-used).Seconds()/elapsed, "cores")
	b.ReportMetric(float64(len(m.offBy))/elapsed, "probes/s")
	slices.Sort(m.offBy)
	b.ReportMetric(m.offBy[len(m.offBy)/2].Seconds()*1000, "median-ms-off")
	b.ReportMetric(m.offBy[len(m.offBy)*99/100].Seconds()*1000, "p99-ms-off")
}
