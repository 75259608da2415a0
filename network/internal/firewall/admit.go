//go:build linux

package firewall

import (
	"net/netip"
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"

	"github.com/podbridge/podbridge/internal/podnet"
)

// AdmitQueue is the netfilter queue of the packets that wait for an address to be admitted.
// While no program reads it, they are dropped.
const AdmitQueue = 5184

var admitTable = &nftables.Table{Family: nftables.TableFamilyIPv4, Name: "podbridge-admit"}

// HoldUnknown sends new connections to AdmitQueue if they are from or to an address of own that
// [Admit] has not been given. The addresses that an earlier agent has admitted stay so.
func HoldUnknown(own netip.Prefix) error { return hold(own, false, nil) }

// Holds reports whether [HoldUnknown] has been called since the machine started.
func Holds() bool { return HasTable(admitTable.Family, admitTable.Name) }

// Admit is [HoldUnknown], and makes pods the only addresses that are let through, beside the machine's.
func Admit(own netip.Prefix, pods []netip.Addr) error { return hold(own, true, pods) }

func hold(own netip.Prefix, replace bool, pods []netip.Addr) error {
	var batch nftables.Conn
	admitted := &nftables.Set{Table: batch.AddTable(admitTable), Name: "admitted", KeyType: nftables.TypeIPAddr}
	if err := batch.AddSet(admitted, nil); err != nil {
		return err
	}
	if replace {
		batch.FlushSet(admitted)
	}
	elements := []nftables.SetElement{{Key: podnet.Gateway(own).AsSlice()}}
	for _, pod := range pods {
		elements = append(elements, nftables.SetElement{Key: pod.AsSlice()})
	}
	if err := batch.SetAddElements(admitted, elements); err != nil {
		return err
	}
	// ip saddr OWN ip saddr != @admitted queue to QUEUE, and the same with daddr
	queueUnknown := func(offset uint32) rule {
		return slices.Concat(inRange(offset, own), rule{
			address(offset), &expr.Lookup{SetName: admitted.Name, SetID: admitted.ID, SourceRegister: 1, Invert: true}, &expr.Queue{Num: AdmitQueue},
		})
	}
	setChain(&batch, &nftables.Chain{
		Table: admitTable, Name: "prerouting", Type: nftables.ChainTypeFilter, Hooknum: nftables.ChainHookPrerouting,
		// This comes after a Service's address is translated, and before kube-network-policies first looks.
		Priority: nftables.ChainPriorityRef(*nftables.ChainPriorityNATDest + 2),
	}, slices.Concat(established, rule{&expr.Verdict{Kind: expr.VerdictAccept}}), queueUnknown(source), queueUnknown(destination))
	return flush(&batch, admitTable)
}
