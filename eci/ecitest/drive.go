package ecitest

import (
	"fmt"
	"strings"
	"time"
)

// Start starts what is due: the first init container that has not succeeded,
// or else every container that waits, be it for its first run or a restart.
// One that has a readiness probe holds back those of a lower launch priority,
// until [Server.SetReady] and another Start.
func (s *Server) Start(ref string) error {
	return s.drive(ref, func(g *group) error { g.start(s.now(), false); return nil })
}

// Run lets the init containers succeed and starts every container that waits.
// A container is ready as soon as it runs.
func (s *Server) Run(ref string) error {
	return s.drive(ref, func(g *group) error { g.run(s.now()); return nil })
}

// Exit ends a running container. If the group's restart policy calls for it,
// the container then waits in CrashLoopBackOff for [Server.Start] or
// [Server.Run]. An init container that succeeds starts what follows it.
func (s *Server) Exit(ref, name string, code int) error {
	return s.ExitSaying(ref, name, code, "", "")
}

// ExitSaying is [Server.Exit] with the reason, such as "StartError", and the message that ECI
// shows for the run. An empty reason follows from the code.
func (s *Server) ExitSaying(ref, name string, code int, reason, message string) error {
	return s.driveContainer(ref, name, running, func(g *group, c *container) {
		c.lastWords = message
		g.exit(c, code, reason, s.now())
	})
}

// OOMKill is [Server.Exit] with code 137 and the reason OOMKilled.
func (s *Server) OOMKill(ref, name string) error {
	return s.ExitSaying(ref, name, 137, "OOMKilled", "")
}

// SetWaiting says why a container waits, such as "ImagePullBackOff".
func (s *Server) SetWaiting(ref, name, reason, message string) error {
	return s.driveContainer(ref, name, waiting, func(_ *group, c *container) {
		c.CurrentState.Reason, c.CurrentState.Message = reason, message
	})
}

// SetReady gives the result of a running container's readiness probe.
func (s *Server) SetReady(ref, name string, ready bool) error {
	return s.driveContainer(ref, name, running, func(_ *group, c *container) { c.Ready = ready })
}

// WriteLog adds to the output of a running container.
func (s *Server) WriteLog(ref, name, output string) error {
	return s.driveContainer(ref, name, running, func(_ *group, c *container) {
		for line := range strings.Lines(output) {
			c.log = append(c.log, logLine{s.opts.Now(), line})
		}
	})
}

// Reclaim takes a spot instance back: the group becomes Expired, and its
// containers keep the state that they were last seen in.
func (s *Server) Reclaim(ref string) error {
	return s.drive(ref, func(g *group) error {
		g.Status, g.ExpiredTime = "Expired", s.now()
		g.record("Warning", "SpotToBeReleased", "The spot instance will be released.", s.now())
		return nil
	})
}

// FailScheduling makes a group ScheduleFailed, with a warning event such as
// "NoStock".
func (s *Server) FailScheduling(ref, reason, message string) error {
	return s.drive(ref, func(g *group) error {
		g.Status, g.FailedTime, g.IntranetIP = "ScheduleFailed", s.now(), ""
		g.record("Warning", reason, message, s.now())
		return nil
	})
}

// Warn adds a warning event, such as "SpotToBeReleased". The status stays as it is.
func (s *Server) Warn(ref, reason, message string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	g, err := s.store.find(ref)
	if err == nil {
		g.record("Warning", reason, message, s.now())
	}
	return err
}

// Forget removes a group, as ECI does some time after it has finished.
func (s *Server) Forget(ref string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	g, err := s.store.find(ref)
	if err == nil {
		s.store.remove(g)
	}
	return err
}

func (s *Server) now() string { return s.opts.Now().UTC().Format(time.RFC3339) }

func (s *Server) drive(ref string, change func(*group) error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	g, err := s.store.find(ref)
	if err != nil {
		return err
	}
	if g.Status != "Pending" && g.Status != running && g.Status != updating {
		return fmt.Errorf("ecitest: container group %q is %s", ref, g.Status)
	}
	g.hiddenFor, g.changedAt = 0, s.opts.Now()
	return change(g)
}

func (s *Server) driveContainer(ref, name, from string, change func(*group, *container)) error {
	return s.drive(ref, func(g *group) error {
		c := g.container(name)
		if c == nil {
			return fmt.Errorf("ecitest: container group %q has no container %q", ref, name)
		}
		if c.CurrentState.State != from {
			return fmt.Errorf("ecitest: container %q of %q is %s, not %s", name, ref, c.CurrentState.State, from)
		}
		change(g, c)
		return nil
	})
}
