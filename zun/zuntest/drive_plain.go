package zuntest

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// PlainContainer is what Zun and Docker made of a request to create a plain container.
type PlainContainer struct {
	UUID, Name string
	Labels     map[string]string
	// Zone, Networks and SecurityGroups are those that were asked for.
	Zone                     string
	Networks, SecurityGroups []string
	Image                    string
	// Login is the UUID of the stored login that the image is pulled with.
	Login string
	// Argv is the process's whole command line. It is set once the image has been pulled.
	Argv              []string
	Env               map[string]string
	WorkDir, Hostname string
	Stdin             bool
	// TerminalSize is the latest that was set for the container or a command, as in "80x24".
	TerminalSize string
	// CPU is a weight, in cores. MemoryMiB is a hard limit.
	CPU       float64
	MemoryMiB int
	// RestartPolicy is Docker's name for it.
	RestartPolicy string
	// Mounts maps paths to Cinder volume IDs.
	Mounts map[string]string
	// Status is what a list shows, which may be out of date.
	Status string
	// State is the truth: empty before Docker has the container, then "created",
	// "running", "paused", "restarting" or "exited".
	State string
	// Runs counts how often the process was started.
	Runs int
	// GracePeriod is that of the latest stop.
	GracePeriod time.Duration
	// Deleting is set between a delete and its end.
	Deleting bool
	// Abandoned is set if the create request failed after Zun had written the row. It stays
	// in Creating, in which only an administrator can delete it.
	Abandoned bool
}

// PlainContainers returns a copy of every plain container, oldest first.
func (s *Server) PlainContainers() []PlainContainer {
	defer s.lock()()
	all := make([]PlainContainer, len(s.plain))
	for i, r := range s.plain {
		c := r.PlainContainer
		c.Labels, c.Env, c.Mounts = maps.Clone(c.Labels), maps.Clone(c.Env), maps.Clone(c.Mounts)
		c.Argv, c.Networks, c.SecurityGroups = slices.Clone(c.Argv), slices.Clone(c.Networks), slices.Clone(c.SecurityGroups)
		all[i] = c
	}
	return all
}

// ExitPlain ends a running plain container. If Docker's restart policy applies, it is then
// restarting until [Server.RestartPlain]. Here and below, ref is a UUID or a name.
func (s *Server) ExitPlain(ref string, code int) error {
	return s.changePlain(ref, "running", func(r *plainRow) {
		r.State, r.docker.exitCode, r.docker.finished = "exited", code, time.Now()
		if r.RestartPolicy == "always" || r.RestartPolicy == "unless-stopped" || r.RestartPolicy == "on-failure" && code != 0 {
			r.State = "restarting"
		}
	})
}

// RestartPlain ends Docker's delay before it restarts a container.
func (s *Server) RestartPlain(ref string) error {
	return s.changePlain(ref, "restarting", func(r *plainRow) {
		r.State, r.docker.started = "running", time.Now()
		r.Runs++
	})
}

// PausePlain pauses a running plain container, as another member of the project may.
func (s *Server) PausePlain(ref string) error {
	return s.changePlain(ref, "running", func(r *plainRow) { r.State, r.Status = "paused", "Paused" })
}

// WriteLog adds lines to a running plain container's log.
func (s *Server) WriteLog(ref, text string) error {
	return s.changePlain(ref, "running", func(r *plainRow) {
		for line := range strings.Lines(text) {
			at := time.Now()
			if n := len(r.docker.log); n > 0 && !at.After(r.docker.log[n-1].at) {
				at = r.docker.log[n-1].at.Add(time.Nanosecond)
			}
			r.docker.log = append(r.docker.log, logLine{at, line})
		}
	})
}

// ReadFile returns what a plain container sees at a path. It follows links.
func (s *Server) ReadFile(ref, path string) (File, error) {
	defer s.lock()()
	r, _ := s.findPlain(ref)
	if r == nil {
		return File{}, fmt.Errorf("zuntest: not just one plain container is called %s", ref)
	}
	return r.docker.files.read(path)
}

// Sync does what Zun does once a minute: it refreshes the plain containers' statuses, but
// not their details, which hold the exit codes.
func (s *Server) Sync() {
	defer s.lock()()
	for _, r := range s.plain {
		r.sync()
	}
}

// SetHostDown decides whether the compute host of plain containers is away. While it is,
// Zun answers from its database, and what it sends to the host waits.
func (s *Server) SetHostDown(down bool) {
	defer s.lock()()
	s.hostDown = down
}

func (s *Server) changePlain(ref, state string, apply func(*plainRow)) error {
	defer s.lock()()
	r, _ := s.findPlain(ref)
	if r == nil || r.State != state {
		return fmt.Errorf("zuntest: there is no %s plain container %s", state, ref)
	}
	apply(r)
	return nil
}
