package ecitest

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
)

const (
	waiting     = "Waiting"
	running     = "Running"
	terminated  = "Terminated"
	terminating = "Terminating"
)

type group struct {
	wireGroup
	seq       int
	form      string // the parameters that created it
	hiddenFor int    // see Options.CreateLag
	shownFor  int    // see Options.DeleteLag
}

// Start starts what is due: the first init container that has not succeeded,
// or else every container that waits, be it for its first run or a restart.
func (s *Server) Start(ref string) error {
	return s.drive(ref, func(g *group) error { g.start(s.now()); return nil })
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
	return s.exit(ref, name, code, "")
}

// OOMKill is [Server.Exit] with code 137 and the reason OOMKilled.
func (s *Server) OOMKill(ref, name string) error {
	return s.exit(ref, name, 137, "OOMKilled")
}

func (s *Server) exit(ref, name string, code int, reason string) error {
	return s.driveContainer(ref, name, running, func(g *group, c *container) { g.exit(c, code, reason, s.now()) })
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
		g.warn("SpotToBeReleased", "The spot instance will be released.", s.now())
		return nil
	})
}

// FailScheduling makes a group ScheduleFailed, with a warning event such as
// "NoStock".
func (s *Server) FailScheduling(ref, reason, message string) error {
	return s.drive(ref, func(g *group) error {
		g.Status, g.FailedTime, g.IntranetIP = "ScheduleFailed", s.now(), ""
		g.warn(reason, message, s.now())
		return nil
	})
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
	if g.Status != "Pending" && g.Status != running {
		return fmt.Errorf("ecitest: container group %q is %s", ref, g.Status)
	}
	g.hiddenFor = 0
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

func (g *group) container(name string) *container {
	for _, list := range [][]container{g.InitContainers, g.Containers} {
		if i := slices.IndexFunc(list, func(c container) bool { return c.Name == name }); i >= 0 {
			return &list[i]
		}
	}
	return nil
}

func (g *group) warn(reason, message, now string) {
	g.Events = append(g.Events, event{"Warning", reason, message, 1, now, now})
}

// nextInit returns the init container that the group waits for, if any.
func (g *group) nextInit() *container {
	for i := range g.InitContainers {
		if g.InitContainers[i].CurrentState.State != terminated {
			return &g.InitContainers[i]
		}
	}
	return nil
}

func (g *group) start(now string) {
	if c := g.nextInit(); c != nil {
		c.start(now, false)
		return
	}
	g.Status = running
	for i := range g.Containers {
		g.Containers[i].start(now, true)
	}
}

func (c *container) start(now string, ready bool) {
	if c.CurrentState.State != waiting {
		return
	}
	if c.PreviousState.State != "" {
		c.RestartCount++
	}
	c.CurrentState, c.Ready, c.log = state{State: running, StartTime: now}, ready, nil
}

func (g *group) run(now string) {
	g.start(now)
	for c := g.nextInit(); c != nil; c = g.nextInit() {
		g.exit(c, 0, "", now)
	}
}

func (g *group) exit(c *container, code int, reason, now string) {
	isInit := c == g.nextInit()
	if code != 0 {
		reason = cmp.Or(reason, "Error")
	}
	end := state{State: terminated, ExitCode: &code, Reason: cmp.Or(reason, "Completed"), StartTime: c.CurrentState.StartTime, FinishTime: now}
	c.CurrentState, c.Ready = end, isInit && code == 0
	switch {
	case code != 0 && g.RestartPolicy != "Never", g.RestartPolicy == "Always" && !isInit:
		c.CurrentState, c.PreviousState, c.previousLog = state{State: waiting, Reason: "CrashLoopBackOff"}, end, c.log
	case isInit && code == 0:
		g.start(now)
	case isInit:
		g.Status, g.FailedTime = "Failed", now
	case slices.ContainsFunc(g.Containers, func(c container) bool { return c.CurrentState.State != terminated }):
	case slices.ContainsFunc(g.Containers, func(c container) bool { return *c.CurrentState.ExitCode != 0 }):
		g.Status, g.FailedTime = "Failed", now
	default:
		g.Status, g.SucceededTime = "Succeeded", now
	}
}
