// Package httpx holds what all HTTP clients of the library share: bounded bodies,
// and the sorting of failures into error kinds.
package httpx

import (
	"context"
	"crypto/tls"
	"errors"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
)

// maxDetail bounds the server's text in an error.
const maxDetail = 1024

// KindOfStatus returns the usual meaning of a failing HTTP status.
func KindOfStatus(code int) podbridge.Kind {
	switch code {
	case http.StatusNotFound, http.StatusGone:
		return podbridge.ErrNotFound
	case http.StatusUnauthorized, http.StatusForbidden:
		return podbridge.ErrDenied
	case http.StatusNotImplemented, http.StatusMethodNotAllowed:
		return podbridge.ErrUnsupported
	case http.StatusRequestTimeout, http.StatusTooEarly, http.StatusTooManyRequests:
		return podbridge.ErrTransient
	case http.StatusInsufficientStorage:
		return podbridge.ErrNoCapacity
	}
	if code >= http.StatusInternalServerError {
		return podbridge.ErrTransient
	}
	return podbridge.ErrInvalid
}

// StatusError returns the error for a failing answer to the named operation. Detail
// is the server's own text, which the caller has scrubbed.
func StatusError(op string, code int, header http.Header, detail string) *podbridge.Error {
	message := op + ": HTTP " + strconv.Itoa(code)
	detail = strings.TrimSpace(detail)
	if len(detail) > maxDetail {
		detail = strings.ToValidUTF8(detail[:maxDetail], "") + "..."
	}
	if detail != "" {
		message += ": " + detail
	}
	err := &podbridge.Error{Kind: KindOfStatus(code), Message: message, RetryAfter: RetryAfter(header)}
	if code == http.StatusTooManyRequests {
		err.Reason = backend.ReasonThrottled
	}
	return err
}

// RetryAfter returns the delay that a Retry-After header asks for, or 0.
func RetryAfter(header http.Header) time.Duration {
	value := header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(value, 10, 31); err == nil {
		return time.Duration(seconds) * time.Second
	}
	if when, err := http.ParseTime(value); err == nil {
		return max(0, time.Until(when))
	}
	return 0
}

// TransportError returns the error for a call that got no whole answer. It leaves
// the URL out, of the text and of the chain. An untrusted certificate is ErrDenied,
// an error that has a kind keeps it, and all else is ErrTransient.
func TransportError(op string, err error) *podbridge.Error {
	for {
		var outer *url.Error
		if !errors.As(err, &outer) {
			break
		}
		err = outer.Err
	}
	kind := podbridge.KindOf(err)
	switch {
	case errors.As(err, new(*tls.CertificateVerificationError)):
		kind = podbridge.ErrDenied
	case errors.Is(err, http.ErrSchemeMismatch):
		kind = podbridge.ErrInvalid
	case kind == "" || errors.Is(err, context.Canceled):
		kind = podbridge.ErrTransient
	}
	return podbridge.Errorf(kind, "%s: %w", op, err)
}

// NoRedirects is an http.Client's CheckRedirect that follows none, so that a request
// and its credentials reach no host but the one they were meant for.
func NoRedirects(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
