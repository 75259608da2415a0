package backend

import (
	"context"

	"github.com/podbridge/podbridge"
)

type leaseKey struct{}

// WithLease returns a context whose calls may change the back end only while check returns nil.
func WithLease(ctx context.Context, check func() error) context.Context {
	return context.WithValue(ctx, leaseKey{}, check)
}

// CheckLease returns a podbridge.ErrTransient error if another host may have taken over the node.
// A client asks before each request that changes anything, and returns the error as it is. Its
// process may have been frozen since the last request, and the context would end too late for that.
func CheckLease(ctx context.Context) error {
	if check, ok := ctx.Value(leaseKey{}).(func() error); ok {
		if err := check(); err != nil {
			return podbridge.Errorf(podbridge.ErrTransient, "%w", err)
		}
	}
	return nil
}
