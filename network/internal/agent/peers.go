//go:build linux

package agent

import (
	"cmp"
	"encoding/hex"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"sync"

	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"

	"github.com/podbridge/podbridge/internal/podnet"
	"github.com/podbridge/podbridge/network/internal/tunnel"
)

// A device is the part of a tunnel.Tunnel that holds peers.
type device interface {
	Set(tunnel.Peer) error
	Remove(tunnel.Peer) error
	Prune(keep []tunnel.Peer) error
}

// peers keeps the device in step with the cluster's Peers. A change to one costs one peer's work.
type peers struct {
	cfg *Config

	mu     sync.Mutex
	device device
	local  localNetworks
	// records holds the Peers by their range. One that was left behind may share it for a while.
	records map[netip.Prefix][]*podnet.Peer
	applied map[netip.Prefix]tunnel.Peer
	// failed holds the ranges to try again.
	failed map[netip.Prefix]error
	pruned bool
}

func newPeers(cfg *Config) *peers {
	return &peers{cfg: cfg, records: map[netip.Prefix][]*podnet.Peer{}, applied: map[netip.Prefix]tunnel.Peer{}, failed: map[netip.Prefix]error{}}
}

// change replaces one record by another. Either may be nil.
func (p *peers) change(before, after *podnet.Peer) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if before != nil {
		r := before.Range()
		if p.records[r] = slices.DeleteFunc(p.records[r], func(other *podnet.Peer) bool { return other.Name == before.Name }); len(p.records[r]) == 0 {
			delete(p.records, r)
		}
	}
	if after != nil && p.wanted(after) {
		p.records[after.Range()] = append(p.records[after.Range()], after)
	}
	for _, record := range []*podnet.Peer{before, after} {
		if record != nil {
			p.apply(record.Range())
		}
	}
}

// wanted reports whether this agent needs a link to a peer. Ordinary nodes have their own CNI between them.
func (p *peers) wanted(record *podnet.Peer) bool {
	r := record.Range()
	switch {
	case !r.Addr().Is4() || r.Overlaps(p.cfg.Range):
		return false
	case record.Spec.Node != "":
		return p.cfg.OnMachine() && !p.cfg.Pool.Overlaps(r)
	}
	return r.Bits() == podnet.RangeBits && p.cfg.Pool.Contains(r.Addr())
}

// use gives all peers to a new device. With nil, it leaves the old one alone from now on.
func (p *peers) use(d device) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.device, p.pruned = d, false
	clear(p.applied)
	clear(p.failed)
	for r := range p.records {
		p.apply(r)
	}
}

// avoid names the machine's own networks, which no peer's range may take over.
func (p *peers) avoid(local localNetworks) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.local = local
}

// check tries again what has failed, and returns one failure that remains.
func (p *peers) check() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, r := range slices.SortedFunc(maps.Keys(p.failed), netip.Prefix.Compare) {
		p.apply(r)
	}
	if !p.pruned {
		if err := p.device.Prune(slices.Collect(maps.Values(p.applied))); err != nil {
			return fmt.Errorf("removing old peers: %w", err)
		}
		p.pruned = true
	}
	if len(p.failed) > 0 {
		r := slices.MinFunc(slices.Collect(maps.Keys(p.failed)), netip.Prefix.Compare)
		return fmt.Errorf("the peer with the range %s: %w", r, p.failed[r])
	}
	return nil
}

func (p *peers) apply(r netip.Prefix) {
	if p.device == nil {
		return
	}
	if p.failed[r] = p.write(r); p.failed[r] == nil {
		delete(p.failed, r)
	}
}

func (p *peers) write(r netip.Prefix) error {
	want, wanted := p.holder(r)
	have, had := p.applied[r]
	if want == have {
		return nil
	}
	if had && want.Key != have.Key {
		if err := p.device.Remove(have); err != nil {
			return err
		}
		delete(p.applied, r)
	}
	if !wanted {
		return nil
	}
	if own, found := p.local.attached(r); found {
		return fmt.Errorf("it overlaps this machine's network %s", own)
	}
	if err := p.device.Set(want); err != nil {
		return err
	}
	p.applied[r] = want
	return nil
}

// holder returns the peer of the newest record that has a range.
func (p *peers) holder(r netip.Prefix) (_ tunnel.Peer, found bool) {
	if len(p.records[r]) == 0 {
		return tunnel.Peer{}, false
	}
	record := slices.MaxFunc(p.records[r], func(a, b *podnet.Peer) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	key, err := hex.DecodeString(record.Name)
	if err != nil || len(key) != wgtypes.KeyLen {
		return tunnel.Peer{}, false
	}
	// A peer without an endpoint can still make the first contact.
	endpoint, _ := netip.ParseAddrPort(record.Spec.Endpoint)
	if endpoint.Addr().Zone() != "" {
		endpoint = netip.AddrPort{}
	}
	return tunnel.Peer{Key: wgtypes.Key(key), Range: r, Endpoint: endpoint, Keepalive: record.Spec.Node != ""}, true
}
