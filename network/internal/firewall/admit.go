//go:build linux

package firewall

import (
	"net/netip"
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
)

var admitTable = &nftables.Table{Family: nftables.TableFamilyIPv4, Name: "podbridge-admit"}

// HoldUnknown drops the new connections from and to each address of own that [Admit] has not
// been given. The addresses that an earlier agent has admitted stay so.
func HoldUnknown(own netip.Prefix) error {
	var batch nftables.Conn
	if _, err := hold(&batch, own); err != nil {
		return err
	}
	return flush(&batch, admitTable)
}

// Admit is [HoldUnknown], and makes pods the only addresses that are let through.
func Admit(own netip.Prefix, pods []netip.Addr) error {
	var batch nftables.Conn
	admitted, err := hold(&batch, own)
	if err != nil {
		return err
	}
	batch.FlushSet(admitted)
	var elements []nftables.SetElement
	for _, pod := range pods {
		elements = append(elements, nftables.SetElement{Key: pod.AsSlice()})
	}
	if len(elements) > 0 {
		if err := batch.SetAddElements(admitted, elements); err != nil {
			return err
		}
	}
	return flush(&batch, admitTable)
}

func hold(batch *nftables.Conn, own netip.Prefix) (*nftables.Set, error) {
	admitted := &nftables.Set{Table: batch.AddTable(admitTable), Name: "admitted", KeyType: nftables.TypeIPAddr}
	if err := batch.AddSet(admitted, nil); err != nil {
		return nil, err
	}
	// ip saddr OWN ip saddr != @admitted drop, and the same with daddr
	dropUnknown := func(offset uint32) rule {
		return slices.Concat(inRange(offset, own), rule{
			address(offset), &expr.Lookup{SetName: admitted.Name, SetID: admitted.ID, SourceRegister: 1, Invert: true}, &expr.Verdict{Kind: expr.VerdictDrop},
		})
	}
	setChain(batch, &nftables.Chain{
		Table: admitTable, Name: "forward", Type: nftables.ChainTypeFilter, Hooknum: nftables.ChainHookForward, Priority: nftables.ChainPriorityFilter,
	}, slices.Concat(established, rule{&expr.Verdict{Kind: expr.VerdictAccept}}), dropUnknown(source), dropUnknown(destination))
	return admitted, nil
}
