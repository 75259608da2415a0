package web

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"math"
	"net/http"
	"net/url"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/httpx"
	"github.com/podbridge/podbridge/internal/retry"
	"github.com/podbridge/podbridge/internal/scrub"
)

// Unless the policy counts attempts, a pod is sent for sendPatience, or until the broker has
// answered maxFailures times with 500. Brokers say so of a bad pod too.
const (
	sendPatience = 5 * time.Minute
	maxFailures  = 5
)

var (
	errConflict = errors.New("conflict")
	errFailed   = errors.New("internal server error")
)

// conn makes a client's requests.
type conn struct {
	base  *url.URL
	token *string // fmt shows the address.
	http  *http.Client
	retry backend.RetryPolicy
}

// A call is one request, which can be made any number of times.
type call struct {
	route
	query url.Values
	body  []byte
	pod   *v1.Pod // What the body holds.
}

// send makes a call whose body is a pod, and whose answer is only its status.
func (c *conn) send(ctx context.Context, r route, pod *v1.Pod) error {
	body, err := json.Marshal(pod)
	if err != nil || pod == nil {
		return podbridge.Errorf(podbridge.ErrInvalid, "%s: the pod is nil, or can't be written as JSON", r.op())
	}
	policy := c.retry
	if policy.Attempts == 0 {
		policy.Attempts = math.MaxInt
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, sendPatience)
		defer cancel()
	}
	var last error
	failures := 0
	err = retry.Run(ctx, policy, func(ctx context.Context) error {
		last = c.sendOnce(ctx, call{route: r, body: body, pod: pod})
		if errors.Is(last, errFailed) {
			failures++
		}
		if failures == maxFailures && c.retry.Attempts == 0 {
			return nil // No more tries.
		}
		return last
	})
	return cmp.Or(err, last)
}

func (c *conn) sendOnce(ctx context.Context, call call) error {
	if err := backend.CheckLease(ctx); err != nil {
		return podbridge.Errorf(podbridge.ErrTransient, "%s: %w", call.op(), err)
	}
	resp, err := c.do(ctx, call)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	_, _ = io.CopyN(io.Discard, resp.Body, httpx.MaxErrorBody) // Only so that the connection is kept.
	return nil
}

// get makes a call whose answer is JSON. An answer that is not valid, where valid
// is given, counts as damaged. Brokers written in Go send null for an empty list.
func get[T any](ctx context.Context, c *conn, r route, query url.Values, valid func(T) bool) (T, error) {
	value, _, err := getWithHeader(ctx, c, r, query, valid)
	return value, err
}

func getWithHeader[T any](ctx context.Context, c *conn, r route, query url.Values, valid func(T) bool) (T, http.Header, error) {
	var header http.Header
	value, err := retry.Do(ctx, c.retry, func(ctx context.Context) (T, error) {
		var value, none T
		resp, err := c.do(ctx, call{route: r, query: query}) //nolint:bodyclose // ReadBody closes it.
		if err != nil {
			return none, err
		}
		header = resp.Header
		data, err := httpx.ReadBody(r.op(), resp)
		if err == nil && string(bytes.TrimSpace(data)) != "null" {
			value, err = httpx.Decode[T](r.op(), data)
		}
		if err == nil && valid != nil && !valid(value) {
			return none, podbridge.Errorf(podbridge.ErrTransient, "%s: the answer is JSON, but not what was asked for", r.op())
		}
		return value, err
	})
	return value, header, err
}

// stream makes a call whose answer the caller reads, up to limit bytes if that is
// positive. A try's timeout covers only the wait for the answer to begin.
func (c *conn) stream(ctx context.Context, r route, query url.Values, limit int64) (io.ReadCloser, error) {
	if limit <= 0 {
		limit = math.MaxInt64
	}
	return retry.Do(ctx, c.retry, func(try context.Context) (io.ReadCloser, error) {
		reading, cancel := context.WithCancelCause(ctx)
		stop := context.AfterFunc(try, func() { cancel(try.Err()) })
		resp, err := c.do(reading, call{route: r, query: query})
		if inTime := stop(); err == nil && !inTime {
			resp.Body.Close()
			err = httpx.TransportError(r.op(), try.Err())
		}
		if err != nil {
			cancel(nil)
			return nil, err
		}
		return &stream{r, io.LimitReader(resp.Body, limit), resp.Body, cancel}, nil
	})
}

type stream struct {
	route
	from   io.Reader
	body   io.Closer
	cancel context.CancelCauseFunc
}

func (s *stream) Read(p []byte) (int, error) {
	n, err := s.from.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		return n, httpx.TransportError(s.op(), err)
	}
	return n, err
}

func (s *stream) Close() error {
	defer s.cancel(nil)
	return s.body.Close()
}

// do makes one try, and returns its answer if that is a success.
func (c *conn) do(ctx context.Context, call call) (*http.Response, error) {
	target, query := c.base.JoinPath(call.name), c.base.Query()
	maps.Copy(query, call.query)
	target.RawQuery = query.Encode()
	req, err := http.NewRequestWithContext(ctx, call.method, target.String(), bytes.NewReader(call.body))
	if err != nil {
		return nil, podbridge.Errorf(podbridge.ErrInvalid, "%s: the request can't be made", call.op())
	}
	if call.body != nil {
		req.Header.Set("Content-Type", jsonType)
	}
	if *c.token != "" {
		req.Header.Set("Authorization", "Bearer "+*c.token)
	}
	resp, err := c.http.Do(req)
	switch {
	case err != nil: // It can quote an answer that is not HTTP.
		return nil, scrub.Error(httpx.TransportError(call.op(), err), func(text string) string { return scrub.Text(text, c.secrets(nil)...) })
	case resp.StatusCode/100 != 2:
		return nil, c.failure(call, resp)
	}
	return resp, nil
}

// failure reads and closes an answer that is no success.
func (c *conn) failure(call call, resp *http.Response) error {
	detail := string(httpx.ErrorBody(resp))
	if len(detail) == httpx.MaxErrorBody { // A secret that was cut in two would not be recognised.
		detail = "the answer is too long to show"
	}
	err := httpx.StatusError(call.op(), resp.StatusCode, resp.Header, scrub.Text(detail, c.secrets(call.pod)...))
	for kind, status := range statuses {
		if status == resp.StatusCode {
			err.Kind = kind
		}
	}
	switch {
	case resp.StatusCode == http.StatusConflict:
		err.Err = errConflict
	case resp.StatusCode == http.StatusInternalServerError:
		err.Err = errFailed
	case resp.StatusCode/100 == 3:
		err.Message += "; redirects are not followed, so set the URL to the broker's own address"
	case err.Kind == podbridge.ErrNotFound && !call.ofPod:
		err.Kind = podbridge.ErrInvalid
		err.Message += "; check the path of the broker's URL"
	}
	return err
}

// secrets lists what a broker might echo and an error must not hold. A kubelet may
// have put Secrets' values in the env, and which ones they are is not known.
func (c *conn) secrets(pod *v1.Pod) []string {
	secrets := []string{*c.token}
	if password, ok := c.base.User.Password(); ok {
		secrets = append(secrets, password, c.base.User.Username()+":"+password)
	}
	for _, values := range c.base.Query() {
		secrets = append(secrets, values...)
	}
	if pod == nil {
		return secrets
	}
	containers := slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers)
	for _, ephemeral := range pod.Spec.EphemeralContainers {
		containers = append(containers, v1.Container(ephemeral.EphemeralContainerCommon))
	}
	for _, container := range containers {
		for _, env := range container.Env {
			secrets = append(secrets, env.Value)
		}
	}
	return secrets
}
