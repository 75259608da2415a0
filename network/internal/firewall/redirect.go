//go:build linux

package firewall

import (
	"net/netip"
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/binaryutil"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"
)

// A Redirect leads a port to another address.
type Redirect struct {
	// Protocol is IP's number for TCP, UDP or SCTP.
	Protocol uint8
	// The address of From may be 0.0.0.0, which stands for any.
	From, To netip.AddrPort
	// Local leaves alone what is not sent to an address of this machine.
	Local bool
}

var loopback = netip.MustParsePrefix("127.0.0.0/8")

// SetRedirects makes a table with just these redirects. Of two for one port, the first counts.
func SetRedirects(name string, redirects []Redirect) error {
	masquerade := rule{&expr.Masq{}}
	// Nobody else may reach what is published on the loopback.
	arriving := []rule{slices.Concat(inRange(destination, loopback), rule{&expr.Verdict{Kind: expr.VerdictReturn}})}
	var sent, leaving []rule
	for _, r := range redirects {
		arriving, sent = append(arriving, r.rule()), append(sent, r.rule())
		// The target could not answer a connection that seems to come from itself, or from its loopback.
		target := netip.PrefixFrom(r.To.Addr(), 32)
		for _, from := range []netip.Prefix{target, loopback} {
			leaving = append(leaving, slices.Concat(inRange(source, from), inRange(destination, target), masquerade))
		}
	}
	var batch nftables.Conn
	table := batch.AddTable(&nftables.Table{Family: nftables.TableFamilyIPv4, Name: name})
	nat := func(chain string, hook *nftables.ChainHook, priority *nftables.ChainPriority, rules []rule) {
		setChain(&batch, &nftables.Chain{Table: table, Name: chain, Type: nftables.ChainTypeNAT, Hooknum: hook, Priority: priority}, rules...)
	}
	nat("prerouting", nftables.ChainHookPrerouting, nftables.ChainPriorityNATDest, arriving)
	nat("output", nftables.ChainHookOutput, nftables.ChainPriorityNATDest, sent)
	nat("postrouting", nftables.ChainHookPostrouting, nftables.ChainPriorityNATSource, leaving)
	return flush(&batch, table)
}

// rule is: meta l4proto PROTOCOL th dport PORT [ip daddr ADDRESS] [fib daddr type local] dnat to TO
func (r Redirect) rule() rule {
	port := binaryutil.BigEndian.PutUint16
	matches := rule{
		&expr.Meta{Key: expr.MetaKeyL4PROTO, Register: 1},
		&expr.Cmp{Op: expr.CmpOpEq, Register: 1, Data: []byte{r.Protocol}},
		&expr.Payload{Base: expr.PayloadBaseTransportHeader, Offset: 2, Len: 2, DestRegister: 1},
		&expr.Cmp{Op: expr.CmpOpEq, Register: 1, Data: port(r.From.Port())},
	}
	if !r.From.Addr().IsUnspecified() {
		matches = append(matches, inRange(destination, netip.PrefixFrom(r.From.Addr(), 32))...)
	}
	if r.Local {
		matches = append(matches, &expr.Fib{Register: 1, FlagDADDR: true, ResultADDRTYPE: true},
			&expr.Cmp{Op: expr.CmpOpEq, Register: 1, Data: binaryutil.NativeEndian.PutUint32(unix.RTN_LOCAL)})
	}
	return append(matches, &expr.Immediate{Register: 1, Data: r.To.Addr().AsSlice()}, &expr.Immediate{Register: 2, Data: port(r.To.Port())},
		&expr.NAT{Type: expr.NATTypeDestNAT, Family: unix.NFPROTO_IPV4, RegAddrMin: 1, RegProtoMin: 2})
}
