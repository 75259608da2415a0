package nomadclient_test

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
)

// engine stands in for the Docker Engine under Nomad's real docker driver. It
// runs nothing: it records what the driver asks for, and a test ends its
// containers.
type engine struct {
	host string

	mu         sync.Mutex
	containers map[string]*container // by name: task, "-", allocation ID
	logins     map[string]login      // by repository
}

type login struct{ Username, Password string }

// container is the body of a create call, and what became of it.
type container struct {
	Image, User, WorkingDir, Hostname string
	Entrypoint, Cmd, Env              []string
	HostConfig                        struct {
		Binds, CapAdd, CapDrop, SecurityOpt, ExtraHosts, GroupAdd []string
		DNS, DNSSearch, DNSOptions                                []string
		PortBindings                                              map[string][]struct{ HostPort string }
		Mounts                                                    []engineMount
		Memory, CPUQuota, CPUPeriod                               int64
		ReadonlyRootfs, Privileged                                bool
		NetworkMode, PidMode                                      string
		Sysctls                                                   map[string]string
	}

	exited   chan struct{}
	started  bool
	exitCode int
	oom      bool
	stopped  string // the call that stopped it
}

type engineMount struct {
	Type, Source, Target string
	ReadOnly             bool
	TmpfsOptions         struct{ SizeBytes int64 }
	VolumeOptions        struct {
		DriverConfig struct{ Options map[string]string }
	}
}

func startEngine(t *testing.T) *engine {
	e := &engine{containers: map[string]*container{}, logins: map[string]login{}}
	mux := http.NewServeMux()
	answer := func(pattern, body string) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, body) })
	}
	answer("GET /version", `{"Version":"24.0.0","ApiVersion":"1.43"}`)
	answer("GET /info", `{"OSType":"linux"}`)
	answer("GET /networks", `[]`)
	answer("GET /containers/json", `[]`)
	mux.HandleFunc("GET /images/", e.inspectImage)
	mux.HandleFunc("POST /images/create", e.pull)
	mux.HandleFunc("POST /containers/create", e.create)
	mux.HandleFunc("/containers/{name}/{verb}", e.act)
	srv := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if rest, ok := strings.CutPrefix(r.URL.Path, "/v1."); ok {
			r.URL.Path = rest[strings.IndexByte(rest, '/'):]
		}
		if r.Method == http.MethodDelete {
			w.WriteHeader(http.StatusNoContent)
			return
		}
		mux.ServeHTTP(w, r)
	}))
	t.Cleanup(func() { srv.CloseClientConnections(); srv.Close() })
	e.host = "tcp://" + srv.Listener.Addr().String()
	return e
}

// inspectImage knows an image once it is pulled, and gives its name as its ID.
func (e *engine) inspectImage(w http.ResponseWriter, r *http.Request) {
	image := strings.TrimSuffix(strings.TrimPrefix(r.URL.Path, "/images/"), "/json")
	e.mu.Lock()
	defer e.mu.Unlock()
	for repository := range e.logins {
		if strings.HasPrefix(image, repository) {
			_ = json.NewEncoder(w).Encode(map[string]string{"Id": image})
			return
		}
	}
	http.NotFound(w, r)
}

func (e *engine) pull(w http.ResponseWriter, r *http.Request) {
	repository := r.URL.Query().Get("fromImage")
	if strings.HasSuffix(repository, "/absent") {
		http.Error(w, `{"message":"manifest unknown"}`, http.StatusNotFound)
		return
	}
	var l login
	if header, err := base64.URLEncoding.DecodeString(r.Header.Get("X-Registry-Auth")); err == nil {
		_ = json.Unmarshal(header, &l)
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.logins[repository] = l
	_, _ = io.WriteString(w, `{"status":"done"}`)
}

func (e *engine) create(w http.ResponseWriter, r *http.Request) {
	c := &container{exited: make(chan struct{})}
	if err := json.NewDecoder(r.Body).Decode(c); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	name := r.URL.Query().Get("name")
	e.mu.Lock()
	defer e.mu.Unlock()
	e.containers[name] = c
	w.WriteHeader(http.StatusCreated)
	_ = json.NewEncoder(w).Encode(map[string]string{"Id": name})
}

func (e *engine) act(w http.ResponseWriter, r *http.Request) {
	name, verb := r.PathValue("name"), r.PathValue("verb")
	e.mu.Lock()
	c := e.containers[name]
	e.mu.Unlock()
	if c == nil {
		http.NotFound(w, r)
		return
	}
	if verb == "wait" || verb == "stats" {
		select {
		case <-c.exited:
		case <-r.Context().Done():
		}
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	switch verb {
	case "start":
		c.started = true
	case "stop", "kill":
		if c.running() {
			c.stopped = verb + "?" + r.URL.RawQuery
			c.exit(143, false)
		}
	case "wait":
		fmt.Fprintf(w, `{"StatusCode":%d}`, c.exitCode)
	case "json":
		fmt.Fprintf(w, `{"Id":%q,"Image":%q,"Config":{},"HostConfig":{},"NetworkSettings":{"Networks":{"bridge":{"IPAddress":"192.0.2.7"}}},"State":{"Running":%t,"OOMKilled":%t,"ExitCode":%d}}`,
			name, c.Image, c.running(), c.oom, c.exitCode)
	}
}

func (c *container) running() bool {
	select {
	case <-c.exited:
		return false
	default:
		return c.started
	}
}

func (c *container) exit(code int, oom bool) {
	c.exitCode, c.oom = code, oom
	close(c.exited)
}

// with calls f with the container of a task once it runs.
func (e *engine) with(t *testing.T, allocation, task string, f func(*container)) {
	t.Helper()
	eventually(t, "the container of "+task, func() bool {
		e.mu.Lock()
		defer e.mu.Unlock()
		c := e.containers[task+"-"+allocation]
		if c == nil || !c.started {
			return false
		}
		f(c)
		return true
	})
}
