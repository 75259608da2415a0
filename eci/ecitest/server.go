// Package ecitest is a stand-in for Alibaba Cloud's Elastic Container Instance
// API (version 2018-08-08), for tests that have no account.
//
// A [Server] is an [http.Handler]. It checks signatures, parameter names,
// types and limits, repeats the answer to a known ClientToken, lists 20 groups
// to a page, and can hold calls to ECI's quotas. It runs nothing: a test says
// when a container starts, what it prints and how it exits. It is written from
// the API's documentation and has not been compared with the service.
//
// Methods that take a ref find a group by its ID, its name, or the value of a
// tag that no other group has, such as its pod's UID.
package ecitest

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"sync"
	"time"
)

// The region that a [Server] stands for, and the key pair that it accepts.
const (
	Region          = "cn-hangzhou"
	AccessKeyID     = "ecitest-key-id"
	AccessKeySecret = "ecitest-key-secret"
)

const maxRequestBytes = 16 << 20

// Options configure a [Server]. The zero value works.
type Options struct {
	// AutoRun calls [Server.Run] on every new group.
	AutoRun bool
	// Now stamps groups, containers and log lines. Nil means [time.Now].
	Now func() time.Time
	// CreateLag is how many answers to DescribeContainerGroups leave out a
	// new group that they should hold. The lag ends once a test moves the group on.
	CreateLag int
	// DeleteLag is how many answers to DescribeContainerGroups still show a
	// deleted group, as Terminating.
	DeleteLag int
	// Expand makes [Container] values show what a process would get if ECI
	// expanded $(VAR) as a kubelet does. Its documentation does not say.
	Expand bool
	// Quotas answers Throttling to an action that has been called as often in
	// the last minute as ECI's manual allows. Where that has no figure, 500 is assumed.
	Quotas bool
	// MaxCPU is the account's vCPU quota, which no new group may pass. Without one,
	// ListUsage shows 1000 and nothing is enforced.
	MaxCPU float64
	// Exec returns the output of a command in a running container. Without it,
	// commands print nothing.
	Exec func(groupID, container string, command []string) string
	// Stream, if set, takes the place of Exec for a command that runs on a WebSocket. It
	// returns when the command has ended.
	Stream func(Process)
}

// Server is the stand-in. It is safe for concurrent use.
type Server struct {
	opts Options

	mu            sync.Mutex
	store         store
	tokens        map[string]firstCreate
	execs         map[string]pendingExec
	nonces        nonces
	securityToken string
	failures      map[string][]*apiError
	calls         map[string]int
	// admitted holds the times of each action's calls in the last minute.
	admitted  map[string][]time.Time
	throttled int
}

// New returns a stand-in with no groups. Serve it with
// [net/http/httptest.NewTLSServer].
func New(opts Options) *Server {
	if opts.Now == nil {
		opts.Now = time.Now
	}
	return &Server{
		opts:     opts,
		store:    newStore(),
		tokens:   map[string]firstCreate{},
		execs:    map[string]pendingExec{},
		failures: map[string][]*apiError{},
		calls:    map[string]int{},
		admitted: map[string][]time.Time{},
	}
}

// Calls counts the requests for an action, such as "CreateContainerGroup",
// or for all actions if it is empty.
func (s *Server) Calls(action string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.calls[action]
}

// Throttled counts the requests that [Options.Quotas] has turned down.
func (s *Server) Throttled() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.throttled
}

// FailNext makes one more request for the action fail with an HTTP status and
// an error code, such as 400 "Throttling" or 403 "OperationDenied.NoStock".
func (s *Server) FailNext(action string, status int, code string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.failures[action] = append(s.failures[action], &apiError{status, code, "The test asked for this failure."})
}

// RequireSecurityToken makes the server accept only requests that carry this
// STS token, and answer any other as expired. Empty turns the check off.
func (s *Server) RequireSecurityToken(token string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.securityToken = token
}

// ForgetClientTokens lets every ClientToken expire, so that a repeated
// CreateContainerGroup makes another group.
func (s *Server) ForgetClientTokens() {
	s.mu.Lock()
	defer s.mu.Unlock()
	clear(s.tokens)
}

type apiError struct {
	status        int
	code, message string
}

func invalid(code, format string, args ...any) *apiError {
	return &apiError{http.StatusBadRequest, code, fmt.Sprintf(format, args...)}
}

// params are a request's parameters, from its query and its form together.
type params map[string]string

// answer is the JSON object of a response, less its RequestId.
type answer map[string]any

var actions = map[string]struct {
	schema    schema
	perMinute int
	handle    func(*Server, params) (answer, *apiError)
}{
	"CreateContainerGroup":              {createSchema, 1000, (*Server).create},
	"UpdateContainerGroup":              {updateSchema, 500, (*Server).update},
	"DeleteContainerGroup":              {deleteSchema, 1000, (*Server).delete},
	"DescribeContainerGroups":           {describeSchema, 2000, (*Server).describe},
	"DescribeContainerGroupStatus":      {changesSchema, 500, (*Server).describeStatus},
	"DescribeContainerGroupEvents":      {changesSchema, 500, (*Server).describeEvents},
	"DescribeContainerLog":              {logSchema, 500, (*Server).describeLog},
	"DescribeMultiContainerGroupMetric": {metricSchema, 500, (*Server).describeMetrics},
	"ExecContainerCommand":              {execSchema, 500, (*Server).exec},
	"ListUsage":                         {schema{}, 500, (*Server).listUsage},
}

// ServeHTTP answers the actions that package eciclient calls.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path == execPath {
		s.serveExec(w, r)
		return
	}
	status := http.StatusOK
	body, err := s.serve(w, r)
	if err != nil {
		status, body = err.status, answer{"Code": err.code, "Message": err.message, "HostId": r.Host}
	}
	if path, ok := body["WebSocketUri"].(string); ok {
		body["WebSocketUri"] = "wss://" + r.Host + path
	}
	body["RequestId"] = fmt.Sprintf("00000000-0000-4000-8000-%012X", s.Calls(""))
	w.Header().Set("Content-Type", "application/json;charset=utf-8")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // fails only if the client has left
}

func (s *Server) serve(w http.ResponseWriter, r *http.Request) (answer, *apiError) {
	p, err := readParams(w, r)
	if err != nil {
		return nil, err
	}
	name := p["Action"]
	action, ok := actions[name]
	if !ok {
		return nil, &apiError{http.StatusNotFound, "InvalidAction.NotFound", "The action is not known."}
	}
	err = checkSignature(r.Method, p)
	if err == nil {
		err = action.schema.check(p)
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	s.calls[""]++
	s.calls[name]++
	if err != nil {
		return nil, err
	}
	if err := s.checkFreshness(p); err != nil {
		return nil, err
	}
	if s.opts.Quotas && !s.admit(name, action.perMinute) {
		s.throttled++
		return nil, invalid("Throttling", "The action was called too often.")
	}
	if queue := s.failures[name]; len(queue) > 0 {
		s.failures[name] = queue[1:]
		return nil, queue[0]
	}
	for key := range commonParams {
		delete(p, key)
	}
	return action.handle(s, p)
}

// admit counts a call against its action's quota, unless that is used up.
func (s *Server) admit(action string, perMinute int) bool {
	now, recent := s.opts.Now(), s.admitted[action]
	for len(recent) > 0 && now.Sub(recent[0]) >= time.Minute {
		recent = recent[1:]
	}
	if len(recent) >= perMinute {
		return false
	}
	s.admitted[action] = append(recent, now)
	return true
}

func readParams(w http.ResponseWriter, r *http.Request) (params, *apiError) {
	if r.Method != http.MethodGet && r.Method != http.MethodPost {
		return nil, invalid("UnsupportedHTTPMethod", "Only GET and POST are supported.")
	}
	r.Body = http.MaxBytesReader(w, r.Body, maxRequestBytes)
	if err := r.ParseForm(); err != nil {
		return nil, invalid("InvalidParameter", "The request is not a valid form.")
	}
	p := make(params, len(r.Form))
	for key, values := range r.Form {
		if len(values) != 1 {
			return nil, invalid("InvalidParameter", "The parameter %s is given %d times.", key, len(values))
		}
		p[key] = values[0]
	}
	return p, nil
}

// encode gives the parameters as a form, sorted by name.
func (p params) encode() string {
	form := make(url.Values, len(p))
	for key, value := range p {
		form[key] = []string{value}
	}
	return form.Encode()
}

func decodeParams(form string) params {
	values, _ := url.ParseQuery(form) // made by encode
	p := make(params, len(values))
	for key := range values {
		p[key] = values.Get(key)
	}
	return p
}
