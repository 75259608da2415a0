package conformance

import (
	"context"
	"fmt"
	"io"
	"regexp"
	"strings"
	"time"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
)

func (s *session) readLogs(logger backend.Logger, p *testPod, container string, opts backend.LogOptions) (string, error) {
	r, err := logger.Logs(s.ctx(), p.id, container, opts)
	if err != nil {
		return "", err
	}
	defer r.Close()
	data, err := io.ReadAll(r)
	return string(data), err
}

// logged starts a pod and waits for its output. It returns a nil Logger if the case is over.
func (s *session) logged(ability Ability, opts backend.LogOptions) (backend.Logger, *testPod) {
	p := s.start(s.pod("logs", prints))
	try := func(logger backend.Logger) error {
		r, err := logger.Logs(s.ctx(), p.id, "app", opts)
		if err == nil {
			r.Close()
		}
		return err
	}
	logger, can := optional(s, Logs, try)
	if !can {
		return nil, nil
	}
	s.eventually("Logs", func() error {
		text, err := s.readLogs(logger, p, "app", backend.LogOptions{})
		if err == nil && text != prints.Output {
			err = fmt.Errorf("the log is %q; want %q", text, prints.Output)
		}
		return err
	})
	if _, can := optional(s, ability, try); !can {
		return nil, nil
	}
	return logger, p
}

var stampedLines = regexp.MustCompile(`^\d{4}-\d\d-\d\dT\S+ one\n\d{4}\S+ two\n\d{4}\S+ three\n$`)

func testLogs(s *session) {
	logger, p := s.logged(Logs, backend.LogOptions{})
	if logger == nil {
		return
	}
	_, err := s.readLogs(logger, p, "absent", backend.LogOptions{})
	wantKind("Logs of a container that the pod lacks", err, podbridge.ErrNotFound, podbridge.ErrInvalid)

	// These options are honoured or unsupported, never ignored.
	for _, c := range []struct {
		opts  backend.LogOptions
		right func(string) bool
	}{
		{backend.LogOptions{LimitBytes: 6}, func(text string) bool { return text == prints.Output[:6] }},
		{backend.LogOptions{Timestamps: true}, stampedLines.MatchString},
	} {
		call := fmt.Sprintf("Logs with LimitBytes %d and Timestamps %t", c.opts.LimitBytes, c.opts.Timestamps)
		if text, err := s.readLogs(logger, p, "app", c.opts); err != nil {
			wantKind(call, err, podbridge.ErrUnsupported)
		} else if !c.right(text) {
			failf("%s returned %q", call, text)
		}
	}
	if text, err := s.readLogs(logger, p, "app", backend.LogOptions{Previous: true}); err == nil && text != "" {
		failf("Logs with Previous returned %q for a container in its first run", text)
	}
}

func testLogTail(s *session) {
	logger, p := s.logged(LogTail, backend.LogOptions{Tail: 2})
	if logger == nil {
		return
	}
	for tail, want := range []string{prints.Output, "three\n", "two\nthree\n", prints.Output, prints.Output} {
		text, err := s.readLogs(logger, p, "app", backend.LogOptions{Tail: tail})
		ok("Logs with Tail", err)
		if text != want {
			failf("Logs with Tail %d returned %q; want %q", tail, text, want)
		}
	}
}

func testLogFollow(s *session) {
	logger, p := s.logged(LogFollow, backend.LogOptions{Follow: true})
	if logger == nil {
		return
	}
	ctx, cancel := context.WithCancel(s.ctx())
	defer cancel()
	r, err := logger.Logs(ctx, p.id, "app", backend.LogOptions{Follow: true})
	ok("Logs with Follow", err)
	defer r.Close()
	text := make([]byte, len(prints.Output))
	err = s.promptly("reading a followed log", func() error { _, err := io.ReadFull(r, text); return err })
	if err != nil || string(text) != prints.Output {
		failf("a followed log gave %q and the error %v; want %q", text, err, prints.Output)
	}

	ended := make(chan struct{})
	go func() {
		defer close(ended)
		_, _ = io.Copy(io.Discard, r)
	}()
	s.wantRunning(p, "while its log is followed")
	select {
	case <-ended:
		failf("a followed log ended while its container runs")
	case <-time.After(100 * time.Millisecond):
	}
	cancel()
	_ = s.promptly("reading a followed log whose context was cancelled", func() error { <-ended; return nil })
}

func testExec(s *session) {
	p := s.start(s.pod("exec", sleeps))
	var stdout strings.Builder
	var code int
	exec := func(execer backend.Execer, container string, argv ...string) (err error) {
		stdout.Reset()
		code, err = execer.Exec(s.ctx(), p.id, container, argv, backend.Streams{Stdout: &stdout})
		return err
	}
	execer, can := optional(s, Exec, func(execer backend.Execer) error { return exec(execer, "app", "false") })
	if !can {
		return
	}
	if err := exec(execer, "app", "echo", "hello"); err != nil || code != 0 || stdout.String() != "hello\n" {
		failf("Exec of \"echo hello\" printed %q, and returned %d and the error %v", stdout.String(), code, err)
	}
	if err := exec(execer, "app", "false"); err != nil || code != 1 {
		failf("Exec of \"false\" returned %d and the error %v; want 1 and none", code, err)
	}
	wantKind("Exec in a container that the pod lacks", exec(execer, "absent", "false"), podbridge.ErrNotFound, podbridge.ErrInvalid)
}
