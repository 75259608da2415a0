//go:build linux

package tunnel

import (
	"fmt"
	"log/slog"

	"golang.zx2c4.com/wireguard/conn"
	"golang.zx2c4.com/wireguard/device"
	"golang.zx2c4.com/wireguard/ipc"
	"golang.zx2c4.com/wireguard/tun"

	"github.com/podbridge/podbridge/internal/podnet"
)

// startInProcess makes the device with wireguard-go, and serves the socket on which wgctrl finds it.
func startInProcess(mtu int) (stop func(), _ error) {
	file, err := ipc.UAPIOpen(podnet.Tunnel)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	listener, err := ipc.UAPIListen(podnet.Tunnel, file)
	if err != nil {
		return nil, err
	}
	link, err := tun.CreateTUN(podnet.Tunnel, mtu)
	if err != nil {
		listener.Close()
		return nil, fmt.Errorf("the kernel has no WireGuard, and wireguard-go has no TUN device: %w", err)
	}
	wg := device.NewDevice(link, conn.NewDefaultBind(), &device.Logger{
		Verbosef: device.DiscardLogf,
		Errorf:   func(format string, args ...any) { slog.Warn("wireguard-go: " + fmt.Sprintf(format, args...)) },
	})
	go func() {
		for {
			caller, err := listener.Accept()
			if err != nil {
				return
			}
			go wg.IpcHandle(caller)
		}
	}()
	return func() {
		listener.Close()
		wg.Close()
	}, nil
}
