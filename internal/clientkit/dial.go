package clientkit

import (
	"context"
	"errors"
	"math"
	"net"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
)

// DialFunc opens a connection, as net.Dialer's DialContext does.
type DialFunc = func(ctx context.Context, network, address string) (net.Conn, error)

// Address returns the "host:port" to dial. It gives podbridge.ErrInvalid for a port that is
// out of range, and for a host that is empty or that a command would take for a flag.
func Address(opts backend.DialOptions) (string, error) {
	if opts.Port < 1 || opts.Port > math.MaxUint16 || opts.Host == "" || strings.HasPrefix(opts.Host, "-") {
		return "", podbridge.Errorf(podbridge.ErrInvalid, "dial: host %q and port %d are no address", opts.Host, opts.Port)
	}
	return net.JoinHostPort(opts.Host, strconv.Itoa(int(opts.Port))), nil
}

// Dial connects from the host straight to opts.Host, with the errors of backend.Dialer. With a
// nil function it uses the host's network.
func Dial(ctx context.Context, dial DialFunc, opts backend.DialOptions) (net.Conn, error) {
	address, err := Address(opts)
	if err != nil {
		return nil, err
	}
	if dial == nil {
		dial = new(net.Dialer).DialContext
	}
	limited := ctx
	if opts.Timeout > 0 {
		var cancel context.CancelFunc
		limited, cancel = context.WithTimeout(ctx, opts.Timeout)
		defer cancel()
	}
	conn, err := dial(limited, "tcp", address)
	switch {
	case err == nil:
		return conn, nil
	case ctx.Err() == nil && isPodsFault(err):
		return nil, podbridge.Errorf(podbridge.ErrUnreachable, "%w", err)
	}
	return nil, podbridge.Errorf(podbridge.ErrTransient, "%w", err)
}

// DialOwn is Dial for a host that has a route to a pod's addresses, and may dial no others for it.
func DialOwn(ctx context.Context, dial DialFunc, ips []string, opts backend.DialOptions) (net.Conn, error) {
	switch {
	case len(ips) == 0:
		return nil, podbridge.Errorf(podbridge.ErrTransient, "dial: the pod has no address yet")
	case opts.Host == "" || opts.Host == "localhost":
		opts.Host = ips[0]
	case !slices.Contains(ips, opts.Host):
		return nil, podbridge.Errorf(podbridge.ErrUnsupported, "dial: only the pod's own address can be dialled, not %q", opts.Host)
	}
	return Dial(ctx, dial, opts)
}

// isPodsFault reports whether the port was tried. Any other failure is the host's own, such as
// having no free descriptor, no route or no working resolver.
func isPodsFault(err error) bool {
	var lookUp *net.DNSError
	if errors.As(err, &lookUp) {
		return lookUp.IsNotFound
	}
	var netErr net.Error
	return errors.As(err, &netErr) && netErr.Timeout() && !errors.Is(err, syscall.EAGAIN) ||
		errors.Is(err, syscall.ECONNREFUSED) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EHOSTUNREACH)
}
