package zuntest

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"time"
)

// validStates has the statuses in which Zun's API accepts each action.
var validStates = map[string][]string{
	"delete":         {"Created", "Error", "Stopped", "Deleted", "Dead"},
	"start":          {"Created", "Stopped", "Error"},
	"stop":           {"Running"},
	"unpause":        {"Paused"},
	"execute":        {"Running"},
	"execute_resize": {"Running"},
	"attach":         {"Running"},
	"resize":         {"Running"},
	"stats":          {"Running"},
	"update":         {"Created", "Running", "Stopped", "Paused"},
	"put_archive":    {"Created", "Running", "Stopped", "Paused"},
	"logs":           {"Created", "Error", "Paused", "Running", "Stopped", "Unknown"},
}

// A plainRow is a plain container in Zun's database, with what Docker holds for it.
type plainRow struct {
	PlainContainer
	id               int
	created, updated time.Time
	// detail is refreshed only when the container is shown by itself.
	reason, detail, task string
	actions              []*action
	// hosted is true if the row names a compute host.
	hosted bool
	docker engineContainer
}

// An action is an entry of a container's history.
type action struct {
	name              string
	started, finished time.Time
}

func (s *Server) routePlain(v1 string) {
	s.mux.Handle("POST "+v1+"containers", s.api(s.createPlain))
	s.mux.Handle("GET "+v1+"containers", s.api(s.listPlain))
	one := v1 + "containers/{ref}"
	s.mux.Handle("GET "+one, s.onPlain("", s.showPlain))
	s.mux.Handle("PATCH "+one, s.onPlain("update", s.renamePlain))
	s.mux.Handle("DELETE "+one, s.onPlain("delete", s.deletePlain))
	s.mux.Handle("GET "+one+"/container_actions", s.onPlain("", listActions))
	s.mux.Handle("POST "+one+"/start", s.onPlain("start", s.startPlain))
	s.mux.Handle("POST "+one+"/stop", s.onPlain("stop", s.stopPlain))
	s.mux.Handle("POST "+one+"/unpause", s.onPlain("unpause", s.unpausePlain))
	s.mux.Handle("POST "+one+"/put_archive", s.onPlain("put_archive", s.putArchive))
	s.mux.Handle("POST "+one+"/execute", s.onPlain("execute", s.execute))
	s.mux.Handle("POST "+one+"/execute_resize", s.onPlain("execute_resize", resizeTerminal))
	s.mux.Handle("GET "+one+"/attach", s.onPlain("attach", s.attachPlain))
	s.mux.Handle("POST "+one+"/resize", s.onPlain("resize", resizeTerminal))
	s.mux.Handle("GET "+one+"/logs", s.onPlain("logs", s.logs))
	s.mux.Handle("GET "+one+"/stats", s.onPlain("stats", s.stats))
}

// onPlain looks the container up, never among a capsule's, and checks the database's status.
func (s *Server) onPlain(action string, handle func(call, *plainRow) answer) http.Handler {
	return s.api(func(c call) answer {
		r, bad := s.findPlain(c.PathValue("ref"))
		switch {
		case r == nil:
			return bad
		case action != "" && !slices.Contains(validStates[action], r.Status):
			return failure(http.StatusConflict, "invalid-state-exception", "Cannot "+action+" container "+r.UUID+" in "+r.Status+" state")
		}
		return handle(c, r)
	})
}

func (s *Server) findPlain(ref string) (*plainRow, answer) {
	var found *plainRow
	for _, r := range s.plain {
		switch {
		case r.UUID != ref && r.Name != ref:
		case found != nil:
			return nil, ambiguous()
		default:
			found = r
		}
	}
	if found == nil {
		return nil, notFound(ref)
	}
	return found, answer{}
}

// plainSpec is the part of a create request that has an effect.
type plainSpec struct {
	Name, Image, WorkDir, Hostname, Registry string
	Entrypoint, Command                      []string
	Environment, Labels                      map[string]string
	CPU                                      float64
	Interactive                              bool
	Memory                                   int
	Mounts                                   []struct{ Source, Destination, Type string }
	Nets                                     []struct{ Network string }
	RestartPolicy                            struct{ Name string } `json:"restart_policy"`
	SecurityGroups                           []string              `json:"security_groups"`
	Zone                                     string                `json:"availability_zone"`
}

// createPlain takes Zun's steps in Zun's order, since that decides what a failure leaves behind.
func (s *Server) createPlain(c call) answer {
	var spec plainSpec
	if bad, ok := c.decode(plainRule(c.minor), &spec); !ok {
		return bad
	}
	if bad, ok := s.checkQuota(spec); !ok {
		return bad
	}
	r := &plainRow{created: time.Now(), PlainContainer: PlainContainer{
		UUID: s.newUUID(), Name: spec.Name, Labels: spec.Labels, Status: "Creating", Zone: spec.Zone,
		Image: spec.Image, Env: spec.Environment, WorkDir: spec.WorkDir, Hostname: spec.Hostname, Stdin: spec.Interactive,
		CPU: cmp.Or(spec.CPU, 1), MemoryMiB: cmp.Or(spec.Memory, 512),
		RestartPolicy: spec.RestartPolicy.Name, SecurityGroups: spec.SecurityGroups, Mounts: map[string]string{},
	}}
	r.id = s.serial
	for _, net := range spec.Nets {
		r.Networks = append(r.Networks, net.Network)
	}
	if spec.Registry != "" {
		login, bad := s.findLogin(spec.Registry)
		if login == nil {
			return bad
		}
		r.Login = login.UUID
	}
	if len(spec.Hostname) > 63 {
		return serverError() // It passes the schema, but not the column.
	}
	if s.opts.UniqueNames && slices.ContainsFunc(s.plain, func(other *plainRow) bool { return other.Name == r.Name }) {
		return nameTaken(r.Name)
	}

	// From here on a failure leaves a row in Creating, which only an administrator can delete.
	r.Abandoned = true
	s.plain = append(s.plain, r)
	if s.breaks > 0 {
		s.breaks--
		return serverError()
	}
	for _, m := range spec.Mounts {
		if m.Type == "bind" {
			continue
		}
		if bad, ok := s.volumeUsable(m.Source); !ok {
			return bad
		}
		r.Mounts[m.Destination] = m.Source
	}
	r.Abandoned = false
	if s.full {
		r.fail(reasonNoHost)
		return answer{http.StatusAccepted, r.view(c)}
	}
	r.hosted = true
	s.cast(r, "create", func() { s.pullAndCreate(r, spec) })
	if c.URL.Query().Get("run") == "true" {
		s.later(s.opts.HostDelay, r.start)
	}
	return answer{http.StatusAccepted, r.view(c)}
}

// checkQuota counts a container that names no size as needing none, as Zun does.
func (s *Server) checkQuota(spec plainSpec) (answer, bool) {
	used := map[string]float64{"containers": 1, "cpu": spec.CPU, "memory": float64(spec.Memory)}
	for _, r := range s.plain {
		used["containers"]++
		used["cpu"] += r.CPU
		used["memory"] += float64(r.MemoryMiB)
	}
	limits := s.limits()
	for _, name := range slices.Sorted(maps.Keys(used)) {
		if limits[name] >= 0 && used[name] > float64(limits[name]) {
			return failure(http.StatusForbidden, "over-quota", "Quota exceeded for resources: ['"+name+"']"), false
		}
	}
	return answer{}, true
}

// cast records an action, and has the compute host carry it out after the answer.
func (s *Server) cast(r *plainRow, name string, work func()) {
	a := &action{name: name, started: time.Now()}
	r.actions = append(r.actions, a)
	s.later(s.opts.HostDelay, func() {
		work()
		a.finished = time.Now()
	})
}

func (r *plainRow) fail(reason string) {
	r.Status, r.reason, r.updated = "Error", reason, time.Now()
}

// showPlain asks Docker, unless the host is down.
func (s *Server) showPlain(c call, r *plainRow) answer {
	if !s.hostDown {
		r.inspect()
	}
	return answer{http.StatusOK, r.view(c)}
}

func (s *Server) listPlain(c call) answer {
	rows := s.plain
	for key, values := range c.URL.Query() {
		switch key {
		case "limit", "marker", "sort_key", "sort_dir":
		case "name":
			rows = slices.DeleteFunc(slices.Clone(rows), func(r *plainRow) bool { return r.Name != values[0] })
		default:
			return failure(http.StatusBadRequest, "invalid-value", "Unknown parameters: "+key)
		}
	}
	return page(s, c, "containers", rows, func(r *plainRow) string { return r.UUID }, func(r *plainRow) object { return r.view(c) })
}

func (s *Server) renamePlain(c call, r *plainRow) answer {
	var patch struct{ Name string }
	if bad, ok := c.decode(fields(map[string]rule{"name": nameRule}, "name"), &patch); !ok {
		return bad
	}
	r.Name, r.updated = patch.Name, time.Now()
	return answer{http.StatusOK, r.view(c)}
}

// deletePlain knows only what a project's member may do: there is no force.
func (s *Server) deletePlain(_ call, r *plainRow) answer {
	switch {
	case !r.hosted:
		s.destroyPlain(r)
	case s.hostDown:
		return serverError()
	default:
		r.Deleting = true
		s.cast(r, "delete", func() {
			r.Status, r.task = "Deleting", "container_deleting"
			s.later(s.opts.DeleteDelay, func() { s.destroyPlain(r) })
		})
	}
	return answer{status: http.StatusNoContent}
}

func (s *Server) destroyPlain(r *plainRow) {
	s.plain = slices.DeleteFunc(s.plain, func(other *plainRow) bool { return other == r })
}

func listActions(_ call, r *plainRow) answer {
	const layout = "2006-01-02T15:04:05.000000"
	views := []object{}
	for _, a := range slices.Backward(r.actions) {
		views = append(views, object{
			"action": a.name, "container_uuid": r.UUID, "message": nil,
			"start_time": stamp(a.started.Truncate(time.Second), layout), "finish_time": stamp(a.finished.Truncate(time.Second), layout),
		})
	}
	return answer{http.StatusOK, object{"containerActions": views}}
}

func (s *Server) startPlain(_ call, r *plainRow) answer {
	s.cast(r, "start", r.start)
	return answer{status: http.StatusAccepted}
}

func (s *Server) stopPlain(c call, r *plainRow) answer {
	seconds, err := strconv.ParseUint(cmp.Or(c.URL.Query().Get("timeout"), "10"), 10, 63)
	if err != nil {
		return failure(http.StatusBadRequest, "schema-validation-error", "Invalid input for query parameters 'timeout'.")
	}
	s.cast(r, "stop", func() {
		r.GracePeriod = time.Duration(seconds) * time.Second
		r.stop()
	})
	return answer{status: http.StatusAccepted}
}

func (s *Server) unpausePlain(_ call, r *plainRow) answer {
	s.cast(r, "unpause", func() { r.State, r.Status = "running", "Running" })
	return answer{status: http.StatusAccepted}
}

// view is the container as the API shows it to a user who is no administrator.
func (r *plainRow) view(c call) object {
	v := object{
		"uuid": r.UUID, "name": r.Name, "user_id": UserID, "project_id": ProjectID, "image": r.Image,
		"labels": r.Labels, "environment": r.Env, "entrypoint": r.docker.entrypoint, "command": r.docker.command,
		"status": r.Status, "status_reason": orNull(r.reason), "status_detail": orNull(r.detail), "task_state": orNull(r.task),
		"created_at": stamp(r.created, time.DateTime), "updated_at": stamp(r.updated, time.DateTime),
		"cpu": r.CPU, "memory": strconv.Itoa(r.MemoryMiB), "registry_id": orNull(r.Login), "addresses": object{},
	}
	if r.State != "" {
		v["addresses"] = c.addresses(r.id, r.UUID)
	}
	return v
}

// decode validates a JSON body, and reads it into target.
func (c call) decode(valid rule, target any) (answer, bool) {
	var body any
	if json.Unmarshal(c.body, &body) != nil {
		return failure(http.StatusBadRequest, "", ""), false
	}
	if err := valid("body", body); err != nil {
		return failure(http.StatusBadRequest, "schema-validation-error", err.Error()), false
	}
	return serverError(), json.Unmarshal(c.body, target) == nil
}
