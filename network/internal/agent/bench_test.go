//go:build linux

package agent

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"

	"github.com/podbridge/podbridge/internal/podnet"
	"github.com/podbridge/podbridge/network/internal/tunnel"
)

// bareLink is one end of a WireGuard link with no rules, bridge or pods. The ends are 1 and 2.
func bareLink(ctx context.Context) error {
	own, _ := strconv.Atoi(os.Getenv("END"))
	key := func(end int) wgtypes.Key { return wgtypes.Key{1: byte(end)} }
	inner := func(end int) netip.Addr { return netip.AddrFrom4([4]byte{10, 0, 0, byte(end)}) }
	link, err := tunnel.Open(tunnel.Config{PrivateKey: key(own), Port: 51830, MTU: 1420, Address: inner(own), Pool: netip.MustParsePrefix("10.0.0.0/24")})
	if err != nil {
		return err
	}
	other := 3 - own
	if err := link.Set(tunnel.Peer{
		Key: key(other).PublicKey(), Range: netip.PrefixFrom(inner(other), 32), Endpoint: netip.MustParseAddrPort(fmt.Sprintf("192.0.2.10%d:51830", other)),
	}); err != nil {
		return err
	}
	<-ctx.Done()
	return nil
}

// BenchmarkE2EThroughput compares one TCP stream between two machines' pods with one over a bare
// WireGuard link. The two take turns, and the result is the median of the turns' ratios.
func BenchmarkE2EThroughput(b *testing.B) {
	c := newCluster(b)
	from, to := c.machine("a", "192.0.2.11", "10.208.0.0/24").startAgent(), c.machine("b", "192.0.2.12", "10.208.1.0/24").startAgent()
	talk(b, from, to)
	var ends []*stack
	for _, end := range []string{"1", "2"} {
		s := newStack(b)
		s.plug(c.wire, "switch", "192.0.2.10"+end, 1500)
		s.start(roleVariable+"=bare", "END="+end)
		ends = append(ends, s)
	}
	pods, bare := stream(b, from.pod, to.pod, to.podIP), stream(b, ends[0], ends[1], "10.0.0.2")
	var ratios, speeds []float64
	for b.Loop() {
		for range 31 {
			speed := pods()
			speeds, ratios = append(speeds, speed), append(ratios, speed/bare())
		}
	}
	b.ReportMetric(median(speeds), "Mbit/s")
	b.ReportMetric(median(ratios), "of-bare-link")
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

// stream connects two stacks, and returns a function that sends for a turn and returns the Mbit/s.
func stream(b *testing.B, from, to *stack, address string) func() float64 {
	data := make([]byte, 32<<20)
	to.listen(":7001", func(conn net.Conn) {
		for buffer := make([]byte, len(data)); ; _, _ = conn.Write([]byte{0}) {
			if _, err := io.ReadFull(conn, buffer); err != nil {
				return
			}
		}
	})
	var conn net.Conn
	require.Eventually(b, func() bool { conn, _ = from.dial("tcp", address+":7001"); return conn != nil }, patience, 100*time.Millisecond)
	b.Cleanup(func() { conn.Close() })
	return func() float64 {
		began := time.Now()
		_, err := conn.Write(data)
		require.NoError(b, err)
		_, err = conn.Read(make([]byte, 1))
		require.NoError(b, err)
		return float64(len(data)) * 8 / 1e6 / time.Since(began).Seconds()
	}
}

// BenchmarkE2EThousandMachines has simulated machines join a real agent's network. It reports the
// agent's processor time for each of the first and the last 200, and the most memory that it had.
func BenchmarkE2EThousandMachines(b *testing.B) {
	c := newCluster(b)
	h := c.machine("a", "192.0.2.11", "10.208.0.0/24").startAgent()
	h.await(isReady)
	ranges := slices.Collect(podnet.Ranges(netip.MustParsePrefix(testPool)))[1:]
	join := func(ranges []netip.Prefix) float64 {
		var peers strings.Builder
		for _, r := range ranges {
			key, err := wgtypes.GeneratePrivateKey()
			require.NoError(b, err)
			public := key.PublicKey()
			fmt.Fprintf(&peers, "---\n{apiVersion: %s/v1, kind: Peer, metadata: {name: '%x'}, spec: {machine: m, range: %s, endpoint: '192.0.2.200:51830'}}\n", podnet.Group, public[:], r)
		}
		before := processorTime(b, h.agent)
		c.kubectl(peers.String(), "create", "--validate=false", "-f", "-")
		time.Sleep(checkInterval)
		return float64((processorTime(b, h.agent) - before).Microseconds()) / float64(len(ranges))
	}
	first := join(ranges[:200])
	join(ranges[200:800])
	last := join(ranges[800:1000])
	talk(b, h, c.machine("b", "192.0.2.12", ranges[1000].String()).startAgent())
	h.await(isReady)

	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", h.agent.Process.Pid))
	require.NoError(b, err)
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	kib, err := strconv.ParseFloat(strings.Fields(rest)[0], 64)
	require.NoError(b, err)
	b.ReportMetric(first, "µs/early-join")
	b.ReportMetric(last, "µs/late-join")
	b.ReportMetric(kib/1024, "peak-MiB")
}

func processorTime(b *testing.B, p *process) time.Duration {
	var used unix.Timespec
	// This is the ID of a process's processor clock, as clock_getcpuclockid makes it.
	require.NoError(b, unix.ClockGettime(int32(^p.Process.Pid<<3|2), &used))
	return time.Duration(used.Nano())
}
