//go:build linux

package policy

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/florianl/go-nfqueue"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/podbridge/podbridge/internal/podnet"
	"github.com/podbridge/podbridge/network/internal/firewall"
)

const (
	// maxWait is how long a packet may wait for its pod's address to reach the API server.
	maxWait = 15 * time.Second
	// maxWaiting is how many may wait. The kernel drops the rest.
	maxWaiting = 4096
	// headerSize is that of IPv4, whose last eight bytes are the two addresses.
	headerSize = 20
)

// waitingRoom holds the packets of addresses that are not yet admitted, so that a new pod loses none.
type waitingRoom struct {
	own   netip.Prefix
	queue *nfqueue.Nfqueue

	mu       sync.Mutex
	admitted sets.Set[netip.Addr]
	packets  []waitingPacket
}

type waitingPacket struct {
	id       uint32
	from, to netip.Addr
	since    time.Time
}

// openWaitingRoom reads firewall.AdmitQueue until ctx ends.
func openWaitingRoom(ctx context.Context, own netip.Prefix) (*waitingRoom, error) {
	queue, err := nfqueue.Open(&nfqueue.Config{
		NfQueue: firewall.AdmitQueue, Copymode: nfqueue.NfQnlCopyPacket, MaxPacketLen: headerSize, MaxQueueLen: maxWaiting, Flags: nfqueue.NfQaCfgFlagGSO,
	})
	if err != nil {
		return nil, fmt.Errorf("opening a netfilter queue: %w", err)
	}
	context.AfterFunc(ctx, func() { queue.Close() })
	room := &waitingRoom{own: own, queue: queue}
	// An error means that the socket was full, and the kernel has dropped those packets.
	if err := queue.RegisterWithErrorFunc(ctx, room.enter, func(error) int { return 0 }); err != nil {
		return nil, fmt.Errorf("reading a netfilter queue: %w", err)
	}
	return room, nil
}

func (w *waitingRoom) enter(packet nfqueue.Attribute) int {
	if packet.PacketID == nil || packet.Payload == nil || len(*packet.Payload) < headerSize {
		return 0
	}
	header := *packet.Payload
	waiting := waitingPacket{*packet.PacketID, netip.AddrFrom4([4]byte(header[12:16])), netip.AddrFrom4([4]byte(header[16:20])), time.Now()}
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.settle(waiting) {
		w.packets = append(w.packets, waiting)
	}
	return 0
}

// admit replaces the addresses that are admitted. It sends their packets on, to be judged by
// the policies, and drops those that have waited too long.
func (w *waitingRoom) admit(pods sets.Set[netip.Addr]) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.admitted = pods
	w.packets = slices.DeleteFunc(w.packets, w.settle)
}

// settle reports whether a packet's wait is over.
func (w *waitingRoom) settle(p waitingPacket) bool {
	passes := func(a netip.Addr) bool { return !w.own.Contains(a) || a == podnet.Gateway(w.own) || w.admitted.Has(a) }
	switch {
	case time.Since(p.since) > maxWait:
		return w.queue.SetVerdict(p.id, nfqueue.NfDrop) == nil
	case passes(p.from) && passes(p.to):
		return w.queue.SetVerdict(p.id, nfqueue.NfAccept) == nil
	}
	return false
}
