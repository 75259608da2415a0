// Package dockertest is a stand-in for a Docker Engine or for Hyper.sh, for tests.
//
// A [Server] is an [http.Handler] that keeps containers, volumes and images in
// memory and refuses what the real service refuses: a hostname on a container
// that joins another's network, an upload into a read-only mount, a volume
// subpath before API 1.45, a bad Hyper.sh signature. It starts no processes. A
// started container runs until the test calls [Server.Exit], or until
// [Options.Run] returns.
package dockertest

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/docker/docker/api/types/system"
	"github.com/docker/docker/api/types/versions"
)

const hyperVersion = "1.23"

// Options set up a Server. The zero value is a Docker Engine 28 that can pull any image.
type Options struct {
	// APIVersion is the highest API version served. The default is 1.51.
	APIVersion string
	// MinAPIVersion is the lowest API version served. The default is 1.24.
	MinAPIVersion string
	// HyperSh, if set, makes the server Hyper.sh: API 1.23 and signed requests.
	HyperSh *Account
	// NoAppArmor makes it an engine whose machine lacks AppArmor.
	NoAppArmor bool
	// Run, if set, plays the program of every container and exec, and returns its
	// exit code. It must return soon after the process's context is done.
	Run func(*Process) int
	// Dial, if set, makes the connections that dockerclient opens from inside a sandbox, to
	// an address of the form host:port. Without it, or if it fails, the port refuses.
	Dial func(sandbox Container, address string) (net.Conn, error)
}

// Server is the stand-in. It is safe for concurrent use.
type Server struct {
	opts  Options
	mux   *http.ServeMux
	calls atomic.Int64
	runs  sync.WaitGroup

	mu         sync.Mutex
	serial     int
	containers map[string]*box // by ID
	names      map[string]*box
	byLabel    index[*box]
	volumes    map[string]*disk
	diskLabel  index[*disk]
	hostPorts  map[string]*box
	execs      map[string]*execution
	registry   map[string]Image
	images     map[string]Image
	pulls      map[string]int
	tags       map[string][]string // further names of an image, by its ID
	journal    journal
}

// New returns a server with no containers, volumes or images.
func New(opts Options) *Server {
	if opts.APIVersion == "" {
		opts.APIVersion = "1.51"
	}
	if opts.MinAPIVersion == "" {
		opts.MinAPIVersion = "1.24"
	}
	if opts.HyperSh != nil {
		opts.APIVersion, opts.MinAPIVersion = hyperVersion, hyperVersion
	}
	s := &Server{
		opts: opts, mux: http.NewServeMux(),
		containers: map[string]*box{}, names: map[string]*box{}, byLabel: index[*box]{},
		volumes: map[string]*disk{}, diskLabel: index[*disk]{},
		hostPorts: map[string]*box{}, execs: map[string]*execution{},
		registry: map[string]Image{}, images: map[string]Image{}, pulls: map[string]int{}, tags: map[string][]string{},
		journal: journal{changed: make(chan struct{})},
	}
	s.routes()
	return s
}

func (s *Server) routes() {
	s.route("GET /info", s.info)
	s.route("POST /images/create", s.pull)
	s.route("GET /images/{path...}", s.inspectImage)
	s.route("GET /volumes", s.listVolumes)
	s.route("DELETE /volumes/{name}", s.removeVolume)
	s.route("GET /containers/json", s.list)
	s.route("POST /containers/create", s.create)
	s.route("GET /containers/{id}/json", s.on(s.inspect))
	s.route("POST /containers/{id}/start", s.on(s.start))
	s.route("POST /containers/{id}/stop", s.on(s.stop))
	s.route("POST /containers/{id}/rename", s.on(s.rename))
	s.route("DELETE /containers/{id}", s.on(s.remove))
	s.route("GET /containers/{id}/logs", s.on(s.logs))
	s.route("POST /containers/{id}/exec", s.on(s.createExec))
	s.route("POST /exec/{id}/start", s.onExec(s.startExec))
	s.route("POST /exec/{id}/resize", s.resizeTerminal)
	s.route("POST /containers/{id}/resize", s.resizeTerminal)
	s.route("POST /containers/{id}/attach", s.on(s.attachTo))
	s.route("GET /exec/{id}/json", s.onExec(s.inspectExec))
	if s.opts.HyperSh == nil {
		s.route("POST /volumes/create", s.createVolume)
		s.route("GET /volumes/{name}", s.inspectVolume)
		s.route("POST /images/{path...}", s.tagImage)
		s.route("GET /images/json", s.listImages)
		s.route("DELETE /images/{path...}", s.removeImage)
		s.route("GET /events", s.events)
		s.route("PUT /containers/{id}/archive", s.on(s.upload))
		s.route("HEAD /containers/{id}/archive", s.on(s.stat))
		s.route("GET /containers/{id}/archive", s.on(s.download))
		s.route("GET /containers/{id}/stats", s.on(s.stats))
		s.route("POST /containers/{id}/update", s.on(s.update))
	}
}

// Calls returns how many requests the server has received.
func (s *Server) Calls() int { return int(s.calls.Load()) }

// Close kills every container and waits for the calls of [Options.Run] to return.
func (s *Server) Close() {
	s.mu.Lock()
	for _, b := range s.containers {
		s.kill(b, exitKilled)
	}
	s.mu.Unlock()
	s.runs.Wait()
}

// ServeHTTP implements [http.Handler].
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.calls.Add(1)
	w.Header().Set("Api-Version", s.opts.APIVersion)
	if r.URL.Path == "/_ping" && s.opts.HyperSh == nil {
		w.Header().Set("Ostype", "linux")
		_, _ = w.Write([]byte("OK"))
		return
	}
	s.mux.ServeHTTP(w, r)
}

// A call is one request, with its body read.
type call struct {
	*http.Request
	body    []byte
	version string
}

func (c call) query(key string) string { return c.URL.Query().Get(key) }

func (c call) flag(key string) bool {
	v := strings.ToLower(c.query(key))
	return v != "" && v != "0" && v != "no" && v != "false" && v != "none"
}

func (c call) before(version string) bool { return versions.LessThan(c.version, version) }

// decode reads a JSON body. Unlike an engine it refuses a field that it does
// not know, which an engine would drop in silence.
func (c call) decode(into any) error {
	if ct := c.Header.Get("Content-Type"); !strings.HasPrefix(ct, "application/json") {
		return fmt.Errorf("unsupported Content-Type header (%s): must be 'application/json'", ct)
	}
	dec := json.NewDecoder(strings.NewReader(string(c.body)))
	dec.DisallowUnknownFields()
	if err := dec.Decode(into); err != nil {
		return fmt.Errorf("invalid JSON: %w", err)
	}
	return nil
}

// A reply is worked out under the server's lock and written after it is released.
type reply func(http.ResponseWriter)

func code(status int) reply { return func(w http.ResponseWriter) { w.WriteHeader(status) } }

func answer(status int, body any) reply {
	return func(w http.ResponseWriter) {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(status)
		_ = json.NewEncoder(w).Encode(body)
	}
}

func (s *Server) fail(status int, format string, args ...any) reply {
	message := fmt.Sprintf(format, args...)
	if s.opts.HyperSh != nil { // errors became JSON in API 1.24
		return func(w http.ResponseWriter) { http.Error(w, message, status) }
	}
	return answer(status, map[string]string{"message": message})
}

func (s *Server) route(pattern string, handle func(call) reply) {
	method, path, _ := strings.Cut(pattern, " ")
	s.mux.HandleFunc(method+" /{version}"+path, func(w http.ResponseWriter, r *http.Request) {
		s.admit(r, handle)(w)
	})
}

func (s *Server) admit(r *http.Request, handle func(call) reply) reply {
	body, err := readBody(r)
	if err != nil {
		return s.fail(http.StatusBadRequest, "%v", err)
	}
	c := call{Request: r, body: body, version: strings.TrimPrefix(r.PathValue("version"), "v")}
	if account := s.opts.HyperSh; account != nil {
		if err := account.verify(c, time.Now()); err != nil {
			return s.fail(http.StatusForbidden, "%v", err)
		}
	}
	switch {
	case c.before(s.opts.MinAPIVersion):
		return s.fail(http.StatusBadRequest, "client version %s is too old. Minimum supported API version is %s, please upgrade your client to a newer version", c.version, s.opts.MinAPIVersion)
	case versions.GreaterThan(c.version, s.opts.APIVersion):
		return s.fail(http.StatusBadRequest, "client version %s is too new. Maximum supported API version is %s", c.version, s.opts.APIVersion)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return handle(c)
}

// on finds the container that the path names.
func (s *Server) on(handle func(call, *box) reply) func(call) reply {
	return func(c call) reply {
		b := s.find(c.PathValue("id"))
		if b == nil {
			return s.fail(http.StatusNotFound, "No such container: %s", c.PathValue("id"))
		}
		return handle(c, b)
	}
}

func (s *Server) find(idOrName string) *box {
	if b := s.containers[idOrName]; b != nil {
		return b
	}
	return s.names[strings.TrimPrefix(idOrName, "/")]
}

func (s *Server) newID() string {
	s.serial++
	return digest([]byte(strconv.Itoa(s.serial)))
}

func digest(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

func (s *Server) info(call) reply {
	security := []string{"name=seccomp,profile=builtin"}
	if !s.opts.NoAppArmor {
		security = append(security, "name=apparmor")
	}
	return answer(http.StatusOK, system.Info{
		SecurityOptions: security, MemoryLimit: true, CPUCfsQuota: true,
		Name: "dockertest", OSType: "linux", Architecture: "x86_64",
		NCPU: 8, MemTotal: 32 << 30, Containers: len(s.containers), SystemTime: time.Now().Format(time.RFC3339Nano),
	})
}
