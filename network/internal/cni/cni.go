//go:build linux

// Package cni gives a Nomad client the CNI list of the pod network.
package cni

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"github.com/vishvananda/netlink"

	"github.com/podbridge/podbridge/internal/podnet"
	"github.com/podbridge/podbridge/network/internal/agent"
	"github.com/podbridge/podbridge/network/internal/tunnel"
)

// The agent masquerades, publishes ports and lets the traffic through the firewall, so the plugins don't.
//
// After a reboot, Nomad may start pods before the agent. So a pod sends even to its neighbours
// through the gateway, and that address does not exist until the agent holds the traffic back.
const listFormat = `{
  "cniVersion": "0.4.0",
  "name": %q,
  "plugins": [
    {"type": "loopback"},
    {
      "type": "bridge", "bridge": %q, "mtu": %d, "hairpinMode": true,
      "ipam": {
        "type": "host-local", "ranges": [[{"subnet": %q}]],
        "routes": [{"dst": "0.0.0.0/0", "gw": %[5]q}, {"dst": %[6]q, "gw": %[5]q}, {"dst": %[7]q, "gw": %[5]q}]
      }
    }
  ]
}
`

// List is an agent.Part. It must be the last one, since Nomad places pods on a machine that has the list.
type List struct{ Config *agent.Config }

func (l *List) path() string { return filepath.Join(l.Config.CNIConfigDir, podnet.Name+".conflist") }

// Run has nothing to do.
func (*List) Run(context.Context, agent.Cluster) error { return nil }

// Check opens the gateway, writes the list, and has Nomad read it.
func (l *List) Check() error {
	if err := l.openGateway(); err != nil {
		return fmt.Errorf("setting up the device %s: %w", podnet.Bridge, err)
	}
	own, middle := l.Config.Range, l.Config.Range.Addr().As4()
	middle[3] = 128
	want := fmt.Appendf(nil, listFormat, podnet.Name, podnet.Bridge, l.Config.MTU, own, podnet.Gateway(own),
		netip.PrefixFrom(own.Addr(), own.Bits()+1), netip.PrefixFrom(netip.AddrFrom4(middle), own.Bits()+1))
	if have, _ := os.ReadFile(l.path()); bytes.Equal(have, want) {
		return nil
	}
	// Nomad fails on a list that is half written.
	if err := errors.Join(os.WriteFile(l.path()+".new", want, 0o644), os.Rename(l.path()+".new", l.path())); err != nil {
		return fmt.Errorf("writing the CNI list: %w", err)
	}
	if err := reloadNomad(); err != nil {
		// A list that exists is taken to be one that Nomad knows.
		return errors.Join(err, os.Remove(l.path()))
	}
	return nil
}

// openGateway gives the bridge the gateway's address. The plugin may have made the bridge already.
func (l *List) openGateway() error {
	if err := netlink.LinkAdd(&netlink.Bridge{LinkAttrs: netlink.LinkAttrs{Name: podnet.Bridge, MTU: l.Config.MTU}}); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	bridge, err := netlink.LinkByName(podnet.Bridge)
	if err != nil {
		return err
	}
	gateway := netip.PrefixFrom(podnet.Gateway(l.Config.Range), podnet.RangeBits)
	// A bridge otherwise takes the hardware address of a port, and changes it when that pod goes.
	if fixed := append([]byte{0x0a, 0x58}, gateway.Addr().AsSlice()...); !bytes.Equal(bridge.Attrs().HardwareAddr, fixed) {
		err = netlink.LinkSetHardwareAddr(bridge, fixed)
	}
	// A hostPort is reached from the loopback too.
	return errors.Join(err, agent.Sysctl("net/ipv4/conf/"+podnet.Bridge+"/route_localnet"), tunnel.SetAddress(bridge, gateway), netlink.LinkSetUp(bridge))
}

// Remove deletes the list and the bridge.
func (l *List) Remove() error {
	if err := os.Remove(l.path()); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return tunnel.DeleteLink(podnet.Bridge)
}

// reloadNomad sends SIGHUP to the Nomad agents of this network stack. Nomad looks for CNI lists
// only when it starts, and on that signal.
func reloadNomad() error {
	stack, err := os.Readlink("/proc/self/ns/net")
	if err != nil {
		return err
	}
	processes, err := os.ReadDir("/proc")
	if err != nil {
		return err
	}
	found := false
	for _, process := range processes {
		pid, err := strconv.Atoi(process.Name())
		if err != nil {
			continue
		}
		// A process that has ended meanwhile matches neither.
		command, _ := os.ReadFile("/proc/" + process.Name() + "/cmdline")
		theirs, _ := os.Readlink("/proc/" + process.Name() + "/ns/net")
		if argv := strings.Split(string(command), "\x00"); theirs == stack && len(argv) > 1 && filepath.Base(argv[0]) == "nomad" && argv[1] == "agent" {
			if err := syscall.Kill(pid, syscall.SIGHUP); err != nil {
				return fmt.Errorf("telling Nomad of the CNI list: %w", err)
			}
			found = true
		}
	}
	if !found {
		return errors.New("no process called `nomad agent` runs on this machine, so Nomad can't be told of the CNI list")
	}
	return nil
}
