package provider

import (
	"context"
	"io"
	"time"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
)

const (
	// A message from a log has a kubelet's limits.
	messageLines, messageBytes = 80, 2048
	// messageWait is how long an exit may wait for its message before it is reported.
	messageWait = 30 * time.Second
)

// readMessage takes a run's termination message from the end of its log.
func (j *job) readMessage(ctx context.Context) error {
	m, unread := j.e.UnreadMessage(j.container)
	if !unread {
		return nil
	}
	text, err := j.readLogEnd(ctx, m.Previous)
	if err != nil && podbridge.KindOf(err) != podbridge.ErrUnsupported {
		text = "Error on reading termination message from logs: " + j.scrub(ctx, err.Error())
	}
	if !interrupted(ctx) {
		j.container.NoteMessage(m, text)
	}
	return nil
}

func (j *job) readLogEnd(ctx context.Context, previous bool) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, messageWait)
	defer cancel()
	for {
		var end tail
		log, err := j.logs(ctx, j.e.ID, j.step.Run.Container, backend.LogOptions{Tail: messageLines, Previous: previous})
		if err == nil {
			j.unlocked(func() {
				defer log.Close()
				_, err = io.Copy(&end, log)
			})
		}
		if kindOf(err) != podbridge.ErrTransient || !j.sleep(ctx, time.Second) {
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
