//go:build linux

// Package cni gives a Nomad client the CNI list of the pod network.
package cni

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"github.com/podbridge/podbridge/internal/podnet"
	"github.com/podbridge/podbridge/network/internal/agent"
	"github.com/podbridge/podbridge/network/internal/tunnel"
)

// The agent masquerades, and lets the traffic through the firewall, so the plugins do neither.
const listFormat = `{
  "cniVersion": "0.4.0",
  "name": %q,
  "plugins": [
    {"type": "loopback"},
    {
      "type": "bridge", "bridge": %q, "mtu": %d, "isDefaultGateway": true, "forceAddress": true, "hairpinMode": true,
      "ipam": {"type": "host-local", "ranges": [[{"subnet": %q}]]}
    },
    {"type": "portmap", "capabilities": {"portMappings": true}, "snat": true}
  ]
}
`

// List is an agent.Part. It must be the last one, since Nomad places pods on a machine that has the list.
type List struct{ Config *agent.Config }

func (l *List) path() string { return filepath.Join(l.Config.CNIConfigDir, podnet.Name+".conflist") }

// Run has nothing to do.
func (*List) Run(context.Context, agent.Cluster) error { return nil }

// Check writes the list, and has Nomad read it.
func (l *List) Check() error {
	want := fmt.Appendf(nil, listFormat, podnet.Name, podnet.Bridge, l.Config.MTU, l.Config.Range.String())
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

// Remove deletes the list, and the bridge that its plugin has made.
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
