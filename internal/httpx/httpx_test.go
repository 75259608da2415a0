package httpx

import (
	"crypto/tls"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podbridge/podbridge"
)

func TestStatusError(t *testing.T) {
	for code, want := range map[int]podbridge.Kind{
		400: podbridge.ErrInvalid, 401: podbridge.ErrDenied, 404: podbridge.ErrNotFound, 429: podbridge.ErrTransient,
		501: podbridge.ErrUnsupported, 503: podbridge.ErrTransient, 507: podbridge.ErrNoCapacity,
	} {
		assert.Equal(t, want, StatusError("get", code, nil, "").Kind, code)
	}
	err := StatusError("get", 429, http.Header{"Retry-After": {"7"}}, strings.Repeat("x", 5000))
	assert.Equal(t, 7*time.Second, err.RetryAfter)
	assert.Equal(t, "get: HTTP 429: "+strings.Repeat("x", maxDetail)+"...", err.Error())
}

func TestRetryAfterThatAsksForNoDelay(t *testing.T) {
	for _, value := range []string{"", "-1", "soon", "99999999999999999999", "Mon, 02 Jan 2006 15:04:05 GMT"} {
		assert.Zero(t, RetryAfter(http.Header{"Retry-After": {value}}), value)
	}
}

func TestTransportErrorLeavesTheURLOut(t *testing.T) {
	at := func(err error) error { return &url.Error{Op: "Get", URL: "http://host/?token=hunter2", Err: err} }
	err := TransportError("list", at(io.EOF))
	require.EqualError(t, err, "list: EOF")
	assert.Equal(t, podbridge.ErrTransient, err.Kind)
	assert.Equal(t, podbridge.ErrDenied, TransportError("list", at(&tls.CertificateVerificationError{Err: io.EOF})).Kind)
}

func TestBodiesAreWholeOrAnError(t *testing.T) {
	data, err := io.ReadAll(Limit(io.NopCloser(strings.NewReader("1234")), 4))
	require.NoError(t, err)
	assert.Equal(t, "1234", string(data))
	_, err = io.ReadAll(Limit(io.NopCloser(strings.NewReader("12345")), 4))
	require.ErrorIs(t, err, podbridge.ErrInvalid)

	_, err = ReadBody("list", &http.Response{Body: http.NoBody, ContentLength: MaxBody + 1})
	require.ErrorIs(t, err, podbridge.ErrInvalid)
	_, err = ReadBody("list", &http.Response{Body: io.NopCloser(iotest.ErrReader(io.ErrUnexpectedEOF))})
	require.ErrorIs(t, err, podbridge.ErrTransient)

	for _, text := range []string{"", " null", `["hunter2"`, `{}`} {
		_, err := Decode[[]string]("list", []byte(text))
		require.ErrorIs(t, err, podbridge.ErrTransient, text)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}
