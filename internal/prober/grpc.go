package prober

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/podbridge/podbridge/internal/grpchealth"
	"github.com/podbridge/podbridge/plan"
)

func (t Target) grpcCheck(ctx context.Context, a *plan.GRPCAction, timeout time.Duration) Result {
	x := t.exchange(ctx, "", true, timeout)
	defer x.close()
	u := x.url(a.TLS.Value, a.Port, grpchealth.Path)
	req := grpchealth.NewRequest(u, a.Service.Value)
	req.Header.Set("User-Agent", "kube-probe/"+kubeletVersion)
	var body []byte
	resp, err := x.RoundTrip(req.WithContext(x.ctx))
	if err == nil {
		defer resp.Body.Close()
		body, err = io.ReadAll(io.LimitReader(resp.Body, maxOutput))
	}
	if err == nil {
		if err := grpchealth.Check(resp, body); err != nil {
			return Result{Outcome: Failed, Output: err.Error()}
		}
		return Result{}
	}
	res := x.failure(err)
	switch {
	case x.dialErr != nil:
		res.Output = fmt.Sprintf("error: failed to connect service at %q: %v", u.Host, err)
	case errors.Is(context.Cause(x.ctx), errTimeout):
		res.Output = fmt.Sprintf("timeout: health rpc did not complete within %v", timeout)
	default:
		res.Output = fmt.Sprintf("error: health rpc probe failed: %v", err)
	}
	return res
}
