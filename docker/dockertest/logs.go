package dockertest

import (
	"bytes"
	"context"
	"encoding/binary"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/docker/docker/api/types/container"
	timetypes "github.com/docker/docker/api/types/time"
)

const (
	stdout byte = 1
	stderr byte = 2

	logTime = "2006-01-02T15:04:05.000000000Z07:00"
)

// An entry is one line of a container's log.
type entry struct {
	at     time.Time
	stream byte
	line   []byte
}

func (b *box) write(stream byte, text []byte) {
	for line := range bytes.Lines(text) {
		b.output = append(b.output, entry{time.Now(), stream, bytes.Clone(line)})
	}
	close(b.changed)
	b.changed = make(chan struct{})
}

// frame writes output as the API multiplexes it; a terminal's goes as it is.
func frame(w io.Writer, tty bool, stream byte, p []byte) {
	if !tty {
		p = append(binary.BigEndian.AppendUint32([]byte{stream, 0, 0, 0}, uint32(len(p))), p...)
	}
	_, _ = w.Write(p)
}

func streamType(c call, tty bool) string {
	if tty || c.before("1.42") {
		return "application/vnd.docker.raw-stream"
	}
	return "application/vnd.docker.multiplexed-stream"
}

func timeParameter(c call, key string) (time.Time, error) {
	seconds, nanos, err := timetypes.ParseTimestamps(c.query(key), 0)
	if err != nil || seconds == 0 {
		return time.Time{}, err
	}
	return time.Unix(seconds, nanos), nil
}

func (s *Server) logs(c call, b *box) reply {
	wanted := map[byte]bool{stdout: c.flag("stdout"), stderr: c.flag("stderr")}
	if !wanted[stdout] && !wanted[stderr] {
		return s.fail(http.StatusBadRequest, "Bad parameters: you must choose at least one stream")
	}
	since, err := timeParameter(c, "since")
	if err != nil {
		return s.fail(http.StatusBadRequest, "invalid since: %v", err)
	}
	until, err := timeParameter(c, "until")
	if err != nil {
		return s.fail(http.StatusBadRequest, "invalid until: %v", err)
	}
	from := 0 // as in an engine, the tail is cut before since and until apply
	if tail, err := strconv.Atoi(c.query("tail")); err == nil && tail >= 0 {
		from = max(0, len(b.output)-tail)
	}
	var ended chan struct{}
	if c.flag("follow") && b.status == container.StateRunning {
		ended = b.ended
	}
	return func(w http.ResponseWriter) {
		w.Header().Set("Content-Type", streamType(c, b.config.Tty))
		s.follow(c.Context(), b, from, ended, func(entries []entry) {
			for _, e := range entries {
				if !wanted[e.stream] || e.at.Before(since) || !until.IsZero() && e.at.After(until) {
					continue
				}
				if c.flag("timestamps") {
					e.line = append([]byte(e.at.UTC().Format(logTime)+" "), e.line...)
				}
				frame(w, b.config.Tty, e.stream, e.line)
			}
			_ = http.NewResponseController(w).Flush()
		})
	}
}

// follow sends the log from an entry on, and goes on until ended, if there is one, is closed.
func (s *Server) follow(ctx context.Context, b *box, from int, ended chan struct{}, send func([]entry)) {
	for {
		s.mu.Lock()
		entries, changed := b.output[from:], b.changed
		s.mu.Unlock()
		send(entries)
		from += len(entries)
		if ended == nil {
			return
		}
		select {
		case <-changed:
		case <-ended:
			ended = nil
		case <-ctx.Done():
			return
		}
	}
}
