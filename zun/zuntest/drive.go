package zuntest

import (
	"fmt"
	"maps"
	"slices"
	"time"
)

// Capsule is what Zun made of a create request.
type Capsule struct {
	UUID, Name string
	Labels     map[string]string
	// Zone is the availability zone that was asked for.
	Zone          string
	RestartPolicy string
	Status        string
	// Deleting is set between a delete and its end. The API does not show it.
	Deleting bool
	// Containers are in the template's order, init containers first.
	Containers []Container
}

// Container is what Zun would ask its runtime for.
type Container struct {
	// Name is the name in the template. The API shows another.
	Name  string
	Init  bool
	Image string
	// Args follow the image's ENTRYPOINT, which a capsule can't replace.
	Args    []string
	Env     map[string]string
	WorkDir string
	// CPU is a weight, in cores. MemoryMiB is a hard limit. Zero is unset.
	CPU       float64
	MemoryMiB int
	// Mounts maps paths to Cinder volume IDs. All are writable.
	Mounts map[string]string
	// Status is what the API shows, which may be out of date.
	Status string

	uuid, generatedName, detail string
	stdin, tty                  bool
	ports                       []int
	updated                     time.Time
}

func (c *Container) mount(path, volumeID string, docker bool) {
	if c.Mounts == nil {
		c.Mounts = map[string]string{}
	}
	if docker { // Its driver keeps one path for each volume.
		maps.DeleteFunc(c.Mounts, func(_, id string) bool { return id == volumeID })
	}
	c.Mounts[path] = volumeID
}

// Capsules returns a copy of every capsule, oldest first.
func (s *Server) Capsules() []Capsule {
	defer s.lock()()
	all := make([]Capsule, len(s.rows))
	for i, r := range s.rows {
		c := r.Capsule
		c.Labels, c.Containers = maps.Clone(c.Labels), slices.Clone(c.Containers)
		for j := range c.Containers {
			ctr := &c.Containers[j]
			ctr.Args, ctr.Env, ctr.Mounts = slices.Clone(ctr.Args), maps.Clone(ctr.Env), maps.Clone(ctr.Mounts)
		}
		all[i] = c
	}
	return all
}

// SetFull decides whether the scheduler finds no host. While it finds none, a
// create is accepted and its workload is in Error.
func (s *Server) SetFull(full bool) {
	defer s.lock()()
	s.full = full
}

// BreakCreates makes the next n creates answer 500 after they have written the
// workload's row, which then stays in Creating for good.
func (s *Server) BreakCreates(n int) {
	defer s.lock()()
	s.breaks = n
}

// Start begins a capsule that [Options.Manual] holds back: it runs the first
// init container or, if there is none, every container. Here and below, ref is
// a capsule's UUID or name.
func (s *Server) Start(ref string) error {
	return s.change(ref, func(r *row) error {
		if !r.hosted || r.Status == "Error" {
			return fmt.Errorf("zuntest: capsule %s can't start", ref)
		}
		s.proceed(r)
		return nil
	})
}

// Exit ends the running container with the given index in
// [Capsule.Containers]. After an init container, Zun goes on to the next
// whatever the code. Any other exit shows only with [Options.LiveStatus].
func (s *Server) Exit(ref string, index, code int) error {
	return s.change(ref, func(r *row) error {
		if index < 0 || index >= len(r.Containers) || r.Containers[index].Status != "Running" {
			return fmt.Errorf("zuntest: capsule %s has no running container %d", ref, index)
		}
		s.exit(r, &r.Containers[index], code)
		return nil
	})
}

// Fail puts a capsule in Error and leaves its containers as they are, as a
// failed image pull does.
func (s *Server) Fail(ref, reason string) error {
	return s.change(ref, func(r *row) error {
		r.fail(reason)
		return nil
	})
}

// FailInDriver is [Server.Fail] for an error once the capsule's sandbox exists. Zun then
// forgets the host, so that a delete removes only the rows. See [Server.Leaked].
func (s *Server) FailInDriver(ref, reason string) error {
	return s.change(ref, func(r *row) error {
		r.failInDriver(reason)
		return nil
	})
}

func (r *row) failInDriver(reason string) {
	r.fail(reason)
	r.networked, r.hosted = true, false
}

// Leaked returns the UUIDs of deleted capsules whose containers are still on their host.
func (s *Server) Leaked() []string {
	defer s.lock()()
	return slices.Clone(s.leaked)
}

// FailDelete makes the capsule's next delete, though accepted, end in Error.
func (s *Server) FailDelete(ref, reason string) error {
	return s.change(ref, func(r *row) error {
		r.deleteFailure = reason
		return nil
	})
}

// Remove takes a capsule away at once, as if someone else had deleted it.
func (s *Server) Remove(ref string) error {
	return s.change(ref, func(r *row) error {
		s.destroy(r)
		return nil
	})
}

func (s *Server) change(ref string, apply func(*row) error) error {
	defer s.lock()()
	r, _ := s.find(ref)
	if r == nil {
		return fmt.Errorf("zuntest: %d capsules are called %s", len(s.byName[ref]), ref)
	}
	return apply(r)
}

// proceed starts whatever comes next.
func (s *Server) proceed(r *row) {
	r.networked, r.updated = true, time.Now()
	if s.opts.Docker {
		r.Status = "Running"
	}
	for i := range r.Containers {
		c := &r.Containers[i]
		if c.Status == "Creating" {
			s.set(c, "Running", "Up 1 seconds")
		}
		if c.Init && s.opts.BrokenInitContainers {
			r.failInDriver("'Retrying' object has no attribute 'call'")
		}
		if c.Init && c.Status == "Running" {
			return
		}
	}
	r.Status = "Running"
}

func (s *Server) runThrough(r *row) {
	s.proceed(r)
	for i := 0; r.Containers[i].Init && r.Status != "Error"; i++ {
		s.exit(r, &r.Containers[i], 0)
	}
}

func (s *Server) exit(r *row, c *Container, code int) {
	if c.Init || s.opts.LiveStatus {
		s.set(c, "Stopped", fmt.Sprintf("Exited(%d) 1 seconds ago ", code))
	}
	if c.Init && r.Status != "Error" {
		s.proceed(r)
	}
}

func (s *Server) set(c *Container, status, detail string) {
	c.Status, c.updated = status, time.Now()
	if s.opts.Docker {
		c.detail = detail
	}
}
