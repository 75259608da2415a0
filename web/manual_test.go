package web_test

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	localexec "github.com/podbridge/podbridge/examples/backend"
	"github.com/podbridge/podbridge/plan"
	"github.com/podbridge/podbridge/provider"
	"github.com/podbridge/podbridge/test/rig/manual"
	"github.com/podbridge/podbridge/web"
)

// A message is a request or an answer, as the manual writes it.
type message struct {
	firstLine string
	header    http.Header
	body      string
}

func parseMessage(text string) message {
	head, body, _ := strings.Cut(text, "\n\n")
	lines := strings.Split(strings.TrimSpace(head), "\n")
	m := message{lines[0], http.Header{}, strings.TrimSpace(body)}
	for _, line := range lines[1:] {
		name, value, _ := strings.Cut(line, ": ")
		m.header.Set(name, value)
	}
	return m
}

// holds reports whether a JSON value has all that the manual shows of it. A mark may be any text.
func holds(whole, shown any) bool {
	switch shown := shown.(type) {
	case map[string]any:
		object, ok := whole.(map[string]any)
		for name, value := range shown {
			ok = ok && (holds(object[name], value) || name == "mark" && object[name] != nil)
		}
		return ok
	case []any:
		list, ok := whole.([]any)
		for _, value := range shown {
			ok = ok && slices.ContainsFunc(list, func(item any) bool { return holds(item, value) })
		}
		return ok && (len(shown) > 0 || len(list) == 0)
	}
	return whole == shown
}

func TestTheManualsExchange(t *testing.T) {
	p, err := provider.New(localexec.Runtime{Node: "n", Sandboxes: new(sync.Map)}, provider.Config{Node: plan.Node{Name: "n"}, PollInterval: 20 * time.Millisecond})
	require.NoError(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { _ = p.Run(ctx) })
	defer running.Wait()
	defer cancel()
	handler, err := web.Handler(p, web.HandlerOptions{Token: "example-token"})
	require.NoError(t, err)
	url, mark := serve(t, handler), ""

	for _, block := range manual.Blocks(t, "http") {
		sent, received, found := strings.Cut(block.Text, "\nHTTP/1.1 ")
		require.True(t, found, "%s has no answer", block)
		request, answer := parseMessage(sent), parseMessage("HTTP/1.1 "+received)
		words := strings.Fields(request.firstLine)
		// The pod starts and stops in its own time.
		require.EventuallyWithT(t, func(t *assert.CollectT) {
			req, err := http.NewRequestWithContext(ctx, words[0], url+strings.Replace(words[1], "mark-1", mark, 1), strings.NewReader(request.body))
			require.NoError(t, err)
			req.Header = request.header
			resp, err := http.DefaultClient.Do(req)
			require.NoError(t, err)
			defer resp.Body.Close()
			body, err := io.ReadAll(resp.Body)
			require.NoError(t, err)

			require.Equal(t, answer.firstLine, resp.Proto+" "+resp.Status)
			if answer.header.Get("Podbridge-Mark") != "" {
				mark = resp.Header.Get("Podbridge-Mark")
				require.NotEmpty(t, mark)
			}
			if kind := answer.header.Get("Content-Type"); kind != "" {
				require.Equal(t, kind, resp.Header.Get("Content-Type"))
				var whole, shown any
				require.NoError(t, json.Unmarshal(body, &whole))
				require.NoError(t, json.Unmarshal([]byte(answer.body), &shown))
				require.True(t, holds(whole, shown), "the answer is %s", body)
			} else {
				require.Contains(t, string(body), answer.body)
			}
		}, time.Minute, 10*time.Millisecond, request.firstLine)
	}
}
