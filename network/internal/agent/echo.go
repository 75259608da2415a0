//go:build linux

package agent

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/podbridge/podbridge/internal/podnet"
)

// Echo is the part that tells each caller at Address which address it came from. That is how the
// kubelet learns whether it reaches this machine's pods, and whether policies will know it.
type Echo struct{ Address netip.AddrPort }

// NewEcho returns the part for a machine.
func NewEcho(cfg *Config) Echo {
	return Echo{netip.AddrPortFrom(podnet.Gateway(cfg.Range), uint16(cfg.Port))}
}

// Run answers callers.
func (e Echo) Run(ctx context.Context, _ Cluster) error {
	// The address may not exist yet.
	freeBind := net.ListenConfig{Control: func(_, _ string, socket syscall.RawConn) (err error) {
		failure := socket.Control(func(fd uintptr) { err = unix.SetsockoptInt(int(fd), unix.IPPROTO_IP, unix.IP_FREEBIND, 1) })
		return errors.Join(failure, err)
	}}
	listener, err := freeBind.Listen(ctx, "tcp4", e.Address.String())
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, func() { listener.Close() })
	for {
		conn, err := listener.Accept()
		if err != nil {
			return err
		}
		fmt.Fprint(conn, conn.RemoteAddr().(*net.TCPAddr).IP)
		conn.Close()
	}
}

// Check has nothing to wait for.
func (Echo) Check() error { return nil }

// Remove has nothing to undo.
func (Echo) Remove() error { return nil }
