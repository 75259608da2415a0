// Package zuntest is a stand-in for OpenStack Zun's capsules and plain containers, and
// for the Keystone in front of it.
//
// It keeps the habits of the real service that trip clients up. It is mounted under a path
// prefix that its paging links lose, names are not unique, validation errors echo the
// offending value, a failed create can leave a row behind, and most calls only begin their
// work. A capsule's containers are renamed, and their status is not refreshed. A plain
// container's is, but a list shows no exit code.
//
// It was written from Zun's and Docker's source code, not from recorded traffic.
package zuntest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// Options describe the cloud that a [Server] stands in for. The zero value is
// a current Zun with the CRI driver, on which every capsule starts at once.
type Options struct {
	// Prefix is the path under which Zun is mounted: "/container" if empty,
	// and none if "/". Keystone is always under "/identity".
	Prefix string
	// Docker selects Zun's Docker driver, the only one that reports exit codes.
	Docker bool
	// LiveStatus shows the exit of a container whose capsule is already up.
	// Zun as released keeps calling such a container Running.
	LiveStatus bool
	// Manual keeps each capsule in Creating until [Server.Start], and each init
	// container running until [Server.Exit].
	Manual bool
	// MaxMinorVersion is N in the newest microversion 1.N. The default is 40.
	MaxMinorVersion int
	// PageSize is the most items in one answer. The default is 1000.
	PageSize int
	// DeleteDelay is how long a workload outlives its delete. The default is 10 ms.
	DeleteDelay time.Duration
	// UniqueNames refuses a second workload of one name, as Zun does with
	// unique_container_name_scope set.
	UniqueNames bool
	// Volumes are the IDs of the project's Cinder volumes. If nil, every ID exists.
	Volumes []string
	// Quota holds the project's limits, by Zun's names ("cpu", "memory" in MiB,
	// "containers"), where they differ from Zun's defaults. -1 is unlimited.
	// Zun holds only plain containers to them.
	Quota map[string]int
	// BrokenInitContainers fails a capsule once its first init container has started, as
	// Zun does with version 8 or later of the Python package tenacity.
	BrokenInitContainers bool

	// Address, if set, is the one IPv4 address of every workload, such as "127.0.0.1" for a
	// test that connects to pods.
	Address string

	// Images describes plain containers' images, by the names that requests use.
	Images map[string]Image
	// HostDelay is how long the compute host takes to create, start or stop a plain container.
	HostDelay time.Duration
	// CNI selects the network driver that runs a plain container's command line through a shell.
	CNI bool
	// Exec plays a command in the plain container with the given name. It must not call the
	// server. The default knows echo, true, false, sleep, env, cat, "stat -L -c %a" and
	// "nc -z", which reaches every port.
	Exec func(container string, argv []string) ExecResult
	// ExecTimeout is how long Zun takes to give up on a command that times out. The default is no time.
	ExecTimeout time.Duration
	// ReplyTimeout is how long Zun's API waits for a reply that its compute host can't send,
	// such as one with output that is not UTF-8. The default is a minute.
	ReplyTimeout time.Duration
}

// Server serves Keystone and Zun. It is safe for concurrent use.
type Server struct {
	opts Options
	mux  *http.ServeMux

	mu        sync.Mutex
	serial    int // the last number used for a row, a UUID or a token
	tokens    map[string]bool
	rows      []*row // in order of creation
	byUUID    map[string]*row
	byName    map[string][]*row
	deleting  []*row // in order of goneAt
	leaked    []string
	plain     []*plainRow // in order of creation
	logins    []Login
	tasks     []task
	hostDown  bool
	terminals map[string]bool // the tokens of the WebSocket proxy
	full      bool
	breaks    int
	calls     Calls
}

// A task is work that the compute host has yet to do.
type task struct {
	due  time.Time
	work func()
}

// Calls counts the sign-ins, and the requests about capsules, that a [Server] has accepted.
type Calls struct {
	Auth, Create, Get, List, Delete int
}

// New returns a stand-in with no workloads.
func New(opts Options) *Server {
	opts.Prefix = strings.TrimSuffix(cmp.Or(opts.Prefix, "/container"), "/")
	opts.MaxMinorVersion = cmp.Or(opts.MaxMinorVersion, 40)
	opts.PageSize = cmp.Or(opts.PageSize, 1000)
	opts.DeleteDelay = cmp.Or(opts.DeleteDelay, 10*time.Millisecond)
	opts.ReplyTimeout = cmp.Or(opts.ReplyTimeout, time.Minute)
	s := &Server{
		opts:      opts,
		mux:       http.NewServeMux(),
		tokens:    map[string]bool{},
		terminals: map[string]bool{},
		byUUID:    map[string]*row{},
		byName:    map[string][]*row{},
	}
	v1 := opts.Prefix + "/v1/"
	s.mux.HandleFunc("POST "+tokensPath, s.issueToken)
	s.mux.HandleFunc("GET "+tokensPath, s.showToken)
	s.mux.Handle("POST "+v1+"capsules", s.api(s.create))
	s.mux.Handle("GET "+v1+"capsules", s.api(s.list))
	s.mux.Handle("GET "+v1+"capsules/{ref}", s.api(s.show))
	s.mux.Handle("DELETE "+v1+"capsules/{ref}", s.api(s.delete))
	s.mux.Handle("GET "+v1+"quotas/{project}", s.api(s.quota))
	s.routePlain(v1)
	s.routeLogins(v1)
	s.mux.HandleFunc("GET "+terminalPath, s.serveTerminal)
	s.mux.Handle("GET "+cinderPath+"/volumes/{id}", s.api(s.showVolume))
	return s
}

// ServeHTTP implements [http.Handler].
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mux.ServeHTTP(w, r)
}

// Calls returns the number of requests of each kind so far.
func (s *Server) Calls() Calls {
	defer s.lock()()
	return s.calls
}

// lock takes the lock, does the work that is due, and returns the unlock.
func (s *Server) lock() func() {
	s.mu.Lock()
	for now := time.Now(); len(s.deleting) > 0 && !s.deleting[0].goneAt.After(now); {
		s.destroy(s.deleting[0])
		s.deleting = s.deleting[1:]
	}
	for !s.hostDown {
		i := slices.IndexFunc(s.tasks, func(t task) bool { return !t.due.After(time.Now()) })
		if i < 0 {
			break
		}
		work := s.tasks[i].work
		s.tasks = slices.Delete(s.tasks, i, i+1)
		work()
	}
	return s.mu.Unlock
}

func (s *Server) later(delay time.Duration, work func()) {
	s.tasks = append(s.tasks, task{time.Now().Add(delay), work})
}

// A call is an authenticated request to Zun.
type call struct {
	*http.Request
	minor   int // of the microversion
	body    []byte
	address string // Options.Address
	// delay holds the answer back, while other calls go on.
	delay *time.Duration
}

// An answer's body shares nothing that a later call changes.
type answer struct {
	status int
	body   any
}

type object = map[string]any

func (s *Server) api(handle func(call) answer) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, ok := readBody(w, r)
		if !ok {
			return
		}
		w.Header().Set("OpenStack-API-Minimum-Version", "container 1.1")
		w.Header().Set("OpenStack-API-Maximum-Version", fmt.Sprintf("container 1.%d", s.opts.MaxMinorVersion))
		var delay time.Duration
		a := s.serve(call{Request: r, body: body, address: s.opts.Address, delay: &delay}, handle)
		select {
		case <-time.After(delay):
		case <-r.Context().Done():
		}
		a.write(w)
	})
}

func (s *Server) serve(c call, handle func(call) answer) answer {
	defer s.lock()()
	if !s.tokens[c.Header.Get("X-Auth-Token")] {
		return unauthorized()
	}
	var ok bool
	c.minor, ok = s.microversion(c.Header.Get("OpenStack-API-Version"))
	if !ok {
		return failure(http.StatusNotAcceptable, "", "")
	}
	return handle(c)
}

func (s *Server) microversion(header string) (minor int, ok bool) {
	switch header {
	case "":
		return 1, true
	case "container latest":
		return s.opts.MaxMinorVersion, true
	}
	_, err := fmt.Sscanf(header+"\n", "container 1.%d\n", &minor)
	return minor, err == nil && minor >= 1 && minor <= s.opts.MaxMinorVersion
}

func readBody(w http.ResponseWriter, r *http.Request) ([]byte, bool) {
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, 16<<20))
	if err != nil {
		failure(http.StatusBadRequest, "", "").write(w)
	}
	return body, err == nil
}

func (a answer) write(w http.ResponseWriter) {
	if a.body == nil {
		w.WriteHeader(a.status)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(a.status)
	_ = json.NewEncoder(w).Encode(a.body) // A client that has left needs no answer.
}

func failure(status int, code, detail string) answer {
	title, _, _ := strings.Cut(detail, "\nTraceback")
	title, _, _ = strings.Cut(title, ".")
	return answer{status, object{"errors": []object{{
		"request_id": "", "code": "container." + code, "status": status,
		"title": title, "detail": detail, "links": []string{},
	}}}}
}

// hostFailure is a failure that the compute host has raised. Zun cuts the traceback from the title only.
func hostFailure(status int, code, detail string) answer {
	return failure(status, code, detail+"\nTraceback (most recent call last):\n  File \"zun/compute/manager.py\", line 830, in container_exec\n")
}

func notFound(ref string) answer {
	return failure(http.StatusNotFound, "container-not-found", "Container "+ref+" could not be found.")
}

func ambiguous() answer {
	return failure(http.StatusConflict, "conflict", "Multiple containers exist with same name. Please use the container uuid instead.")
}

func nameTaken(name string) answer {
	return failure(http.StatusConflict, "container-already-exists", "A container with name "+name+" already exists.")
}

// reasonNoHost is the status reason of a workload that the scheduler could not place.
const reasonNoHost = "There are not enough hosts available."

// page answers a request for a list, with the items that follow the marker.
func page[T any](s *Server, c call, kind string, items []T, uuid func(T) string, view func(T) object) answer {
	query, limit := c.URL.Query(), s.opts.PageSize
	if query.Has("limit") {
		n, err := strconv.Atoi(query.Get("limit"))
		if err != nil || n <= 0 {
			return failure(http.StatusBadRequest, "invalid-value", "Limit must be positive.")
		}
		limit = min(limit, n)
	}
	if marker := query.Get("marker"); marker != "" {
		i := slices.IndexFunc(items, func(item T) bool { return uuid(item) == marker })
		if i < 0 {
			return notFound(marker)
		}
		items = items[i+1:]
	}
	items = items[:min(limit, len(items))]
	views := make([]object, len(items))
	for i, item := range items {
		views[i] = view(item)
	}
	body := object{kind: views, "next": nil}
	if len(items) == limit {
		body["next"] = fmt.Sprintf("%s/v1/%s?sort_key=id&sort_dir=asc&limit=%d&marker=%s", origin(c.Request), kind, limit, uuid(items[limit-1]))
	}
	return answer{http.StatusOK, body}
}

// serverError is also what Zun answers to several mistakes of the client's.
func serverError() answer {
	return failure(http.StatusInternalServerError, "", "An unknown error has occurred.")
}

func origin(r *http.Request) string {
	if r.TLS != nil {
		return "https://" + r.Host
	}
	return "http://" + r.Host
}

func (s *Server) newUUID() string {
	s.serial++
	// Scrambled, so that UUIDs do not sort in order of creation.
	return fmt.Sprintf("%08x-0000-4000-8000-%012x", uint32(s.serial)*2654435761, s.serial)
}
