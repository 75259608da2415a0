package backend

import "context"

type leaseKey struct{}

// WithLease returns a context whose calls may change the back end only while check returns nil.
func WithLease(ctx context.Context, check func() error) context.Context {
	return context.WithValue(ctx, leaseKey{}, check)
}

// CheckLease returns an error if another host may have taken over the node. A client whose
// calls make several requests asks before each one that changes anything, since its process
// may have been frozen since the last. The end of the context would come too late for that.
func CheckLease(ctx context.Context) error {
	if check, ok := ctx.Value(leaseKey{}).(func() error); ok {
		return check()
	}
	return nil
}
