package web_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/web"
)

// ask makes a request as a client in another language would. Headers come in pairs.
func ask(h http.Handler, request, body string, headers ...string) *httptest.ResponseRecorder {
	method, target, _ := strings.Cut(request, " ")
	r := httptest.NewRequest(method, target, strings.NewReader(body))
	r.Header.Set("Authorization", "Bearer "+token)
	r.Header.Set("Content-Type", "application/json; charset=utf-8")
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	w := httptest.NewRecorder()
	h.ServeHTTP(w, r)
	return w
}

func TestHandlerSpeaksTheProtocol(t *testing.T) {
	const (
		pod     = `{"metadata":{"name":"web","namespace":"shop"}}`
		updated = `{"metadata":{"name":"web","namespace":"shop","labels":{"a":"b"}},"spec":{"containers":null},"status":{"phase":"Running"}}`
		newer   = `{"metadata":{"name":"web","namespace":"shop"},"spec":{"containers":[{"sandbox":true}]}}`
	)
	h := handlerOf(t, newMemory())
	for _, step := range []struct {
		request, body string
		status        int
		answer        string
	}{
		{"GET /getPods", "", 200, "[]"},
		{"POST /createPod", newer, 422, "spec.containers[0].sandbox: this broker does not know the field, and would run the pod without it; remove it or update the broker"},
		{"POST /createPod", `{"metadata":{"name":"web","namespace":"shop","clusterName":"old"}}`, 200, ""},
		{"PUT /updatePod", updated, 200, ""},
		{"GET /getPod?namespace=shop&name=web", "", 200, updated},
		{"GET /getPod?namespace=other&name=web", "", 404, "no pod web"},
		{"GET /getPodStatus?namespace=shop&name=web", "", 200, `{"phase":"Running"}`},
		{"GET /getPods", "", 200, "[" + updated + "]"},
		{"GET /getContainerLogs?namespace=shop&podName=web&containerName=app&tail=7", "", 200, "shop|web|app|7\xff"},
		{"GET /getContainerLogs?namespace=shop&podName=web&containerName=app&tail=-1", "", 200, "shop|web|app|0\xff"},
		{"GET /getContainerLogs?namespace=shop&podName=web&containerName=app", "", 200, "shop|web|app|0\xff"},
		{"GET /capacity", "", 200, `{"cpu":"20"}`},
		{"GET /nodeConditions", "", 200, `[{"type":"Ready","status":"True","lastHeartbeatTime":null,"lastTransitionTime":null}]`},
		{"GET /nodeAddresses", "", 200, "[]"},
		{"DELETE /deletePod", newer, 200, ""},
		{"DELETE /deletePod", pod, 404, "no pod web"},

		{"GET /getPod?namespace=shop", "", 400, "the parameter name is missing"},
		{"GET /getContainerLogs?namespace=a&podName=b&containerName=c&tail=x", "", 400, "the parameter tail must be a whole number"},
		{"POST /createPod", "", 400, "the body is not a pod: not one JSON value"},
		{"POST /createPod", "null", 400, "metadata.name: missing"},
		{"GET /deletePod", pod, 405, "deletePod takes DELETE"},
		{"GET /v1/getPod?namespace=shop&name=web", "", 400, "the broker protocol has no such call; check the path of the broker's URL"},
	} {
		got := ask(h, step.request, step.body)
		assert.Equal(t, step.status, got.Code, step.request)
		// Before v0.34, k8s.io/apimachinery writes a time that is not set.
		answer := strings.ReplaceAll(got.Body.String(), `"creationTimestamp":null,`, "")
		assert.Equal(t, step.answer, strings.TrimSuffix(answer, "\n"), step.request)
	}
	for _, mediaType := range []string{"", "application/x-www-form-urlencoded"} {
		assert.Equal(t, http.StatusOK, ask(h, "POST /createPod", pod, "Content-Type", mediaType).Code, "the protocol names no media type")
	}
}

func TestAWebPageCannotUseAnAnonymousHandler(t *testing.T) {
	m := newMemory()
	open, err := web.Handler(m, web.HandlerOptions{AllowAnonymous: true})
	require.NoError(t, err)
	for header, value := range map[string]string{"Origin": "https://example.com", "Sec-Fetch-Site": "cross-site"} {
		assert.Equal(t, http.StatusForbidden, ask(open, "POST /createPod", `{"metadata":{"name":"web"}}`, header, value).Code, header)
	}
	assert.Empty(t, m.starts)
}

func TestHandlerNeedsAToken(t *testing.T) {
	for _, opts := range []web.HandlerOptions{{}, {Token: token, AllowAnonymous: true}, {Token: "a b"}, {Token: token, MaxRequestBytes: -1}} {
		_, err := web.Handler(newMemory(), opts)
		assert.ErrorIs(t, err, podbridge.ErrInvalid, "%v", opts)
	}

	m := newMemory()
	address := serve(t, handlerOf(t, m))
	for _, wrong := range []string{"", token + "x", token[1:]} {
		for call, err := range errorsOfEveryCall(t.Context(), newClient(t, web.Config{URL: address, Token: wrong})) {
			assert.ErrorIs(t, err, podbridge.ErrDenied, call)
		}
	}
	assert.Empty(t, m.starts)
	for header, want := range map[string]int{"bearer " + token: 200, "Basic " + token: 401, token: 401, "Bearer": 401} {
		assert.Equal(t, want, ask(handlerOf(t, m), "GET /getPods", "", "Authorization", header).Code, header)
	}

	open, err := web.Handler(m, web.HandlerOptions{AllowAnonymous: true})
	require.NoError(t, err)
	assert.Equal(t, http.StatusOK, ask(open, "GET /getPods", "", "Authorization", "").Code)
}

func TestHandlerBoundsRequests(t *testing.T) {
	const pod = `{"metadata":{"name":"web"}}`
	for limit, size := range map[int64]int{0: 16 << 20, 100: 100} {
		h, err := web.Handler(newMemory(), web.HandlerOptions{Token: token, MaxRequestBytes: limit})
		require.NoError(t, err)
		got := ask(h, "POST /createPod", pod+strings.Repeat(" ", size-len(pod)+1))
		assert.Equal(t, http.StatusRequestEntityTooLarge, got.Code)
		assert.Contains(t, got.Body.String(), fmt.Sprintf("limit of %d bytes", size))
		assert.Equal(t, http.StatusOK, ask(h, "POST /createPod", pod+strings.Repeat(" ", min(size, 1<<20)-len(pod))).Code)
	}
}

// The errors of virtual-kubelet's errdefs.
type (
	notFound     struct{ error }
	invalidInput struct{ error }
)

func (notFound) NotFound() bool         { return true }
func (invalidInput) InvalidInput() bool { return true }

func TestKindsOfErrorCrossTheWire(t *testing.T) {
	cause := errors.New("the reason")
	want := map[error]podbridge.Kind{cause: podbridge.ErrTransient, invalidInput{cause}: podbridge.ErrInvalid}
	for _, kind := range []podbridge.Kind{
		podbridge.ErrInvalid, podbridge.ErrUnsupported, podbridge.ErrNoCapacity, podbridge.ErrTransient,
		podbridge.ErrDenied, podbridge.ErrRefused, podbridge.ErrMissingReference,
	} {
		want[podbridge.Errorf(kind, "%w", cause)] = kind
	}
	for sent, kind := range want {
		err := clientOf(t, handlerOf(t, &memory{fail: sent})).CreatePod(t.Context(), newPod("web"))
		assert.Equal(t, kind, podbridge.KindOf(err))
		assert.ErrorContains(t, err, "the reason")
	}
	assert.Equal(t, http.StatusNotFound, ask(handlerOf(t, &memory{fail: fmt.Errorf("%w", notFound{cause})}), "GET /getPods", "").Code)

	busy := &podbridge.Error{Kind: podbridge.ErrTransient, RetryAfter: time.Hour - time.Millisecond}
	_, err := clientOf(t, handlerOf(t, &memory{fail: busy})).GetPods(t.Context())
	require.ErrorAs(t, err, &busy)
	assert.Equal(t, time.Hour, busy.RetryAfter)
}

// older has only the lifecycle methods, and says "not found" with nil.
type older struct{ web.Provider }

func (older) GetPod(context.Context, string, string) (*v1.Pod, error) { return nil, nil }

func TestHandlerServesAnyProvider(t *testing.T) {
	want := map[string]podbridge.Kind{
		"getPod": podbridge.ErrNotFound, "getContainerLogs": podbridge.ErrUnsupported, "capacity": podbridge.ErrUnsupported,
		"nodeConditions": podbridge.ErrUnsupported, "nodeAddresses": podbridge.ErrUnsupported,
	}
	for call, err := range errorsOfEveryCall(t.Context(), clientOf(t, handlerOf(t, older{newMemory()}))) {
		assert.Equal(t, want[call], podbridge.KindOf(err), call)
	}
}

func TestBrokersChainBelowAPrefix(t *testing.T) {
	inner := clientOf(t, handlerOf(t, newMemory()))
	address := serve(t, http.StripPrefix("/nodes/a", handlerOf(t, inner)))
	for call, err := range errorsOfEveryCall(t.Context(), newClient(t, web.Config{URL: address + "/nodes/a", Token: token})) {
		assert.NoError(t, err, call)
	}
}

func TestLogs(t *testing.T) {
	read := func(m *memory, pod string, opts backend.LogOptions) (string, error) {
		log, err := clientOf(t, handlerOf(t, m)).Logs(t.Context(), "shop", pod, "app", opts)
		if err != nil {
			return "", err
		}
		defer log.Close()
		text, err := io.ReadAll(log)
		return string(text), err
	}
	text, err := read(newMemory(), "a&tail=9 #%é", backend.LogOptions{Tail: 2})
	require.NoError(t, err)
	assert.Equal(t, "shop|a&tail=9 #%é|app|2\xff\n", text)

	text, err = read(newMemory(), "web", backend.LogOptions{LimitBytes: 6})
	require.NoError(t, err)
	assert.Equal(t, "shop|w", text)

	long := strings.Repeat("a line\n", 1<<19)
	text, err = read(&memory{log: strings.NewReader(long)}, "web", backend.LogOptions{})
	require.NoError(t, err)
	assert.Len(t, text, len(long))

	for _, start := range []string{"", "short", long} {
		_, err = read(&memory{log: io.MultiReader(strings.NewReader(start), iotest.ErrReader(io.ErrClosedPipe))}, "web", backend.LogOptions{})
		assert.ErrorIs(t, err, podbridge.ErrTransient, "a log that broke off after %d bytes must not pass for a whole one", len(start))
	}
}
