package prober

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/podbridge/podbridge/plan"
)

// The health service has one call, with one field each way. It is spoken here over
// net/http, since gRPC's library and protobuf would add megabytes to every importer.
const (
	grpcHealthPath = "/grpc.health.v1.Health/Check"
	// A message follows a byte that says whether it is compressed, and four with its length.
	grpcPrefix = 5
	// The tags of the request's service, a string, and of the response's status, a varint.
	tagService, tagStatus = 0x0a, 0x08
	grpcUnimplemented     = "12"
)

var servingStatuses = map[uint64]string{0: "UNKNOWN", 1: "SERVING", 2: "NOT_SERVING", 3: "SERVICE_UNKNOWN"}

func (t Target) grpcCheck(ctx context.Context, a *plan.GRPCAction, timeout time.Duration) Result {
	x := t.exchange(ctx, "", true, timeout)
	defer x.close()
	u := x.url(a.TLS.Value, a.Port, grpcHealthPath)
	body := healthRequest(a.Service.Value)
	req := &http.Request{
		Method: http.MethodPost, URL: u, Body: io.NopCloser(bytes.NewReader(body)), ContentLength: int64(len(body)),
		Header: http.Header{"Content-Type": {"application/grpc"}, "Te": {"trailers"}, "User-Agent": {"kube-probe/" + kubeletVersion}},
	}
	resp, err := x.RoundTrip(req.WithContext(x.ctx))
	if err == nil {
		defer resp.Body.Close()
		body, err = io.ReadAll(io.LimitReader(resp.Body, maxOutput))
	}
	if err == nil {
		return healthResult(resp, body)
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

func healthRequest(service string) []byte {
	framed := make([]byte, grpcPrefix)
	if service != "" {
		framed = binary.AppendUvarint(append(framed, tagService), uint64(len(service)))
		framed = append(framed, service...)
	}
	binary.BigEndian.PutUint32(framed[1:], uint32(len(framed)-grpcPrefix))
	return framed
}

func healthResult(resp *http.Response, body []byte) Result {
	fail := func(format string, args ...any) Result {
		return Result{Outcome: Failed, Output: fmt.Sprintf(format, args...)}
	}
	// A call that fails at once has its trailers among the headers.
	trailer := func(name string) string { return cmp.Or(resp.Trailer.Get(name), resp.Header.Get(name)) }
	code, message := trailer("Grpc-Status"), trailer("Grpc-Message")
	if unescaped, err := url.PathUnescape(message); err == nil {
		message = unescaped
	}
	switch {
	case code == grpcUnimplemented:
		return fail("error: this server does not implement the grpc health protocol (grpc.health.v1.Health): %s", message)
	case code == "":
		return fail("error: health rpc probe failed: the answer, with HTTP status %d, is not gRPC", resp.StatusCode)
	case code != "0":
		return fail("error: health rpc probe failed: rpc error: code = %s desc = %s", code, message)
	case len(body) < grpcPrefix || body[0] != 0:
		return fail("error: health rpc probe failed: the answer has no plain message")
	}
	// A status of 0 is left out of the message.
	var serving uint64
	if field, ok := bytes.CutPrefix(body[grpcPrefix:], []byte{tagStatus}); ok {
		serving, _ = binary.Uvarint(field)
	}
	if name := cmp.Or(servingStatuses[serving], strconv.FormatUint(serving, 10)); name != "SERVING" {
		return fail("service unhealthy (responded with %q)", name)
	}
	return Result{}
}
