package faultproxy

import (
	"bytes"
	"context"
	"net/http"
	"time"
)

// streamPause is how long an answer may go on after its first flush before it is taken for an endless stream.
const streamPause = 100 * time.Millisecond

// An answer is what the server wrote, held back so that it can be damaged.
type answer struct {
	header http.Header
	status int
	body   bytes.Buffer

	hangUp context.CancelFunc
	timer  *time.Timer
}

// record lets the server act on r. It hangs up on a stream, as a broken network would.
func (p *Proxy) record(r *http.Request) *answer {
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	a := &answer{header: http.Header{}, status: http.StatusOK, hangUp: cancel}
	defer func() {
		if a.timer != nil {
			a.timer.Stop()
		}
	}()
	p.server.ServeHTTP(a, r.WithContext(ctx))
	return a
}

func (a *answer) Header() http.Header         { return a.header }
func (a *answer) WriteHeader(status int)      { a.status = status }
func (a *answer) Write(b []byte) (int, error) { return a.body.Write(b) }

func (a *answer) Flush() {
	if a.timer == nil {
		a.timer = time.AfterFunc(streamPause, a.hangUp)
	}
}
