//go:build linux

package agent

import (
	"errors"
	"fmt"
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podbridge/podbridge/internal/podnet"
	"github.com/podbridge/podbridge/network/internal/tunnel"
)

// A diary is a device that notes its calls, and names each peer by the last byte of its key.
type diary struct {
	calls []string
	err   error
}

func (d *diary) note(verb string, p tunnel.Peer) error {
	d.calls = append(d.calls, fmt.Sprint(verb, " ", p.Key[31], " ", p.Range))
	return d.err
}
func (d *diary) Set(p tunnel.Peer) error    { return d.note("set", p) }
func (d *diary) Remove(p tunnel.Peer) error { return d.note("remove", p) }
func (d *diary) Prune([]tunnel.Peer) error  { return nil }

func (d *diary) take() (calls []string) {
	calls, d.calls = d.calls, nil
	return calls
}

func peersOn(machine, own string) (*peers, *diary) {
	p, d := newPeers(&Config{Machine: machine, Range: netip.MustParsePrefix(own), Settings: podnet.Settings{Pool: netip.MustParsePrefix(testPool)}}), &diary{}
	p.use(d)
	return p, d
}

// peerOf returns a record that is the newer, the higher its key is.
func peerOf(key int, node, r string) *podnet.Peer {
	return &podnet.Peer{
		ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("%064x", key), CreationTimestamp: metav1.Unix(int64(key), 0)},
		Spec:       podnet.PeerSpec{Node: node, Range: r},
	}
}

func TestAChangeCostsOnePeersWork(t *testing.T) {
	p, d := peersOn("a", "10.208.0.0/24")
	key := 1000
	for r := range podnet.Ranges(p.cfg.Pool) {
		key++
		p.change(nil, peerOf(key, "", r.String()))
	}
	require.Len(t, d.take(), 1023)

	joined := peerOf(1, "node", "10.244.0.0/24")
	p.change(nil, joined)
	assert.Equal(t, []string{"set 1 10.244.0.0/24"}, d.take())
	ready := *joined
	ready.Status.Ready = true
	p.change(joined, &ready)
	require.NoError(t, p.check())
	assert.Empty(t, d.take())
	p.change(&ready, nil)
	assert.Equal(t, []string{"remove 1 10.244.0.0/24"}, d.take())
}

func TestTheNewestRecordHoldsARange(t *testing.T) {
	p, d := peersOn("a", "10.208.0.0/24")
	old, current := peerOf(1, "gone", "10.244.0.0/24"), peerOf(2, "new", "10.244.0.0/24")
	p.change(nil, old)
	p.change(nil, current)
	p.change(old, nil)
	assert.Equal(t, []string{"set 1 10.244.0.0/24", "remove 1 10.244.0.0/24", "set 2 10.244.0.0/24"}, d.take())
}

func TestRecordsThatAreIgnored(t *testing.T) {
	machine, onMachine := peersOn("a", "10.208.0.0/24")
	for _, record := range []*podnet.Peer{
		peerOf(1, "", "10.208.0.0/24"), peerOf(2, "", "10.244.0.0/24"), peerOf(3, "", "10.209.0.0/16"),
		peerOf(4, "node", "10.208.7.0/24"), peerOf(5, "node", "0.0.0.0/0"), peerOf(6, "node", "fd00::/64"), peerOf(7, "node", "nonsense"),
	} {
		machine.change(nil, record)
	}
	assert.Empty(t, onMachine.take())

	node, onNode := peersOn("", "10.244.0.0/24")
	node.change(nil, peerOf(1, "other", "10.244.1.0/24"))
	assert.Empty(t, onNode.take())
}

func TestAFailedPeerIsToldAndTriedAgain(t *testing.T) {
	p, d := peersOn("a", "10.208.0.0/24")
	p.avoid(localNetworks{{netip.MustParsePrefix("10.244.0.0/16"), true}})
	p.change(nil, peerOf(1, "node", "10.244.0.0/24"))
	require.ErrorContains(t, p.check(), "the peer with the range 10.244.0.0/24: it overlaps this machine's network 10.244.0.0/16")
	assert.Empty(t, d.take())

	p.avoid(nil)
	d.err = errors.New("no buffer")
	require.ErrorContains(t, p.check(), "no buffer")
	d.err = nil
	require.NoError(t, p.check())
}

func TestAWideRouteThroughAGatewayIsNoOverlap(t *testing.T) {
	cfg := &Config{Machine: "a", Settings: podnet.Settings{Pool: netip.MustParsePrefix(testPool)}}
	assert.NoError(t, localNetworks{{netip.MustParsePrefix("10.0.0.0/8"), false}}.checkPool(cfg))
	assert.Error(t, localNetworks{{netip.MustParsePrefix("10.0.0.0/8"), true}}.checkPool(cfg))
	assert.Error(t, localNetworks{{netip.MustParsePrefix("10.209.3.0/24"), false}}.checkPool(cfg))
}
