package provider

import (
	"context"
	"io"
	"time"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/lifecycle"
	"github.com/podbridge/podbridge/internal/retry"
)

const (
	// A message from a log has a kubelet's limits.
	messageLines, messageBytes = 80, 2048
	// messageWait is how long an exit may wait for its message before it is reported.
	messageWait = 30 * time.Second
)

// readMessage takes a run's termination message from the end of its log.
func (j *job) readMessage(ctx context.Context) error {
	name := j.Step.Run.Container
	var m lifecycle.LogMessage
	var unread bool
	j.locked(func() { m, unread = j.e.UnreadMessage(name) })
	if !unread {
		return nil
	}
	text, err := j.readLogEnd(ctx, name, m.Previous)
	if err != nil && podbridge.KindOf(err) != podbridge.ErrUnsupported {
		text = "Error on reading termination message from logs: " + j.scrub(ctx, err.Error())
	}
	j.record(ctx, func() { j.e.NoteMessage(name, m, text) })
	return nil
}

func (j *job) readLogEnd(ctx context.Context, container string, previous bool) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, messageWait)
	defer cancel()
	for {
		var end tail
		log, err := j.logs(ctx, j.e.identity(j.Provider), container, backend.LogOptions{Tail: messageLines, Previous: previous})
		if err == nil {
			_, err = io.Copy(&end, log)
			log.Close()
		}
		if kindOf(err) != podbridge.ErrTransient || !retry.Sleep(ctx, time.Second) {
			return string(end), err
		}
	}
}

// A tail keeps the last messageBytes that were written to it.
type tail []byte

func (t *tail) Write(data []byte) (int, error) {
	all := append(*t, data...)
	*t = all[max(len(all)-messageBytes, 0):]
	return len(data), nil
}
