package web_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/web"
)

func TestConfigFromEnv(t *testing.T) {
	env := map[string]string{}
	getenv := func(name string) string { return env[name] }
	_, err := web.ConfigFromEnv(getenv)
	require.ErrorContains(t, err, "WEB_ENDPOINT_URL must be")

	env["WEB_ENDPOINT_URL"], env["WEB_ENDPOINT_TOKEN"] = "https://broker.example.com/a", token+"\n"
	cfg, err := web.ConfigFromEnv(getenv)
	require.NoError(t, err)
	assert.Equal(t, web.Config{URL: "https://broker.example.com/a", Token: token}, cfg)
}

func TestBadConfigs(t *testing.T) {
	for _, cfg := range []web.Config{
		{}, {URL: "localhost:3000"}, {URL: "ftp://localhost"}, {URL: "http://"}, {URL: "http://me:hunter2@localhost:port"},
		{URL: "http://localhost", Token: "hunter2\n"}, {URL: "http://me:hunter2@localhost", Token: token},
	} {
		_, err := web.New(cfg)
		require.ErrorIs(t, err, podbridge.ErrInvalid)
		assert.NotContains(t, fmt.Sprint(err, cfg), "hunter2")
	}
}

// New contacts no one, so these addresses are only text.
func TestCredentialsNeverCrossTheNetworkUnencrypted(t *testing.T) {
	for host, loopback := range map[string]bool{
		"127.0.0.1:3000": true, "127.8.0.1": true, "[::1]:3000": true, "LocalHost:3000": true,
		"broker.example.com": false, "192.0.2.1:3000": false, "[2001:db8::1]": false, "0.0.0.0": false,
		"localhost.example.com": false, "127.0.0.1.example.com": false,
	} {
		for _, cfg := range []web.Config{{URL: "http://" + host, Token: "hunter2"}, {URL: "HTTP://me:hunter2@" + host}} {
			_, err := web.New(cfg)
			if loopback {
				require.NoError(t, err, host)
				continue
			}
			require.ErrorIs(t, err, podbridge.ErrInvalid, host)
			require.ErrorContains(t, err, "https://")
			assert.NotContains(t, err.Error(), "hunter2")
		}
		for _, cfg := range []web.Config{{URL: "https://" + host, Token: "hunter2"}, {URL: "http://" + host}} {
			_, err := web.New(cfg)
			require.NoError(t, err, host)
		}
	}
}

func TestNoPodIsSentWithoutTheLease(t *testing.T) {
	var requests atomic.Int32
	url := serve(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		requests.Add(1)
		w.WriteHeader(http.StatusServiceUnavailable)
	}))
	client := newClient(t, web.Config{URL: url, Retry: backend.RetryPolicy{Attempts: 3, MinDelay: time.Millisecond}})
	// The Lease runs out between the first try and the second.
	lost := errors.New("the Lease has run out")
	ctx := backend.WithLease(t.Context(), func() error {
		if requests.Load() > 0 {
			return lost
		}
		return nil
	})
	for _, send := range []func(context.Context, *v1.Pod) error{client.CreatePod, client.UpdatePod, client.DeletePod} {
		require.ErrorIs(t, send(ctx, newPod("web")), lost)
	}
	assert.EqualValues(t, 1, requests.Load())
}

func TestSettingsPrintNoSecret(t *testing.T) {
	withToken, withUser := web.Config{URL: "http://localhost", Token: "hunter2"}, web.Config{URL: "http://me:hunter2@localhost?key=hunter2"}
	for _, value := range []any{
		withToken, &withUser, newClient(t, withToken), *newClient(t, withToken), newClient(t, withUser).Watch(web.WatchOptions{}),
		web.HandlerOptions{Token: "hunter2"},
	} {
		for _, verb := range []string{"%v", "%+v", "%#v", "%s", "%q", "%d"} {
			assert.NotContains(t, fmt.Sprintf(verb, value), "hunter2", verb)
		}
		data, err := json.Marshal(value)
		require.NoError(t, err)
		assert.NotContains(t, string(data), "hunter2")
	}
}

func TestErrorsHoldNoSecretThatTheBrokerEchoes(t *testing.T) {
	echo := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		http.Error(w, fmt.Sprintf("%s %s %s", r.RequestURI, r.Header.Get("Authorization"), body), http.StatusBadRequest)
	}))
	const basic = "bWU6aHVudGVyMg" // me:hunter2
	for _, cfg := range []web.Config{
		{URL: echo, Token: "hunter2"}, {URL: strings.Replace(echo, "//", "//me:hunter2@", 1)}, {URL: echo + "?key=hunter2"},
	} {
		for call, err := range errorsOfEveryCall(t.Context(), newClient(t, cfg)) {
			require.ErrorContains(t, err, "/"+call)
			assert.Contains(t, err.Error(), "[redacted]")
			assert.NotRegexp(t, "hunter2|pa55|"+basic, err.Error())
		}
	}

	long := newPod("web")
	long.Spec.Containers[0].Env[0].Value = strings.Repeat("pa55", 1<<15)
	assert.EqualError(t, newClient(t, web.Config{URL: echo}).CreatePod(t.Context(), long),
		"web: createPod: HTTP 400: the answer is too long to show")
}
