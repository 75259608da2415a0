package dockertest

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/events"
)

// An execution is one exec in a container.
type execution struct {
	box      *box
	options  container.ExecOptions
	started  bool
	exitCode *int
}

func (s *Server) createExec(c call, b *box) reply {
	e := &execution{box: b}
	if err := c.decode(&e.options); err != nil {
		return s.fail(http.StatusBadRequest, "%v", err)
	}
	if len(e.options.Cmd) == 0 {
		return s.fail(http.StatusBadRequest, "No exec command specified")
	}
	if b.status != container.StateRunning {
		return s.fail(http.StatusConflict, "container %s is not running", b.id)
	}
	id := s.newID()
	s.execs[id] = e
	s.emit(b, events.ActionExecCreate)
	return answer(http.StatusCreated, container.ExecCreateResponse{ID: id})
}

func (s *Server) onExec(handle func(call, *execution) reply) func(call) reply {
	return func(c call) reply {
		e := s.execs[c.PathValue("id")]
		if e == nil {
			return s.fail(http.StatusNotFound, "No such exec instance: %s", c.PathValue("id"))
		}
		return handle(c, e)
	}
}

func (s *Server) startExec(c call, e *execution) reply {
	var options container.ExecStartOptions
	if err := c.decode(&options); err != nil {
		return s.fail(http.StatusBadRequest, "%v", err)
	}
	if e.started || e.box.status != container.StateRunning {
		return s.fail(http.StatusConflict, "exec has already run, or its container is not running")
	}
	e.started = true
	ctx, cancel := context.WithCancel(context.Background())
	p, ended := s.process(ctx, e.box, e.options.Cmd), e.box.ended
	s.runs.Go(func() {
		select {
		case <-ended:
			cancel()
		case <-ctx.Done():
		}
	})
	s.emit(e.box, events.ActionExecStart)
	converse := s.hijacked(c, options.Tty, func(in io.Reader, out net.Conn) {
		e.connect(p, in, out, options.Tty)
		exitCode := s.runExec(p)
		s.mu.Lock()
		defer s.mu.Unlock()
		e.exitCode = &exitCode
		s.emit(e.box, events.ActionExecDie)
	})
	return func(w http.ResponseWriter) {
		defer cancel()
		converse(w)
	}
}

func (e *execution) connect(p *Process, in io.Reader, out io.Writer, tty bool) {
	var mu sync.Mutex
	writer := func(attached bool, stream byte) io.Writer {
		if !attached {
			return io.Discard
		}
		return writerFunc(func(data []byte) {
			mu.Lock()
			defer mu.Unlock()
			frame(out, tty, stream, data)
		})
	}
	p.Stdin, p.Stdout, p.Stderr = strings.NewReader(""), writer(e.options.AttachStdout, stdout), writer(e.options.AttachStderr, stderr)
	if e.options.AttachStdin {
		p.Stdin = in
	}
}

// runExec plays an exec. With no Options.Run there is no program to find.
func (s *Server) runExec(p *Process) int {
	if play := s.script(p.Argv); play != nil {
		return play(p, p.Argv[4:])
	}
	if s.opts.Run == nil {
		fmt.Fprintf(p.Stdout, "exec failed: %q: executable file not found in $PATH\r\n", p.Argv[0])
		return exitNotFound
	}
	return s.opts.Run(p)
}

func (s *Server) inspectExec(c call, e *execution) reply {
	pid := 0
	if e.started {
		pid = e.box.serial
	}
	return answer(http.StatusOK, map[string]any{
		"Pid": pid,
		"ID":  c.PathValue("id"), "ContainerID": e.box.id, "Running": e.started && e.exitCode == nil, "ExitCode": e.exitCode,
	})
}
