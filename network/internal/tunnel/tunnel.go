//go:build linux

// Package tunnel keeps the WireGuard device, its peers and their routes.
package tunnel

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
	"golang.zx2c4.com/wireguard/wgctrl"
	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"

	"github.com/podbridge/podbridge/internal/podnet"
)

// keepalive is short enough for common NAT gateways.
const keepalive = 25 * time.Second

// Config describes this end of the tunnel.
type Config struct {
	PrivateKey wgtypes.Key
	Port, MTU  int
	// Address is the source of what the machine itself sends through the tunnel.
	Address netip.Addr
	// Pool is routed into the tunnel as a whole, so its ranges need no routes of their own.
	Pool netip.Prefix
}

// Peer is another end.
type Peer struct {
	Key      wgtypes.Key
	Range    netip.Prefix
	Endpoint netip.AddrPort
	// Keepalive holds a way open through a NAT gateway in front of this end.
	Keepalive bool
}

// Tunnel is an open device. It is not safe for concurrent use.
type Tunnel struct {
	cfg   Config
	index int
	wg    *wgctrl.Client
	// stop ends wireguard-go. It is nil if the device is the kernel's.
	stop func()
}

// PrivateKey returns the key of the device that an earlier agent has left, or else a new one.
// A key is kept nowhere but in the device.
func PrivateKey() (wgtypes.Key, error) {
	wg, err := wgctrl.New()
	if err != nil {
		return wgtypes.Key{}, err
	}
	defer wg.Close()
	if device, err := wg.Device(podnet.Tunnel); err == nil && device.PrivateKey != (wgtypes.Key{}) {
		return device.PrivateKey, nil
	}
	return wgtypes.GeneratePrivateKey()
}

// Open makes the device, or takes over one that exists without disturbing its traffic.
func Open(cfg Config) (*Tunnel, error) {
	t := &Tunnel{cfg: cfg}
	if err := t.open(); err != nil {
		t.Close()
		return nil, fmt.Errorf("setting up the device %s: %w", podnet.Tunnel, err)
	}
	return t, nil
}

func (t *Tunnel) open() error {
	err := netlink.LinkAdd(&netlink.Wireguard{LinkAttrs: netlink.LinkAttrs{Name: podnet.Tunnel, MTU: t.cfg.MTU}})
	if errors.Is(err, unix.EOPNOTSUPP) {
		t.stop, err = startInProcess(t.cfg.MTU)
	}
	if err != nil && !errors.Is(err, unix.EEXIST) {
		return err
	}
	link, err := netlink.LinkByName(podnet.Tunnel)
	if err != nil {
		return err
	}
	t.index = link.Attrs().Index
	if t.wg, err = wgctrl.New(); err != nil {
		return err
	}
	if err := t.wg.ConfigureDevice(podnet.Tunnel, wgtypes.Config{PrivateKey: &t.cfg.PrivateKey, ListenPort: &t.cfg.Port}); err != nil {
		return err
	}
	if err := errors.Join(netlink.LinkSetMTU(link, t.cfg.MTU), SetAddress(link, netip.PrefixFrom(t.cfg.Address, 32)), netlink.LinkSetUp(link)); err != nil {
		return err
	}
	return netlink.RouteReplace(t.route(t.cfg.Pool))
}

// SetAddress makes an address the only one that a device has of IPv4.
func SetAddress(link netlink.Link, address netip.Prefix) error {
	own := ipNet(address)
	addresses, err := netlink.AddrList(link, netlink.FAMILY_V4)
	for _, address := range addresses {
		if !address.IP.Equal(own.IP) {
			err = errors.Join(err, netlink.AddrDel(link, &address))
		}
	}
	return errors.Join(err, netlink.AddrReplace(link, &netlink.Addr{IPNet: own}))
}

// InKernel reports whether the device is the kernel's, which carries traffic without an agent.
func (t *Tunnel) InKernel() bool { return t.stop == nil }

// Intact reports whether the device is still up, and the pool is still routed into it.
func (t *Tunnel) Intact() bool {
	routes, err := netlink.RouteListFiltered(netlink.FAMILY_V4, t.route(t.cfg.Pool), netlink.RT_FILTER_DST|netlink.RT_FILTER_OIF)
	return len(routes) > 0 || errors.Is(err, netlink.ErrDumpInterrupted)
}

// Set adds or changes one peer.
func (t *Tunnel) Set(p Peer) error {
	change := wgtypes.PeerConfig{PublicKey: p.Key, AllowedIPs: []net.IPNet{*ipNet(p.Range)}, ReplaceAllowedIPs: true}
	if p.Endpoint.IsValid() {
		change.Endpoint = net.UDPAddrFromAddrPort(p.Endpoint)
	}
	if p.Keepalive {
		change.PersistentKeepaliveInterval = new(keepalive)
	}
	if err := t.configure(change); err != nil || t.cfg.Pool.Overlaps(p.Range) {
		return err
	}
	return netlink.RouteReplace(t.route(p.Range))
}

// Remove removes one peer.
func (t *Tunnel) Remove(p Peer) error {
	if err := t.configure(wgtypes.PeerConfig{PublicKey: p.Key, Remove: true}); err != nil || t.cfg.Pool.Overlaps(p.Range) {
		return err
	}
	if err := netlink.RouteDel(t.route(p.Range)); !errors.Is(err, unix.ESRCH) {
		return err
	}
	return nil
}

// Prune removes the peers and routes that an earlier agent has left, apart from those given.
func (t *Tunnel) Prune(keep []Peer) error {
	device, err := t.wg.Device(podnet.Tunnel)
	if err != nil {
		return err
	}
	keys, ranges := map[wgtypes.Key]bool{}, map[string]bool{t.cfg.Pool.String(): true}
	for _, p := range keep {
		keys[p.Key], ranges[p.Range.String()] = true, true
	}
	routes, err := netlink.RouteListFiltered(netlink.FAMILY_V4, &netlink.Route{LinkIndex: t.index}, netlink.RT_FILTER_OIF)
	for _, route := range slices.DeleteFunc(routes, func(r netlink.Route) bool { return ranges[r.Dst.String()] }) {
		err = errors.Join(err, netlink.RouteDel(&route))
	}
	for _, p := range slices.DeleteFunc(device.Peers, func(p wgtypes.Peer) bool { return keys[p.PublicKey] }) {
		err = errors.Join(err, t.configure(wgtypes.PeerConfig{PublicKey: p.PublicKey, Remove: true}))
	}
	return err
}

// Close leaves a device of the kernel's at work.
func (t *Tunnel) Close() {
	if t.wg != nil {
		t.wg.Close()
	}
	if t.stop != nil {
		t.stop()
	}
}

func (t *Tunnel) configure(peer wgtypes.PeerConfig) error {
	return t.wg.ConfigureDevice(podnet.Tunnel, wgtypes.Config{Peers: []wgtypes.PeerConfig{peer}})
}

func (t *Tunnel) route(to netip.Prefix) *netlink.Route {
	return &netlink.Route{LinkIndex: t.index, Dst: ipNet(to), Src: t.cfg.Address.AsSlice(), Scope: netlink.SCOPE_LINK}
}

func ipNet(p netip.Prefix) *net.IPNet {
	return &net.IPNet{IP: p.Addr().AsSlice(), Mask: net.CIDRMask(p.Bits(), p.Addr().BitLen())}
}

// DeleteLink deletes a device with its routes, if it exists.
func DeleteLink(name string) error {
	link, err := netlink.LinkByName(name)
	if errors.As(err, new(netlink.LinkNotFoundError)) {
		return nil
	} else if err != nil {
		return err
	}
	return netlink.LinkDel(link)
}
