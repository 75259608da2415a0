package dockertest

import (
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/events"
)

// Container is what the server knew of a container at one moment.
type Container struct {
	// InspectResponse has the image's settings merged into its Config. That and
	// HostConfig are the server's own: don't change them.
	container.InspectResponse
	// Starts counts the container's runs, whoever began them.
	Starts int
}

func (b *box) snapshot() Container { return Container{b.inspect(), b.starts} }

// Containers returns, oldest first, the containers that have all the given labels.
func (s *Server) Containers(labels map[string]string) []Container {
	s.mu.Lock()
	defer s.mu.Unlock()
	var pairs []string
	for key, value := range labels {
		pairs = append(pairs, key+"="+value)
	}
	found := s.byLabel.having(pairs, s.containers, func(b *box) map[string]string { return b.config.Labels })
	slices.SortFunc(found, func(a, b *box) int { return a.serial - b.serial })
	out := make([]Container, len(found))
	for i, b := range found {
		out[i] = b.snapshot()
	}
	return out
}

// Volumes returns the names of all volumes, sorted.
func (s *Server) Volumes() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Sorted(maps.Keys(s.volumes))
}

// Exit ends the process of a running container, given by ID or name. Its restart policy then acts.
func (s *Server) Exit(id string, code int) error {
	return s.withRunning(id, func(b *box) { s.exit(b, code) })
}

// OOMKill ends the process of a running container as the kernel does when it is out of memory.
func (s *Server) OOMKill(id string) error {
	return s.withRunning(id, func(b *box) {
		b.oomKilled = true
		s.emit(b, events.ActionOOM)
		s.exit(b, exitKilled)
	})
}

// SetHealthy gives the verdict of a running container's health check. It has no
// effect on a container without one.
func (s *Server) SetHealthy(id string, healthy bool) error {
	return s.withRunning(id, func(b *box) {
		switch {
		case b.health == "":
		case healthy:
			b.health, b.streak = container.Healthy, 0
			s.emit(b, events.ActionHealthStatusHealthy)
		default:
			b.health, b.streak = container.Unhealthy, max(1, b.config.Healthcheck.Retries)
			s.emit(b, events.ActionHealthStatusUnhealthy)
		}
	})
}

// Log adds text to the standard output of a running container.
func (s *Server) Log(id, text string) error {
	return s.withRunning(id, func(b *box) { b.write(stdout, []byte(text)) })
}

// Reboot is a loss of power. Containers that ran have the exit code 255, past events
// are forgotten, and the engine then tries once to start those with a restart policy.
func (s *Server) Reboot() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, b := range s.containers {
		stopped := b.stopped
		s.kill(b, exitLost)
		b.stopped = stopped
	}
	s.journal.recent = nil
	for _, b := range s.containers {
		// Unlike the other policies, on-failure forgets here that it was told to stop.
		b.stopped = b.stopped && !b.host.RestartPolicy.IsOnFailure()
		if b.starts > 0 && s.restarts(b) {
			_, _ = s.launch(b) // The container's state has the error.
		}
	}
}

func (s *Server) withRunning(id string, act func(*box)) error {
	return s.with(id, func(b *box) error {
		if b.status != container.StateRunning {
			return fmt.Errorf("dockertest: container %s is %s, not running", b.name, b.status)
		}
		act(b)
		return nil
	})
}

func (s *Server) with(id string, act func(*box) error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	b := s.find(id)
	if b == nil {
		return fmt.Errorf("dockertest: no container %s", id)
	}
	return act(b)
}

type writerFunc func([]byte)

func (f writerFunc) Write(p []byte) (int, error) {
	f(p)
	return len(p), nil
}

func (s *Server) logWriter(b *box, stream byte) io.Writer {
	return writerFunc(func(p []byte) {
		s.mu.Lock()
		defer s.mu.Unlock()
		b.write(stream, p)
	})
}
