package nomadclient

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/podbridge/podbridge/backend"
)

// metrics-server drops a pod that has used no CPU time.
func TestAnIdleRunHasUsedSomeCPUTime(t *testing.T) {
	started := time.Unix(100, 0)
	idle := cpuSample{}.advance(started, started.Add(time.Minute), 0)
	assert.Positive(t, idle.used)
	assert.Equal(t, idle.used+30*time.Second, idle.advance(started, started.Add(2*time.Minute), 50).used)
}

func TestParseNetDev(t *testing.T) {
	const table = `Inter-|   Receive                                                |  Transmit
 face |bytes    packets errs drop fifo frame compressed multicast|bytes    packets errs drop fifo colls carrier compressed
    lo:     100       1    0    0    0     0          0         0      100       1    0    0    0     0       0          0
  eth0:12345678901   2    3    4    0     0          0         9        5       6    7    8    0     0       0          0
`
	flow := func(bytes, packets, errors, dropped uint64) backend.Flow {
		return backend.Flow{Bytes: bytes, Packets: &packets, Errors: &errors, Dropped: &dropped}
	}
	assert.Equal(t, []backend.Traffic{{Interface: "eth0", Received: flow(12345678901, 2, 3, 4), Sent: flow(5, 6, 7, 8)}}, parseNetDev(table, time.Time{}))
}
