package dockertest

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/events"
	"github.com/docker/docker/api/types/network"
	"github.com/docker/go-units"
)

// A box is a container. What its config and host point to never changes.
type box struct {
	id, name string
	imageID  string
	serial   int
	config   *container.Config
	host     *container.HostConfig
	mounts   []attachment
	root     tree
	created  time.Time

	status            container.ContainerState
	started, finished time.Time
	exitCode          int
	oomKilled         bool
	startError        string
	health            container.HealthStatus
	streak            int
	restarts, starts  int
	ip                string

	stopped bool // by a request, so the restart policy does not act
	backoff time.Duration
	timer   *time.Timer
	signal  context.CancelFunc
	ended   chan struct{}  // closed when the current run ends
	stdin   io.WriteCloser // of the current run, if the container keeps one open
	output  []entry
	changed chan struct{} // closed, and replaced, on new output
}

// alive is the API's Running, which also holds between two restarts.
func (b *box) alive() bool {
	return b.status == container.StateRunning || b.status == container.StateRestarting
}

func (b *box) argv() []string { return slices.Concat(b.config.Entrypoint, b.config.Cmd) }

func (s *Server) create(c call) reply {
	var req container.CreateRequest
	if err := c.decode(&req); err != nil {
		return s.fail(http.StatusBadRequest, "%v", err)
	}
	if req.Config == nil {
		return s.fail(http.StatusBadRequest, "config cannot be empty in order to create a container")
	}
	req.HostConfig = cmp.Or(req.HostConfig, &container.HostConfig{})
	if err := s.validate(c, req.Config, req.HostConfig); err != nil {
		return s.fail(http.StatusBadRequest, "%v", err)
	}
	key := imageKey(req.Image)
	for present := range s.images {
		if imageID(present) == req.Image {
			key = present
		}
	}
	image, ok := s.images[key]
	if !ok {
		return s.fail(http.StatusNotFound, "No such image: %s", req.Image)
	}
	inherit(req.Config, image)
	b := &box{
		id: s.newID(), imageID: imageID(key), config: req.Config, host: req.HostConfig, root: newTree(),
		created: time.Now(), status: container.StateCreated, changed: make(chan struct{}),
	}
	b.serial, b.name = s.serial, cmp.Or(strings.TrimPrefix(c.query("name"), "/"), b.id[:12])
	if len(b.argv()) == 0 {
		return s.fail(http.StatusBadRequest, "no command specified")
	}
	if refusal := s.checkName(b.name); refusal != nil {
		return refusal
	}
	if refusal := s.checkNewVolumes(b.host.Mounts); refusal != nil {
		return refusal
	}
	if !b.host.UTSMode.IsHost() {
		b.config.Hostname = cmp.Or(b.config.Hostname, b.id[:12])
	}
	b.root["/etc/hosts"] = File{Data: []byte("127.0.0.1\tlocalhost\n"), Mode: 0o644}
	s.pinNamespaces(b.host)
	s.attach(b, image)
	s.containers[b.id], s.names[b.name] = b, b
	s.byLabel.add(b, b.config.Labels)
	s.emit(b, events.ActionCreate)
	warnings := []string{}
	if b.host.NetworkMode.IsHost() && len(b.host.PortBindings) > 0 {
		warnings = append(warnings, "Published ports are discarded when using host network mode")
	}
	return answer(http.StatusCreated, container.CreateResponse{ID: b.id, Warnings: warnings})
}

func (s *Server) checkName(name string) reply {
	if err := s.validateName(name); err != nil {
		return s.fail(http.StatusBadRequest, "%v", err)
	}
	if other := s.names[name]; other != nil {
		return s.fail(http.StatusConflict, "Conflict. The container name %q is already in use by container %q.", "/"+name, other.id)
	}
	return nil
}

// inherit merges an image into a config: an entrypoint drops the image's
// command too, and an empty but present one clears the image's.
func inherit(cfg *container.Config, image Image) {
	if len(cfg.Entrypoint) == 0 {
		if len(cfg.Cmd) == 0 {
			cfg.Cmd = image.Cmd
		}
		if cfg.Entrypoint == nil {
			cfg.Entrypoint = image.Entrypoint
		}
	}
	if len(cfg.Entrypoint) == 1 && cfg.Entrypoint[0] == "" {
		cfg.Entrypoint = nil
	}
	cfg.User = cmp.Or(cfg.User, image.User)
	if from := image.Healthcheck; from != nil {
		h := cmp.Or(cfg.Healthcheck, &container.HealthConfig{})
		cfg.Healthcheck = h
		if len(h.Test) == 0 {
			h.Test = from.Test
		}
		h.Interval, h.Timeout, h.Retries = cmp.Or(h.Interval, from.Interval), cmp.Or(h.Timeout, from.Timeout), cmp.Or(h.Retries, from.Retries)
		h.StartPeriod, h.StartInterval = cmp.Or(h.StartPeriod, from.StartPeriod), cmp.Or(h.StartInterval, from.StartInterval)
	}
	for _, env := range image.Env {
		name, _, _ := strings.Cut(env, "=")
		if !slices.ContainsFunc(cfg.Env, func(e string) bool { return strings.HasPrefix(e, name+"=") }) {
			cfg.Env = append(cfg.Env, env)
		}
	}
}

// pinNamespaces turns the names of joined containers into IDs, so they survive a rename.
func (s *Server) pinNamespaces(host *container.HostConfig) {
	for _, mode := range []*string{(*string)(&host.NetworkMode), (*string)(&host.IpcMode), (*string)(&host.PidMode)} {
		if name, ok := strings.CutPrefix(*mode, "container:"); ok && s.find(name) != nil {
			*mode = "container:" + s.find(name).id
		}
	}
}

func (s *Server) rename(c call, b *box) reply {
	name := c.query("name")
	if name == b.name {
		return s.fail(http.StatusBadRequest, "Renaming a container with the same name as its current name")
	}
	if refusal := s.checkName(name); refusal != nil {
		return refusal
	}
	delete(s.names, b.name)
	b.name, s.names[name] = name, b
	s.emit(b, events.ActionRename)
	return code(http.StatusNoContent)
}

func (s *Server) remove(c call, b *box) reply {
	if b.alive() && !c.flag("force") {
		return s.fail(http.StatusConflict, "cannot remove container %q: container is running: stop the container before removing or force remove", b.name)
	}
	s.kill(b, exitKilled)
	delete(s.containers, b.id)
	delete(s.names, b.name)
	s.byLabel.remove(b, b.config.Labels)
	s.detach(b, c.flag("v"))
	s.emit(b, events.ActionDestroy)
	if s.opts.HyperSh != nil {
		return answer(http.StatusOK, []string{})
	}
	return code(http.StatusNoContent)
}

func (s *Server) inspect(c call, b *box) reply {
	inspected := b.inspect()
	if size := b.root.size(); c.flag("size") {
		inspected.SizeRw = &size
	}
	return answer(http.StatusOK, inspected)
}

func (b *box) inspect() container.InspectResponse {
	stamp := func(t time.Time) string { return t.UTC().Format(time.RFC3339Nano) }
	state := &container.State{
		Status: b.status, Running: b.alive(), Restarting: b.status == container.StateRestarting,
		OOMKilled: b.oomKilled, ExitCode: b.exitCode, Error: b.startError,
		StartedAt: stamp(b.started), FinishedAt: stamp(b.finished),
	}
	if b.health != "" {
		state.Health = &container.Health{Status: b.health, FailingStreak: b.streak}
	}
	argv := b.argv()
	return container.InspectResponse{
		ContainerJSONBase: &container.ContainerJSONBase{
			ID: b.id, Name: "/" + b.name, Created: stamp(b.created), Path: argv[0], Args: argv[1:],
			State: state, Image: b.imageID, RestartCount: b.restarts, HostConfig: b.host,
		},
		Config:          b.config,
		NetworkSettings: &container.NetworkSettings{Networks: b.networks()},
	}
}

func (b *box) networks() map[string]*network.EndpointSettings {
	if b.host.NetworkMode.IsContainer() {
		return map[string]*network.EndpointSettings{}
	}
	return map[string]*network.EndpointSettings{cmp.Or(string(b.host.NetworkMode), "bridge"): {IPAddress: b.ip}}
}

func (s *Server) list(c call) reply {
	found, err := s.byLabel.match(c, s.containers, func(b *box) map[string]string { return b.config.Labels })
	if err != nil {
		return s.fail(http.StatusBadRequest, "%v", err)
	}
	slices.SortFunc(found, func(a, b *box) int { return b.serial - a.serial })
	all, out := c.flag("all"), make([]container.Summary, 0, len(found))
	for _, b := range found {
		if !all && !b.alive() {
			continue
		}
		out = append(out, container.Summary{
			ID: b.id, Names: []string{"/" + b.name}, Image: b.config.Image, ImageID: b.imageID, Created: b.created.Unix(),
			Command: strings.Join(b.argv(), " "), Labels: b.config.Labels, Status: b.describe(),
			State: b.status, NetworkSettings: &container.NetworkSettingsSummary{Networks: b.networks()},
		})
		if s.opts.HyperSh != nil { // Hyper.sh's reference shows it empty
			out[len(out)-1].State = ""
		}
	}
	return answer(http.StatusOK, out)
}

// describe is the STATUS column of docker ps.
func (b *box) describe() string {
	up, ago := "Up "+units.HumanDuration(time.Since(b.started)), units.HumanDuration(time.Since(b.finished))
	switch {
	case b.status == container.StateCreated:
		return "Created"
	case b.status == container.StateRestarting:
		return fmt.Sprintf("Restarting (%d) %s ago", b.exitCode, ago)
	case b.status == container.StateExited:
		return fmt.Sprintf("Exited (%d) %s ago", b.exitCode, ago)
	case b.health == container.Starting:
		return up + " (health: starting)"
	case b.health != "":
		return up + " (" + b.health + ")"
	}
	return up
}
