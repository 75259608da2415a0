//go:build linux

// Package firewall keeps the agent's own rules. Each function can be repeated, and then repairs them.
package firewall

import (
	"fmt"
	"net"
	"net/netip"
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/binaryutil"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"

	"github.com/podbridge/podbridge/internal/podnet"
)

// These are the offsets of the addresses in an IPv4 header.
const (
	source      = 12
	destination = 16
)

// A rule is a list of matches and then an action. The comments give each in nft's language.
type rule = []expr.Any

var natTable = &nftables.Table{Family: nftables.TableFamilyIPv4, Name: "podbridge"}

// Translate sets the rules for the addresses and the segment size of what leaves. own is the
// range of the local pods. On an ordinary node, what does not enter the tunnel is left to its CNI.
func Translate(own netip.Prefix, ordinaryNode bool) error {
	intoTunnel, fromPod := leavesBy(expr.CmpOpEq, podnet.Tunnel), inRange(source, own)
	nat := []rule{
		// oifname TUNNEL ip saddr OWN snat to ip saddr
		// Only the first translation of a connection counts, so this keeps any CNI from masquerading it.
		slices.Concat(intoTunnel, fromPod, rule{address(source), &expr.NAT{Type: expr.NATTypeSourceNAT, Family: unix.NFPROTO_IPV4, RegAddrMin: 1}}),
		// oifname TUNNEL masquerade
		// The peer accepts only sources in our range.
		slices.Concat(intoTunnel, rule{&expr.Masq{}}),
	}
	if !ordinaryNode {
		// ip saddr OWN oifname != BRIDGE masquerade
		nat = append(nat, slices.Concat(fromPod, leavesBy(expr.CmpOpNeq, podnet.Bridge), rule{&expr.Masq{}}))
	}
	var batch nftables.Conn
	batch.AddTable(natTable)
	setChain(&batch, &nftables.Chain{
		Table: natTable, Name: "postrouting", Type: nftables.ChainTypeNAT,
		Hooknum: nftables.ChainHookPostrouting, Priority: nftables.ChainPriorityRef(*nftables.ChainPriorityNATSource - 20),
	}, nat...)
	setChain(&batch, &nftables.Chain{
		Table: natTable, Name: "forward", Type: nftables.ChainTypeFilter, Hooknum: nftables.ChainHookForward, Priority: nftables.ChainPriorityMangle,
	}, slices.Concat(intoTunnel, clampMSS))
	if !ordinaryNode {
		// ct state established,related accept; iifname BRIDGE ip daddr 127.0.0.0/8 drop
		// A hostPort on the loopback needs route_localnet, which would open the machine's loopback to its pods.
		setChain(&batch, &nftables.Chain{
			Table: natTable, Name: "input", Type: nftables.ChainTypeFilter, Hooknum: nftables.ChainHookInput, Priority: nftables.ChainPriorityFilter,
		}, slices.Concat(established, rule{&expr.Verdict{Kind: expr.VerdictAccept}}),
			slices.Concat(arrivesBy(podnet.Bridge), inRange(destination, loopback), rule{&expr.Verdict{Kind: expr.VerdictDrop}}))
	}
	return flush(&batch, natTable)
}

// clampMSS is: tcp flags syn tcp option maxseg size set rt mtu
var clampMSS = rule{
	&expr.Meta{Key: expr.MetaKeyL4PROTO, Register: 1},
	&expr.Cmp{Op: expr.CmpOpEq, Register: 1, Data: []byte{unix.IPPROTO_TCP}},
	&expr.Payload{Base: expr.PayloadBaseTransportHeader, Offset: 13, Len: 1, DestRegister: 1},
	mask([]byte{0x02}),
	&expr.Cmp{Op: expr.CmpOpNeq, Register: 1, Data: []byte{0}},
	&expr.Rt{Key: expr.RtTCPMSS, Register: 1},
	&expr.Byteorder{Op: expr.ByteorderHton, Len: 2, Size: 2, SourceRegister: 1, DestRegister: 1},
	&expr.Exthdr{Op: expr.ExthdrOpTcpopt, Type: 2, Offset: 2, Len: 2, SourceRegister: 1},
}

func setChain(batch *nftables.Conn, chain *nftables.Chain, rules ...rule) {
	batch.FlushChain(batch.AddChain(chain))
	for _, r := range rules {
		batch.AddRule(&nftables.Rule{Table: chain.Table, Chain: chain, Exprs: r})
	}
}

func flush(batch *nftables.Conn, table *nftables.Table) error {
	if err := batch.Flush(); err != nil {
		return fmt.Errorf("writing the nftables table %s: %w", table.Name, err)
	}
	return nil
}

func address(offset uint32) expr.Any {
	return &expr.Payload{Base: expr.PayloadBaseNetworkHeader, Offset: offset, Len: 4, DestRegister: 1}
}

func mask(bits []byte) expr.Any {
	return &expr.Bitwise{Len: uint32(len(bits)), Mask: bits, Xor: make([]byte, len(bits)), SourceRegister: 1, DestRegister: 1}
}

func inRange(offset uint32, r netip.Prefix) rule {
	return rule{address(offset), mask(net.CIDRMask(r.Bits(), 32)), &expr.Cmp{Op: expr.CmpOpEq, Register: 1, Data: r.Addr().AsSlice()}}
}

func leavesBy(op expr.CmpOp, device string) rule {
	return rule{&expr.Meta{Key: expr.MetaKeyOIFNAME, Register: 1}, &expr.Cmp{Op: op, Register: 1, Data: []byte(device + "\x00")}}
}

func arrivesBy(device string) rule {
	return rule{&expr.Meta{Key: expr.MetaKeyIIFNAME, Register: 1}, &expr.Cmp{Op: expr.CmpOpEq, Register: 1, Data: []byte(device + "\x00")}}
}

// established is: ct state established,related
var established = rule{
	&expr.Ct{Key: expr.CtKeySTATE, Register: 1},
	mask(binaryutil.NativeEndian.PutUint32(expr.CtStateBitESTABLISHED | expr.CtStateBitRELATED)),
	&expr.Cmp{Op: expr.CmpOpNeq, Register: 1, Data: make([]byte, 4)},
}

// HasTable reports whether a table of nftables exists.
func HasTable(family nftables.TableFamily, name string) bool {
	_, err := new(nftables.Conn).ListTableOfFamily(name, family)
	return err == nil
}

// DeleteTable deletes a table of nftables, if it exists.
func DeleteTable(family nftables.TableFamily, name string) error {
	if !HasTable(family, name) {
		return nil
	}
	var batch nftables.Conn
	table := &nftables.Table{Family: family, Name: name}
	batch.DelTable(table)
	return flush(&batch, table)
}
