package clientkit

import (
	"context"
	"io"

	"github.com/podbridge/podbridge/backend"
)

// FollowSizes calls resize with each of a terminal's sizes, until there are no more or ctx ends.
func FollowSizes(ctx context.Context, sizes <-chan backend.TerminalSize, resize func(backend.TerminalSize)) {
	for {
		select {
		case <-ctx.Done():
			return
		case size, open := <-sizes:
			if !open {
				return
			}
			resize(size)
		}
	}
}

// Log returns what backend.Logger does. A positive limit ends the text after that many bytes.
// Closing the log calls end.
func Log(text io.Reader, limit int64, end func()) io.ReadCloser {
	if limit > 0 {
		text = io.LimitReader(text, limit)
	}
	return log{text, end}
}

type log struct {
	io.Reader
	end func()
}

func (l log) Close() error {
	l.end()
	return nil
}
