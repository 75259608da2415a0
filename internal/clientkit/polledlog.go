package clientkit

import (
	"context"
	"io"
	"strings"
)

// A LogPoll waits for more of a log. It returns the new text, and whether more may come.
type LogPoll func(context.Context) (text string, more bool, err error)

// PolledLog is the log of a back end that has no stream. It has the history, and then what the poll
// returns, unless that is nil. A positive limit ends it after that many bytes.
func PolledLog(ctx context.Context, history string, poll LogPoll, limit int64) io.ReadCloser {
	ctx, cancel := context.WithCancel(ctx)
	return Log(&polled{ctx: ctx, unread: strings.NewReader(history), poll: poll, more: poll != nil}, limit, cancel)
}

type polled struct {
	ctx    context.Context
	unread *strings.Reader
	poll   LogPoll
	more   bool
}

func (p *polled) Read(into []byte) (int, error) {
	for p.unread.Len() == 0 && p.more {
		text, more, err := p.poll(p.ctx)
		if err != nil {
			return 0, err
		}
		p.unread, p.more = strings.NewReader(text), more
	}
	return p.unread.Read(into)
}
