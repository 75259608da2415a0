// Package grpchealth makes and reads the one call of gRPC's health service, which has one field
// each way. It does so over net/http, since gRPC's library and protobuf would add megabytes to
// every importer.
package grpchealth

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
)

const (
	// Path is the path of the call.
	Path = "/grpc.health.v1.Health/Check"
	// A message follows a byte that says whether it is compressed, and four with its length.
	grpcPrefix = 5
	// The tags of the request's service, a string, and of the response's status, a varint.
	tagService, tagStatus = 0x0a, 0x08
	grpcUnimplemented     = "12"
)

var servingStatuses = map[uint64]string{0: "UNKNOWN", 1: "SERVING", 2: "NOT_SERVING", 3: "SERVICE_UNKNOWN"}

// NewRequest returns the call for a service, which may be empty. It must be sent in HTTP/2.
func NewRequest(u *url.URL, service string) *http.Request {
	framed := make([]byte, grpcPrefix)
	if service != "" {
		framed = binary.AppendUvarint(append(framed, tagService), uint64(len(service)))
		framed = append(framed, service...)
	}
	binary.BigEndian.PutUint32(framed[1:], uint32(len(framed)-grpcPrefix))
	return &http.Request{
		Method: http.MethodPost, URL: u, Body: io.NopCloser(bytes.NewReader(framed)), ContentLength: int64(len(framed)),
		Header: http.Header{"Content-Type": {"application/grpc"}, "Te": {"trailers"}},
	}
}

// Check returns nil if the answer says that the service is serving, and otherwise what a kubelet
// says. The caller has read the body, so that the trailers are there.
func Check(resp *http.Response, body []byte) error {
	// A call that fails at once has its trailers among the headers.
	trailer := func(name string) string { return cmp.Or(resp.Trailer.Get(name), resp.Header.Get(name)) }
	code, message := trailer("Grpc-Status"), trailer("Grpc-Message")
	if unescaped, err := url.PathUnescape(message); err == nil {
		message = unescaped
	}
	switch {
	case code == grpcUnimplemented:
		return fmt.Errorf("error: this server does not implement the grpc health protocol (grpc.health.v1.Health): %s", message)
	case code == "":
		return fmt.Errorf("error: health rpc probe failed: the answer, with HTTP status %d, is not gRPC", resp.StatusCode)
	case code != "0":
		return fmt.Errorf("error: health rpc probe failed: rpc error: code = %s desc = %s", code, message)
	case len(body) < grpcPrefix || body[0] != 0:
		return errors.New("error: health rpc probe failed: the answer has no plain message")
	}
	// A status of 0 is left out of the message.
	var serving uint64
	if field, ok := bytes.CutPrefix(body[grpcPrefix:], []byte{tagStatus}); ok {
		serving, _ = binary.Uvarint(field)
	}
	if name := cmp.Or(servingStatuses[serving], strconv.FormatUint(serving, 10)); name != "SERVING" {
		return fmt.Errorf("service unhealthy (responded with %q)", name)
	}
	return nil
}
