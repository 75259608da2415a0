// Package enginespec holds HTTP exchanges to the Engine API's own
// specification, api/swagger.yaml in the docker/docker module. It is for tests.
package enginespec

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"sigs.k8s.io/yaml"
)

type document struct {
	Paths       map[string]map[string]*operation
	Definitions map[string]*schema
}

type operation struct {
	Parameters []struct {
		Name, In string
		Required bool
		Schema   *schema
	}
	Responses map[string]struct{ Schema *schema }
	route     *regexp.Regexp
}

// unlisted are the answers that the engine's source gives and its specification leaves out.
var unlisted = map[string][]int{
	"POST /containers/{id}/start": {http.StatusBadRequest}, // daemon/errors.go, setExitCodeFromError
}

var load = sync.OnceValues(func() (*document, error) {
	dir, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "github.com/docker/docker").Output()
	if err != nil {
		return nil, fmt.Errorf("finding the docker/docker module: %w", err)
	}
	data, err := os.ReadFile(filepath.Join(strings.TrimSpace(string(dir)), "api", "swagger.yaml"))
	if err != nil {
		return nil, err
	}
	var doc document
	if err := yaml.Unmarshal(data, &doc); err != nil {
		return nil, err
	}
	segments := strings.NewReplacer("{name}", ".+", "{id}", "[^/]+") // an image's name holds slashes
	for path, methods := range doc.Paths {
		for _, op := range methods {
			op.route = regexp.MustCompile(`^(/v1\.\d+)?` + segments.Replace(path) + "$")
		}
	}
	return &doc, nil
})

// Check returns a handler that serves next and fails the test for every request
// or answer with a path, parameter, status, field or type that the specification lacks.
func Check(t testing.TB, next http.Handler) http.Handler {
	t.Helper()
	doc, err := load()
	if err != nil {
		t.Fatal(err)
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		rec := &recorder{ResponseWriter: w, status: http.StatusOK}
		next.ServeHTTP(rec, r)
		for _, fault := range doc.faults(r, body, rec) {
			t.Errorf("%s %s is outside the Engine API's specification: %s", r.Method, r.URL.Path, fault)
		}
	})
}

func (d *document) find(r *http.Request) (string, *operation) {
	for path, methods := range d.Paths {
		if op := methods[strings.ToLower(r.Method)]; op != nil && op.route.MatchString(r.URL.Path) {
			return r.Method + " " + path, op
		}
	}
	return "", nil
}

func (d *document) faults(r *http.Request, body []byte, rec *recorder) []string {
	name, op := d.find(r)
	if op == nil {
		return []string{"no such operation"}
	}
	var faults []string
	query := r.URL.Query()
	for _, p := range op.Parameters {
		switch {
		case p.In == "query" && p.Required && !query.Has(p.Name):
			faults = append(faults, "no parameter "+p.Name)
		case p.In == "query":
			query.Del(p.Name)
		case p.In == "body" && isJSON(r.Header):
			faults = append(faults, d.checkJSON("request", p.Schema, body)...)
		}
	}
	for key := range query {
		faults = append(faults, "unknown parameter "+key)
	}
	response, listed := op.Responses[strconv.Itoa(rec.status)]
	if !listed && !slices.Contains(unlisted[name], rec.status) {
		faults = append(faults, fmt.Sprintf("status %d: %s", rec.status, &rec.body))
	}
	if isJSON(rec.Header()) {
		faults = append(faults, d.checkJSON("answer", response.Schema, rec.body.Bytes())...)
	}
	return faults
}

func isJSON(h http.Header) bool { return h.Get("Content-Type") == "application/json" }

func (d *document) checkJSON(at string, s *schema, data []byte) []string {
	if s == nil {
		return nil
	}
	var value any
	if err := json.Unmarshal(data, &value); err != nil {
		return []string{at + ": " + err.Error()}
	}
	return d.check(at, s, value)
}

type recorder struct {
	http.ResponseWriter
	status int
	body   bytes.Buffer
}

func (r *recorder) WriteHeader(status int) {
	r.status = status
	r.ResponseWriter.WriteHeader(status)
}

func (r *recorder) Write(p []byte) (int, error) {
	r.body.Write(p)
	return r.ResponseWriter.Write(p)
}

func (r *recorder) Unwrap() http.ResponseWriter { return r.ResponseWriter }
