//go:build linux

package agent

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/podbridge/podbridge/internal/podnet"
)

const filterBridged = "net/bridge/bridge-nf-call-iptables"

// Bridge is the part that makes Services and policies work between the pods of one machine.
// It does not make the bridge.
type Bridge struct{}

// Run puts each port of the bridge in hairpin mode, so that a pod reaches itself through a Service.
func (Bridge) Run(ctx context.Context, _ Cluster) error {
	for ctx.Err() == nil {
		if err := followPorts(ctx); err != nil {
			slog.Warn("watching the bridge's ports failed", "error", err)
			time.Sleep(time.Second)
		}
	}
	return nil
}

func followPorts(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	updates := make(chan netlink.LinkUpdate)
	if err := netlink.LinkSubscribeWithOptions(updates, ctx.Done(), netlink.LinkSubscribeOptions{ListExisting: true}); err != nil {
		return err
	}
	for {
		select {
		case <-ctx.Done():
			return nil
		case port, open := <-updates:
			if !open {
				return errors.New("the kernel has dropped some changes")
			}
			// The change that this makes comes back in the family AF_BRIDGE.
			if port.Header.Type == unix.RTM_NEWLINK && port.Family != unix.AF_BRIDGE && port.Attrs().MasterIndex != 0 {
				if bridge, err := netlink.LinkByName(podnet.Bridge); err == nil && bridge.Attrs().Index == port.Attrs().MasterIndex {
					setHairpin(port.Link)
				}
			}
		}
	}
}

func setHairpin(port netlink.Link) {
	if info, err := netlink.LinkGetProtinfo(port); err != nil || !info.Hairpin {
		_ = netlink.LinkSetHairpin(port, true) // It fails for a port that has gone.
	}
}

// Check switches the guard on again, if someone has switched it off.
func (b Bridge) Check() error { return b.Guard() }

// Guard has the firewall see what crosses the bridge.
func (Bridge) Guard() error {
	if _, err := os.Stat("/proc/sys/" + filterBridged); err != nil {
		if out, err := exec.Command("modprobe", "br_netfilter").CombinedOutput(); err != nil {
			return fmt.Errorf("loading the kernel module br_netfilter: %w: %s", err, bytes.TrimSpace(out))
		}
	}
	return Sysctl(filterBridged)
}

// Remove leaves the kernel's settings, which others may have come to rely on.
func (Bridge) Remove() error { return nil }

// Sysctl switches a setting of the kernel on.
func Sysctl(name string) error {
	path := "/proc/sys/" + name
	if value, _ := os.ReadFile(path); string(value) == "1\n" {
		return nil
	}
	return os.WriteFile(path, []byte("1"), 0)
}
