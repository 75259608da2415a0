package web_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/web"
)

func TestClientSpeaksTheProtocolBelowItsBasePath(t *testing.T) {
	podJSON, err := json.Marshal(newPod("web"))
	require.NoError(t, err)
	for base, prefix := range map[string]string{"": "", "/": "", "/v1/node%2Fa": "/v1/node%2Fa", "/v1/": "/v1"} {
		heard := make(chan string, 10)
		address := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			heard <- strings.TrimSpace(fmt.Sprintf("%s %s %s %s", r.Method, r.RequestURI, r.Header.Get("Content-Type"), body))
			assert.Equal(t, "Bearer "+token, r.Header.Get("Authorization"))
			w.WriteHeader(http.StatusTeapot)
		}))
		errorsOfEveryCall(t.Context(), newClient(t, web.Config{URL: address + base, Token: token}))
		for _, want := range []string{
			"POST ~/createPod application/json " + string(podJSON),
			"PUT ~/updatePod application/json " + string(podJSON),
			"GET ~/getPod?name=web&namespace=shop",
			"GET ~/getPodStatus?name=web&namespace=shop",
			"GET ~/getPods",
			"GET ~/getContainerLogs?containerName=app&namespace=shop&podName=web&tail=5",
			"GET ~/capacity", "GET ~/nodeConditions", "GET ~/nodeAddresses",
			"DELETE ~/deletePod application/json " + string(podJSON),
		} {
			assert.Equal(t, strings.Replace(want, "~", prefix, 1), <-heard)
		}
	}
}

func TestAnySuccessStatusIsSuccess(t *testing.T) {
	for _, status := range []int{http.StatusCreated, http.StatusAccepted, http.StatusNoContent} {
		assert.NoError(t, clientOf(t, answering(status, "")).CreatePod(t.Context(), newPod("web")))
	}
}

func TestNotFoundIsOnlyForPods(t *testing.T) {
	for call, err := range errorsOfEveryCall(t.Context(), clientOf(t, http.NotFoundHandler())) {
		ofPod := slices.Contains([]string{"updatePod", "deletePod", "getPod", "getPodStatus", "getContainerLogs"}, call)
		asKubeletAsks, ok := err.(interface{ NotFound() bool }) // virtual-kubelet does not unwrap.
		require.True(t, ok, call)
		assert.Equal(t, ofPod, asKubeletAsks.NotFound(), call)
		if !ofPod {
			assert.ErrorContains(t, err, "check the path of the broker's URL")
		}
	}
}

func TestARetrySendsTheBodyAgain(t *testing.T) {
	m := newMemory()
	broker := handlerOf(t, m)
	var calls atomic.Int32
	c := clientOf(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if calls.Add(1) == 3 {
			broker.ServeHTTP(w, r)
			return
		}
		_, _ = io.Copy(io.Discard, r.Body)
		panic(http.ErrAbortHandler)
	}))
	require.NoError(t, c.CreatePod(t.Context(), newPod("web")))
	held, err := m.GetPod(t.Context(), "shop", "web")
	require.NoError(t, err)
	assert.Equal(t, newPod("web").Spec, held.Spec)
}

func TestAPodIsSentForLongerThanAQuestionIsAsked(t *testing.T) {
	var calls atomic.Int32
	c := newClient(t, web.Config{
		Retry: backend.RetryPolicy{MaxDelay: time.Millisecond},
		URL: serve(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			if calls.Add(1) < 50 {
				w.WriteHeader(http.StatusBadGateway)
			}
		})),
	})
	_, err := c.GetPods(t.Context())
	require.ErrorIs(t, err, podbridge.ErrTransient)
	assert.EqualValues(t, 5, calls.Load())
	assert.NoError(t, c.CreatePod(t.Context(), newPod("web")))
}

func TestAPodThatTheBrokerKeepsFailingOnIsGivenUp(t *testing.T) {
	for attempts, want := range map[int]int{0: 5, 8: 8} {
		var calls atomic.Int32
		c := newClient(t, web.Config{
			Retry: backend.RetryPolicy{Attempts: attempts, MaxDelay: time.Millisecond},
			URL: serve(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				calls.Add(1)
				http.Error(w, "no such image", http.StatusInternalServerError)
			})),
		})
		err := c.CreatePod(t.Context(), newPod("web"))
		require.ErrorIs(t, err, podbridge.ErrTransient)
		assert.EqualError(t, err, "web: createPod: HTTP 500: no such image")
		assert.EqualValues(t, want, calls.Load())
	}
}

func TestRetriesEndWithTheContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	c := newClient(t, web.Config{
		Retry: backend.RetryPolicy{MinDelay: time.Hour},
		URL: serve(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			defer cancel()
			w.WriteHeader(http.StatusServiceUnavailable)
		})),
	})
	for call, err := range errorsOfEveryCall(ctx, c) {
		assert.ErrorIs(t, err, context.Canceled, call)
	}
}

func TestASilentBrokerTimesOut(t *testing.T) {
	c := newClient(t, web.Config{
		Retry: backend.RetryPolicy{Attempts: 1, Timeout: 10 * time.Millisecond},
		URL: serve(t, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			<-r.Context().Done()
		})),
	})
	for call, err := range errorsOfEveryCall(t.Context(), c) {
		assert.ErrorIs(t, err, podbridge.ErrTransient, call)
		assert.ErrorIs(t, err, context.DeadlineExceeded, call)
	}
}

func TestAConflictIsSuccessOnlyForTheSamePod(t *testing.T) {
	held, err := json.Marshal(newPod("web"))
	require.NoError(t, err)
	mux := http.NewServeMux()
	mux.Handle("/createPod", answering(http.StatusConflict, "it exists"))
	mux.Handle("/getPod", answering(http.StatusOK, string(held)))
	c := clientOf(t, mux)
	require.NoError(t, c.CreatePod(t.Context(), newPod("web")))

	namesake := newPod("web")
	namesake.UID = "another"
	assert.EqualError(t, c.CreatePod(t.Context(), namesake), "web: createPod: HTTP 409: it exists")
}

func TestTenThousandPodsArriveWhole(t *testing.T) {
	m := newMemory()
	for i := range 10_000 {
		require.NoError(t, m.CreatePod(t.Context(), newPod(fmt.Sprint("pod-", i))))
	}
	pods, err := newClient(t, web.Config{URL: serve(t, handlerOf(t, m)), Token: token}).GetPods(t.Context())
	require.NoError(t, err)
	require.Len(t, pods, 10_000)
	for _, pod := range pods {
		require.Equal(t, m.pods["shop/"+pod.Name], pod)
	}
}

func TestADamagedAnswerIsAnError(t *testing.T) {
	for _, body := range []string{"", "<html>", `[{"metadata":{"name":"a"}}`, "[null]", "[{}]", `{"error":"oops"}`, "[] []"} {
		c := clientOf(t, answering(http.StatusOK, body))
		pods, err := c.GetPods(t.Context())
		assert.ErrorIs(t, err, podbridge.ErrTransient, body)
		assert.Nil(t, pods)
	}
	for _, body := range []string{"", "null", "{}", `{"metadata":{"name":"other"}}`, `{"metadata":{"name":"web","namespace":"other"}}`} {
		pod, err := clientOf(t, answering(http.StatusOK, body)).GetPod(t.Context(), "shop", "web")
		assert.ErrorIs(t, err, podbridge.ErrTransient, body)
		assert.Nil(t, pod)
	}
}

func TestNullIsAnEmptyList(t *testing.T) {
	pods, err := clientOf(t, answering(http.StatusOK, "null\n")).GetPods(t.Context())
	require.NoError(t, err)
	assert.Empty(t, pods)
}

func TestABrokerThatIsDownGivesErrors(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	defer server.Close()
	for call, err := range errorsOfEveryCall(t.Context(), newClient(t, web.Config{URL: server.URL, Retry: quick})) {
		assert.ErrorIs(t, err, podbridge.ErrTransient, call)
		assert.ErrorContains(t, err, "web: "+call+": ")
	}
}

// countingTransport counts the answers whose bodies are still open.
type countingTransport struct{ open, total atomic.Int32 }

func (c *countingTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	resp, err := http.DefaultTransport.RoundTrip(r)
	if err == nil {
		c.open.Add(1)
		c.total.Add(1)
		resp.Body = countedBody{resp.Body, c}
	}
	return resp, err
}

type countedBody struct {
	io.ReadCloser
	owner *countingTransport
}

func (b countedBody) Close() error {
	b.owner.open.Add(-1)
	return b.ReadCloser.Close()
}

func TestEveryBodyIsClosed(t *testing.T) {
	for _, broker := range []http.Handler{
		handlerOf(t, newMemory()), answering(http.StatusOK, "junk"), answering(http.StatusNotFound, "no"), answering(http.StatusBadGateway, "oops"),
	} {
		var transport countingTransport
		errorsOfEveryCall(t.Context(), newClient(t, web.Config{
			URL: serve(t, broker), Token: token, Retry: quick, HTTPClient: &http.Client{Transport: &transport},
		}))
		assert.GreaterOrEqual(t, transport.total.Load(), int32(10))
		assert.Zero(t, transport.open.Load())
	}
}

func TestRedirectsAreNotFollowed(t *testing.T) {
	elsewhere := serve(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the redirect was followed") }))
	for call, err := range errorsOfEveryCall(t.Context(), clientOf(t, http.RedirectHandler(elsewhere, http.StatusTemporaryRedirect))) {
		assert.ErrorIs(t, err, podbridge.ErrInvalid, call)
	}
}

func TestWhatTheProtocolLacksIsUnsupported(t *testing.T) {
	c := clientOf(t, handlerOf(t, newMemory()))
	_, err := c.Exec(t.Context(), "shop", "web", "app", []string{"true"}, backend.Streams{})
	require.ErrorIs(t, err, podbridge.ErrUnsupported)
	for _, opts := range []backend.LogOptions{{Follow: true}, {Previous: true}, {Timestamps: true}, {Since: time.Unix(1, 0)}} {
		_, err := c.Logs(t.Context(), "shop", "web", "app", opts)
		assert.ErrorIs(t, err, podbridge.ErrUnsupported)
	}
}
