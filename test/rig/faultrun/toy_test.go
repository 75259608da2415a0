package faultrun_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/journal"
	"github.com/podbridge/podbridge/internal/retry"
	"github.com/podbridge/podbridge/plan"
	"github.com/podbridge/podbridge/status"
	"github.com/podbridge/podbridge/test/rig/faultrun"
)

const pageSize = 10

// A job is the toy server's workload. Its Key is its owner's to choose.
type job struct {
	Key, ID  string
	Identity podbridge.Identity
	Env      string
	Code     *int32
	Restarts int32
	Duties   podbridge.Duties
}

// A message is every request's and every answer's body.
type message struct {
	Job    job
	Jobs   []job
	Cursor string
	Whole  bool
	// Force deletes a job whatever its stamp.
	Force bool
}

type toyServer struct {
	// createTime is how long a create is on its way. It arrives even if its client has given up.
	createTime time.Duration

	mu      sync.Mutex
	jobs    map[string]job
	made    int
	changes journal.Journal
}

func (s *toyServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var in message
	_ = json.NewDecoder(r.Body).Decode(&in)
	if r.URL.Path == "/create" {
		time.Sleep(s.createTime)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	out := message{Whole: true}
	held, exists := s.jobs[in.Job.Key]
	switch {
	case r.URL.Path == "/create" && !exists:
		s.made++
		in.Job.ID, in.Job.Env = fmt.Sprint("job-", s.made), ""
		s.jobs[in.Job.Key] = in.Job
		s.changes.Add(in.Job.Identity)
	case r.URL.Path == "/restart" && exists && held.Restarts == in.Job.Restarts:
		held.Restarts++
		s.jobs[in.Job.Key] = held
		s.changes.Add(held.Identity)
	case r.URL.Path == "/get" && exists:
		out.Jobs = []job{held}
	case r.URL.Path == "/delete" && (in.Force || held.Identity == in.Job.Identity):
		delete(s.jobs, in.Job.Key)
	case r.URL.Path == "/list":
		for _, key := range slices.Sorted(maps.Keys(s.jobs)) {
			if key > in.Cursor && out.Cursor == "" {
				out.Jobs = append(out.Jobs, s.jobs[key])
				if len(out.Jobs) == pageSize {
					out.Cursor = key
				}
			}
		}
	}
	_ = json.NewEncoder(w).Encode(out)
}

func cursor(r *http.Request, body []byte) (string, bool) {
	var in message
	_ = json.Unmarshal(body, &in)
	return in.Cursor, r.URL.Path == "/list"
}

func (s *toyServer) survey() (all []faultrun.Workload, _ error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, j := range s.jobs {
		w := faultrun.Workload{Identity: j.Identity, ID: j.ID, State: faultrun.Running}
		if j.Code != nil {
			w.State = faultrun.Finished
		}
		all = append(all, w)
	}
	return all, nil
}

func (s *toyServer) exit(w faultrun.Workload, code int) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for key, j := range s.jobs {
		if j.ID == w.ID {
			j.Code = ptr.To(int32(code))
			s.jobs[key] = j
			s.changes.Add(j.Identity)
			return nil
		}
	}
	return errors.New("no such job")
}

// A flaw is the one thing that a toy client does wrong.
type flaw string

const (
	createsTwice    flaw = "creates twice"
	deletesNothing  flaw = "deletes nothing"
	returnsHalfList flaw = "returns half a list"
	endsEarly       flaw = "takes running for finished"
	losesExitCodes  flaw = "takes every exit for a success"
	quotesTheServer flaw = "quotes the server"
	secretInURL     flaw = "puts a secret in the URL"
	bareErrors      flaw = "returns errors without a kind"
	leaksGoroutines flaw = "leaks goroutines"
	blamesThePod    flaw = "takes its own failure for the command's"
	ignoresTheLease flaw = "ignores the lease"
	ignoresTheStamp flaw = "ignores the stamp"
	killsTheNextRun flaw = "kills the next run too"
)

type toyClient struct {
	faultrun.Link
	flaw flaw
	// release ends the leaked goroutines.
	release <-chan struct{}
}

func (c *toyClient) call(ctx context.Context, path string, in message) (message, error) {
	body, _ := json.Marshal(in)
	out, err := retry.Do(ctx, c.Retry, func(ctx context.Context) (out message, _ error) {
		req, _ := http.NewRequestWithContext(ctx, http.MethodPost, c.URL+path, bytes.NewReader(body))
		resp, err := c.HTTP.Do(req)
		if err != nil {
			return out, podbridge.Errorf(podbridge.ErrTransient, "no answer")
		}
		defer resp.Body.Close()
		text, _ := io.ReadAll(resp.Body)
		if c.flaw == quotesTheServer && resp.StatusCode != http.StatusOK {
			return out, podbridge.Errorf(podbridge.ErrNoCapacity, "%s", text)
		}
		if json.Unmarshal(text, &out) != nil || !out.Whole {
			return out, podbridge.Errorf(podbridge.ErrTransient, "bad answer: HTTP %d", resp.StatusCode)
		}
		return out, nil
	})
	if err != nil && c.flaw == bareErrors {
		err = errors.New(err.Error())
	}
	return out, err
}

func keyed(id podbridge.Identity) message {
	return message{Job: job{Key: id.WorkloadName(63), Identity: id}}
}

func (c *toyClient) Create(ctx context.Context, p *plan.Plan) ([]podbridge.Finding, error) {
	in, path := keyed(p.Identity), "/create"
	in.Job.Env = p.Containers[0].Env[0].Value.Reveal()
	_, in.Job.Duties = p.Delegate(c.Duties())
	switch c.flaw {
	case secretInURL:
		path += "?env=" + strings.ReplaceAll(in.Job.Env, " ", "+")
	case leaksGoroutines:
		go func() { <-c.release }()
	case createsTwice:
		twin := in
		twin.Job.Key += "-twin"
		_, _ = c.call(ctx, path, twin)
	}
	_, err := c.call(ctx, path, in)
	return nil, err
}

func (c *toyClient) Duties() podbridge.Duties { return podbridge.DutyProbes | podbridge.DutyHooks }

func (c *toyClient) workload(j job) backend.Workload {
	main := status.Container{Name: faultrun.Container, State: status.Running, Restarts: j.Restarts}
	if c.flaw == endsEarly || c.flaw == losesExitCodes && j.Code != nil {
		j.Code = ptr.To(int32(0))
	}
	if j.Code != nil {
		main.State, main.Exit.Code = status.Exited, j.Code
	}
	return backend.Workload{Identity: j.Identity, Duties: j.Duties, Observation: status.Observation{Containers: []status.Container{main}}}
}

func (c *toyClient) Get(ctx context.Context, id podbridge.Identity) (backend.Workload, error) {
	out, err := c.call(ctx, "/get", keyed(id))
	if err != nil {
		return backend.Workload{}, err
	}
	if len(out.Jobs) == 0 {
		return backend.Workload{}, podbridge.Errorf(podbridge.ErrNotFound, "no such job")
	}
	return c.workload(out.Jobs[0]), nil
}

func (c *toyClient) List(ctx context.Context) (all []backend.Workload, _ error) {
	for in := (message{}); ; {
		out, err := c.call(ctx, "/list", in)
		if err != nil && c.flaw != returnsHalfList {
			return nil, err
		}
		for _, j := range out.Jobs {
			all = append(all, c.workload(j))
		}
		in.Cursor = out.Cursor
		if in.Cursor == "" {
			return all, nil
		}
	}
}

func (c *toyClient) Delete(ctx context.Context, id podbridge.Identity, _ backend.DeleteOptions) error {
	if c.flaw == deletesNothing {
		return nil
	}
	if err := backend.CheckLease(ctx); err != nil && c.flaw != ignoresTheLease {
		return err
	}
	in := keyed(id)
	in.Force = c.flaw == ignoresTheStamp
	_, err := c.call(ctx, "/delete", in)
	return err
}

func (c *toyClient) Capacity(context.Context) (v1.ResourceList, error) { return nil, nil }

func (c *toyClient) Exec(ctx context.Context, id podbridge.Identity, _ string, _ []string, _ backend.Streams) (int, error) {
	once := *c
	once.Retry.Attempts = 1
	_, err := once.call(ctx, "/exec", keyed(id))
	if err != nil && c.flaw == blamesThePod {
		return 1, nil
	}
	return 0, err
}

func (c *toyClient) StopContainer(ctx context.Context, id podbridge.Identity, run backend.Run, opts backend.StopOptions) error {
	if opts.Final {
		return podbridge.Errorf(podbridge.ErrUnsupported, "a toy always restarts")
	}
	in := keyed(id)
	in.Job.Restarts = run.Restarts
	_, err := c.call(ctx, "/restart", in)
	if err == nil && c.flaw == killsTheNextRun {
		in.Job.Restarts++
		_, err = c.call(context.WithoutCancel(ctx), "/restart", in)
	}
	return err
}

// A changeReader is a toy client that learns of changes straight from the server.
type changeReader struct {
	backend.Backend
	*journal.Journal
}
