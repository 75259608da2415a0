package dockertest

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"strconv"
	"strings"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/events"
)

const (
	exitCannotStart = 128
	exitNotFound    = 127
	exitKilled      = 137
	exitTerminated  = 143
	exitLost        = 255

	firstBackoff = 100 * time.Millisecond
	maxBackoff   = time.Minute
	steadyUptime = 10 * time.Second
)

// MissingCommand is a program that no image holds: a container that names it fails to start.
// So does one that names /opt/no-such-program, as the lifecycle suite does.
const MissingCommand = "/no/such/command"

func (s *Server) start(c call, b *box) reply {
	if b.alive() {
		return code(http.StatusNotModified)
	}
	// An engine gives up a start whose client has gone, and records that as a failure.
	if err := c.Context().Err(); err != nil && s.opts.HyperSh == nil {
		b.exitCode, b.startError = exitCannotStart, err.Error()
		return s.fail(http.StatusInternalServerError, "%v", err)
	}
	if status, err := s.launch(b); err != nil {
		return s.fail(status, "%v", err)
	}
	b.stopped, b.restarts, b.backoff = false, 0, 0
	return code(http.StatusNoContent)
}

// launch begins a run, or records in the container's state why it could not.
func (s *Server) launch(b *box) (status int, err error) {
	if program := b.argv()[0]; strings.HasPrefix(program, MissingCommand) || program == "/opt/no-such-program" {
		b.exitCode = exitNotFound
		b.startError = fmt.Sprintf("unable to start container process: exec: %q: no such file or directory", program)
		return http.StatusBadRequest, fmt.Errorf("%s", b.startError)
	}
	if err := s.obstacle(b); err != nil {
		b.startError = err.Error()
		if b.exitCode == 0 {
			b.exitCode = exitCannotStart
		}
		return http.StatusInternalServerError, err
	}
	b.status, b.started, b.ended = container.StateRunning, time.Now(), make(chan struct{})
	b.exitCode, b.oomKilled, b.startError = 0, false, ""
	b.starts++
	if h := b.config.Healthcheck; h != nil && len(h.Test) > 0 && h.Test[0] != "NONE" {
		b.health, b.streak = container.Starting, 0
	}
	if mode := b.host.NetworkMode; !mode.IsContainer() && !mode.IsHost() && !mode.IsNone() {
		s.serial++
		b.ip = netip.AddrFrom4([4]byte{10, byte(s.serial >> 16), byte(s.serial >> 8), byte(s.serial)}).String()
	}
	for _, port := range s.published(b) {
		s.hostPorts[port] = b
	}
	for i := range b.mounts {
		b.mounts[i].bind()
	}
	s.emit(b, events.ActionStart)
	s.play(b)
	return 0, nil
}

func (s *Server) obstacle(b *box) error {
	for _, mode := range []string{string(b.host.NetworkMode), string(b.host.IpcMode), string(b.host.PidMode)} {
		if id, ok := strings.CutPrefix(mode, "container:"); ok && (s.find(id) == nil || s.find(id).status != container.StateRunning) {
			return fmt.Errorf("cannot join the namespace of a non running container: %s", id)
		}
	}
	if ipc := b.host.IpcMode; ipc.IsContainer() && !s.find(ipc.Container()).host.IpcMode.IsShareable() {
		return fmt.Errorf("container %s: non-shareable IPC (hint: use IpcMode:shareable for the donor container)", ipc.Container())
	}
	for _, port := range s.published(b) {
		if s.hostPorts[port] != nil {
			return fmt.Errorf("failed to set up container networking: Bind for %s failed: port is already allocated", port)
		}
	}
	for _, m := range b.mounts {
		if !m.disk.files.has(m.disk.files.resolve(m.subpath)) {
			return fmt.Errorf("cannot access path %s of volume %s: no such file or directory", m.subpath, m.disk.name)
		}
	}
	return nil
}

// published lists the host ports that a container takes. On Hyper.sh each container is its own host.
func (s *Server) published(b *box) []string {
	if s.opts.HyperSh != nil || b.host.NetworkMode.IsHost() {
		return nil
	}
	var ports []string
	for port, bindings := range b.host.PortBindings {
		for _, binding := range bindings {
			ports = append(ports, binding.HostIP+":"+binding.HostPort+"/"+port.Proto())
		}
	}
	return ports
}

// play hands the run that just began to Options.Run.
func (s *Server) play(b *box) {
	program := s.opts.Run
	if play := s.script(b.argv()); play != nil {
		program = func(p *Process) int { return play(p, p.Argv[4:]) }
	} else if program == nil {
		return
	}
	ctx, cancel := context.WithCancel(context.Background())
	b.signal = cancel
	run, p := b.starts, s.process(ctx, b, b.argv())
	p.Stdin, p.Stdout, p.Stderr = strings.NewReader(""), s.logWriter(b, stdout), s.logWriter(b, stderr)
	if b.config.OpenStdin {
		p.Stdin, b.stdin = io.Pipe()
		stdin := b.stdin
		context.AfterFunc(ctx, func() { _ = stdin.Close() })
	}
	s.runs.Go(func() {
		exitCode := program(p)
		s.mu.Lock()
		defer s.mu.Unlock()
		if b.starts == run && b.status == container.StateRunning {
			s.exit(b, exitCode)
		}
	})
}

// exit ends the current run and applies the restart policy.
func (s *Server) exit(b *box, exitCode int) {
	b.status, b.exitCode, b.finished, b.ip = container.StateExited, exitCode, time.Now(), ""
	if b.health != "" {
		b.health = container.Unhealthy
	}
	if b.signal != nil {
		b.signal()
	}
	close(b.ended)
	for _, port := range s.published(b) {
		delete(s.hostPorts, port)
	}
	for _, m := range b.mounts {
		m.disk.release()
	}
	if s.restarts(b) {
		s.scheduleRestart(b)
	}
	s.emit(b, events.ActionDie)
}

func (s *Server) restarts(b *box) bool {
	policy := b.host.RestartPolicy
	switch {
	case b.stopped, policy.IsNone(), s.opts.HyperSh != nil && b.finished.Sub(b.started) < steadyUptime:
		return false
	case policy.IsOnFailure():
		return b.exitCode != 0 && (policy.MaximumRetryCount == 0 || b.restarts < policy.MaximumRetryCount)
	}
	return true
}

func (s *Server) scheduleRestart(b *box) {
	if b.finished.Sub(b.started) >= steadyUptime {
		b.backoff = 0
	}
	b.backoff = min(max(2*b.backoff, firstBackoff), maxBackoff)
	b.status = container.StateRestarting
	b.restarts++
	run := b.starts
	b.timer = time.AfterFunc(b.backoff, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if b.starts != run || b.status != container.StateRestarting {
			return
		}
		if _, err := s.launch(b); err != nil {
			b.status = container.StateExited
		}
	})
}

// kill ends a container for good, in whatever state it is.
func (s *Server) kill(b *box, exitCode int) {
	b.stopped = true
	switch b.status {
	case container.StateRunning:
		s.exit(b, exitCode)
	case container.StateRestarting:
		b.timer.Stop()
		b.status = container.StateExited
	}
}

func (s *Server) stop(c call, b *box) reply {
	if !b.alive() {
		return code(http.StatusNotModified)
	}
	seconds := 10
	if b.config.StopTimeout != nil {
		seconds = *b.config.StopTimeout
	}
	if t := c.query("t"); t != "" {
		var err error
		seconds, err = strconv.Atoi(t)
		if err != nil {
			return s.fail(http.StatusBadRequest, "invalid t: %v", err)
		}
	}
	switch {
	case seconds == 0 || b.status == container.StateRestarting:
		s.kill(b, exitKilled)
	case s.opts.Run == nil:
		s.kill(b, exitTerminated)
	default:
		b.stopped = true
		b.signal()
		return s.awaitStop(b, b.ended, time.Duration(seconds)*time.Second)
	}
	return code(http.StatusNoContent)
}

func (s *Server) awaitStop(b *box, ended chan struct{}, grace time.Duration) reply {
	return func(w http.ResponseWriter) {
		select {
		case <-ended:
		case <-time.After(grace):
			s.mu.Lock()
			if b.ended == ended {
				s.kill(b, exitKilled)
			}
			s.mu.Unlock()
		}
		w.WriteHeader(http.StatusNoContent)
	}
}

// Process is one run of a container's program, or of an exec in it.
type Process struct {
	// Context is done when the process is told to stop.
	Context context.Context
	// Container is the container as it was when the process began.
	Container      Container
	Argv           []string
	Stdin          io.Reader
	Stdout, Stderr io.Writer
}

func (s *Server) process(ctx context.Context, b *box, argv []string) *Process {
	return &Process{Context: ctx, Container: b.snapshot(), Argv: argv}
}
