//go:build linux

package firewall

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"

	"github.com/coreos/go-iptables/iptables"
	"github.com/google/nftables"

	"github.com/podbridge/podbridge/internal/podnet"
)

const (
	forwardChain = "PODBRIDGE-FORWARD"
	// lockSeconds is how long iptables waits for another program that is using it.
	lockSeconds = 10
)

// Forward lets the pods' traffic through iptables' FORWARD chain, whose policy Docker sets to
// DROP. No other table can overrule that. The rules come last, so the operator's own come first.
func Forward(own netip.Prefix) error {
	const known = " -m conntrack --ctstate RELATED,ESTABLISHED,DNAT"
	matches := []string{
		"-s " + own.String() + " -o " + podnet.Tunnel,
		"-d " + own.String() + " -i " + podnet.Tunnel,
		"-i " + podnet.Bridge,
		"-o " + podnet.Bridge + known,
		"-i " + podnet.Tunnel + known,
		"-o " + podnet.Tunnel + known,
	}
	// This is how iptables lists the chain.
	want := []string{"-N " + forwardChain}
	for _, match := range matches {
		want = append(want, "-A "+forwardChain+" "+match+" -j ACCEPT")
	}
	return inEachFilterTable(func(ipt *iptables.IPTables) error {
		if have, _ := ipt.List("filter", forwardChain); !slices.Equal(have, want) {
			if err := ipt.ClearChain("filter", forwardChain); err != nil {
				return err
			}
			for _, match := range matches {
				if err := ipt.Append("filter", forwardChain, strings.Fields(match+" -j ACCEPT")...); err != nil {
					return err
				}
			}
		}
		return ipt.AppendUnique("filter", "FORWARD", "-j", forwardChain)
	})
}

// Remove removes all rules of this package.
func Remove() error {
	return errors.Join(DeleteTable(natTable.Family, natTable.Name), DeleteTable(admitTable.Family, admitTable.Name),
		inEachFilterTable(func(ipt *iptables.IPTables) error {
			if exists, err := ipt.ChainExists("filter", forwardChain); !exists {
				return err
			}
			return errors.Join(ipt.DeleteIfExists("filter", "FORWARD", "-j", forwardChain), ipt.ClearAndDeleteChain("filter", forwardChain))
		}))
}

// inEachFilterTable calls do for those of iptables' two variants that the machine uses.
func inEachFilterTable(do func(*iptables.IPTables) error) error {
	legacy, _ := os.ReadFile("/proc/thread-self/net/ip_tables_names") // It is missing if that variant is not loaded.
	for program, used := range map[string]bool{
		"iptables-legacy": slices.Contains(strings.Fields(string(legacy)), "filter"),
		"iptables-nft":    HasTable(nftables.TableFamilyIPv4, "filter"),
	} {
		if !used {
			continue
		}
		ipt, err := iptables.New(iptables.Path(program), iptables.Timeout(lockSeconds))
		if err == nil {
			err = do(ipt)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", program, err)
		}
	}
	return nil
}
