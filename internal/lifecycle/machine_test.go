package lifecycle_test

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/plan"
	"github.com/podbridge/podbridge/status"
)

// A machine is a back end in memory with every ability that duties use.
//
// Its commands are "true", "false", "sleep SECONDS", "echo TEXT" (which then fails), and
// "test up", which passes after setUp(true).
type machine struct {
	// can is what the machine delegates, and stopTime how long a container takes to exit.
	can      podbridge.Duties
	stopTime time.Duration
	// accept returns a connection to a port, or nil if nothing listens there.
	accept func(backend.DialOptions) net.Conn
	// unrouted says that the cluster can't reach pods, and space is the state of the disk.
	unrouted bool
	space    backend.DiskSpace
	// quiet keeps no record of calls.
	quiet bool

	mu        sync.Mutex
	epoch     time.Time
	workloads map[podbridge.Identity]*workload
	up        bool
	// errs holds the error that an operation gives, and that of all under "".
	errs map[string]error
	// reach is how long Exec and Dial take to get to the container.
	reach time.Duration
	// thaw is when the machine answers again.
	thaw    time.Time
	calls   []string
	changes []podbridge.Identity
	changed chan struct{}
}

type workload struct {
	id         podbridge.Identity
	duties     podbridge.Duties
	containers []*process
	files      map[string]string
	pulls      []backend.Pull
	stopped    bool
	sandbox    backend.Sandbox
	disk       backend.DiskUsage
}

type process struct {
	status.Container
	log string
	// env is what the run was given.
	env string
}

var errAway = podbridge.Errorf(podbridge.ErrTransient, "the machine is away")

func newMachine() *machine {
	return &machine{
		can: podbridge.AllDuties() &^ podbridge.DutyEnv, epoch: time.Now(), changed: make(chan struct{}),
		workloads: map[podbridge.Identity]*workload{}, errs: map[string]error{},
	}
}

func (m *machine) locked(f func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	f()
}

func (m *machine) setUp(up bool) { m.locked(func() { m.up = up }) }

// freeze holds back all answers for a time.
func (m *machine) freeze(d time.Duration) { m.locked(func() { m.thaw = time.Now().Add(d) }) }

func (m *machine) fail(operation string, err error) { m.locked(func() { m.errs[operation] = err }) }

func (m *machine) record(format string, args ...any) {
	if !m.quiet {
		m.calls = append(m.calls, fmt.Sprint(time.Since(m.epoch).Truncate(time.Second), " ", fmt.Sprintf(format, args...)))
	}
}

// called returns the recorded calls that contain any of the words, each after its time.
func (m *machine) called(words ...string) (calls []string) {
	m.locked(func() {
		for _, call := range m.calls {
			if slices.ContainsFunc(words, func(word string) bool { return strings.Contains(call, word) }) {
				calls = append(calls, call)
			}
		}
	})
	return calls
}

// with calls do on a workload, unless the operation is set to fail.
func (m *machine) with(operation string, id podbridge.Identity, do func(*workload) error) error {
	var thaw time.Time
	m.locked(func() { thaw = m.thaw })
	time.Sleep(time.Until(thaw))
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := cmp.Or(m.errs[""], m.errs[operation]); err != nil {
		return err
	}
	w := m.workloads[id]
	if w == nil {
		return podbridge.Errorf(podbridge.ErrNotFound, "no workload")
	}
	return do(w)
}

// touch tells of a change.
func (m *machine) touch(w *workload) {
	m.changes = append(m.changes, w.id)
	close(m.changed)
	m.changed = make(chan struct{})
}

func (w *workload) find(name string) *process {
	for _, c := range w.containers {
		if c.Name == name {
			return c
		}
	}
	return nil
}

func (w *workload) add(c *plan.Container) {
	w.containers = append(w.containers, &process{
		Container: status.Container{Name: c.Name, ID: "memory://" + c.Name, Image: c.Image.Value, Resources: memoryLimit(c)},
	})
}

func memoryLimit(c *plan.Container) *v1.ResourceRequirements {
	if !c.Resources.MemoryLimit.Set() {
		return nil
	}
	return &v1.ResourceRequirements{Limits: v1.ResourceList{v1.ResourceMemory: *resource.NewQuantity(c.Resources.MemoryLimit.Value, resource.BinarySI)}}
}

func (w *workload) write(volumes []*plan.Volume) {
	for _, v := range volumes {
		if v.Files == nil {
			continue
		}
		var files []string
		for _, f := range v.Files.List {
			files = append(files, f.Path+"="+f.Content.Reveal())
		}
		w.files[v.Name] = strings.Join(files, " ")
	}
}

func (c *process) exit(code int32) {
	if c != nil && c.State == status.Running {
		c.State, c.Exit = status.Exited, status.Exit{Code: &code, StartedAt: c.StartedAt, FinishedAt: time.Now()}
	}
}

// start begins a container's next run.
func (m *machine) start(w *workload, c *process) {
	if c.State == status.Exited {
		c.Last, c.Exit = ptr.To(c.Exit), status.Exit{}
		c.Restarts++
	}
	c.State, c.StartedAt = status.Running, time.Now()
	m.record("start %s", c.Name)
	m.touch(w)
}

// due reports whether a run has yet to be started.
func (c *process) due(run backend.Run) bool {
	return c.State == status.Unknown || c.State == status.Exited && c.Restarts < run.Restarts
}

func (c *process) run() backend.Run { return backend.Run{Container: c.Name, Restarts: c.Restarts} }

func (m *machine) view(w *workload) backend.Workload {
	view := backend.Workload{Identity: w.id, Duties: w.duties, Pulls: slices.Clone(w.pulls), Sandbox: w.sandbox}
	view.Observation.IPs, view.Observation.Unrouted = []string{"10.0.0.7"}, m.unrouted
	if w.stopped {
		view.Observation.Outcome = status.Ended
	}
	for _, c := range w.containers {
		if c.State != status.Unknown {
			view.Observation.Containers = append(view.Observation.Containers, c.Container)
		}
	}
	return view
}

func (m *machine) Create(ctx context.Context, p *plan.Plan) ([]podbridge.Finding, error) {
	p, duties := p.Delegate(m.can)
	for _, c := range p.Containers {
		backend.TraceOf(ctx).OnPull(backend.Pull{Container: c.Name, Image: c.Image.Value, Stage: backend.PullSkipped})
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.errs[""] != nil || m.workloads[p.Identity] != nil {
		return nil, m.errs[""]
	}
	w := &workload{id: p.Identity, duties: duties, files: map[string]string{}}
	for _, c := range p.AllContainers() {
		w.add(c)
	}
	w.write(p.Volumes)
	m.workloads[w.id] = w
	for _, c := range w.containers {
		if !duties.Has(podbridge.DutyOrder) {
			m.start(w, c)
		}
	}
	m.touch(w)
	return nil, nil
}

func (m *machine) Get(_ context.Context, id podbridge.Identity) (view backend.Workload, err error) {
	err = m.with("Get", id, func(w *workload) error {
		view = m.view(w)
		return nil
	})
	return view, err
}

func (m *machine) List(context.Context) (all []backend.Workload, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.errs[""] != nil {
		return nil, m.errs[""]
	}
	for _, w := range m.workloads {
		all = append(all, m.view(w))
	}
	return all, nil
}

func (m *machine) Changes(ctx context.Context, mark string) (backend.Changes, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	from, err := strconv.Atoi(mark)
	if err != nil {
		from = len(m.changes)
	} else if changed := m.changed; from == len(m.changes) {
		m.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
		}
		m.mu.Lock()
	}
	return backend.Changes{Mark: strconv.Itoa(len(m.changes)), Pods: slices.Clone(m.changes[from:])}, cmp.Or(ctx.Err(), m.errs[""])
}

func (m *machine) Stop(_ context.Context, id podbridge.Identity, opts backend.DeleteOptions) error {
	return m.with("Stop", id, func(w *workload) error {
		if opts.GracePeriod == nil {
			m.record("stop the pod")
		} else {
			m.record("stop the pod within %s", *opts.GracePeriod)
		}
		w.stopped = true
		for _, c := range w.containers {
			c.exit(143)
		}
		m.touch(w)
		return nil
	})
}

func (m *machine) Delete(_ context.Context, id podbridge.Identity, _ backend.DeleteOptions) error {
	return m.with("Delete", id, func(*workload) error {
		delete(m.workloads, id)
		return nil
	})
}

func (m *machine) Capacity(context.Context) (v1.ResourceList, error) { return v1.ResourceList{}, nil }

func (m *machine) StopContainer(ctx context.Context, id podbridge.Identity, run backend.Run, opts backend.StopOptions) error {
	err := m.with("StopContainer", id, func(w *workload) error {
		if c := w.find(run.Container); c.run() == run && c.State == status.Running {
			m.record("signal %s, kill in %s", c.Name, opts.GracePeriod)
		}
		return nil
	})
	if err != nil || !wait(ctx, min(m.stopTime, opts.GracePeriod)) {
		return cmp.Or[error](err, errAway)
	}
	return m.with("StopContainer", id, func(w *workload) error {
		if c := w.find(run.Container); c.run() == run {
			c.exit(143)
			m.touch(w)
		}
		return nil
	})
}

func (m *machine) StartContainer(_ context.Context, id podbridge.Identity, run backend.Run) error {
	return m.with("StartContainer", id, func(w *workload) error {
		if c := w.find(run.Container); c.due(run) && !w.stopped {
			m.start(w, c)
		}
		return nil
	})
}

func (m *machine) DiskUsage(_ context.Context, id podbridge.Identity) (usage backend.DiskUsage, err error) {
	err = m.with("DiskUsage", id, func(w *workload) error {
		usage = w.disk
		return nil
	})
	return usage, err
}

func (m *machine) DiskSpace(context.Context) (space backend.DiskSpace, err error) {
	m.locked(func() { space = m.space })
	return space, nil
}

func (m *machine) ReplaceFiles(_ context.Context, id podbridge.Identity, volumes []*plan.Volume) error {
	return m.with("ReplaceFiles", id, func(w *workload) error {
		for _, v := range volumes {
			m.record("write %s", v.Name)
		}
		w.write(volumes)
		return nil
	})
}

func (m *machine) Update(_ context.Context, p *plan.Plan) error {
	p, _ = p.Delegate(m.can)
	return m.with("Update", p.Identity, func(w *workload) error {
		m.record("update")
		for _, planned := range slices.Concat(p.AllContainers(), p.EphemeralContainers) {
			c := w.find(planned.Name)
			if c == nil {
				w.add(planned)
				m.start(w, w.find(planned.Name))
				continue
			}
			c.Resources = memoryLimit(planned)
			if c.Image != planned.Image.Value {
				c.exit(143)
				c.Image = planned.Image.Value
				m.start(w, c)
			}
		}
		m.touch(w)
		return nil
	})
}

func (m *machine) Logs(_ context.Context, id podbridge.Identity, container string, opts backend.LogOptions) (io.ReadCloser, error) {
	var lines []string
	err := m.with("Logs", id, func(w *workload) error {
		m.record("logs %s", container)
		lines = slices.Collect(strings.Lines(w.find(container).log))
		return nil
	})
	return io.NopCloser(strings.NewReader(strings.Join(lines[max(len(lines)-opts.Tail, 0):], ""))), err
}

func (m *machine) travel(ctx context.Context) {
	var reach time.Duration
	m.locked(func() { reach = m.reach })
	wait(ctx, reach)
}

func (m *machine) Exec(ctx context.Context, id podbridge.Identity, container string, argv []string, streams backend.Streams) (int, error) {
	m.travel(ctx)
	passes := argv[0] == "true" || argv[0] == "sleep"
	err := m.with("Exec", id, func(w *workload) error {
		if w.find(container).State != status.Running {
			return podbridge.Errorf(podbridge.ErrInvalid, "the container is not running")
		}
		m.record("exec %s: %s", container, strings.Join(argv, " "))
		passes = passes || argv[0] == "test" && m.up
		return nil
	})
	if err != nil {
		return 0, err
	}
	close(streams.Started)
	switch argv[0] {
	case "echo":
		fmt.Fprint(streams.Stderr, argv[1])
	case "sleep":
		if d, _ := time.ParseDuration(argv[1] + "s"); !wait(ctx, d) {
			return 0, errAway
		}
	}
	// A command's end is not seen if the machine has gone meanwhile.
	err = m.with("Exec", id, func(*workload) error { return nil })
	if ctx.Err() != nil {
		return 0, errAway
	}
	if passes {
		return 0, err
	}
	return 1, err
}

func (m *machine) Dial(ctx context.Context, id podbridge.Identity, opts backend.DialOptions) (net.Conn, error) {
	m.travel(ctx)
	err := m.with("Dial", id, func(*workload) error {
		m.record("dial %s:%d", opts.Host, opts.Port)
		return nil
	})
	if err != nil {
		return nil, err
	}
	if m.accept != nil {
		if conn := m.accept(opts); conn != nil {
			return conn, nil
		}
	}
	return nil, podbridge.Errorf(podbridge.ErrUnreachable, "connection refused")
}

// wait reports whether d passed before ctx ended.
func wait(ctx context.Context, d time.Duration) bool {
	if d == 0 {
		return ctx.Err() == nil
	}
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// An engine is the machine as a backend.Runtime. It can't pull an image whose tag is "typo".
type engine struct{ *machine }

func (e engine) Create(_ context.Context, p *plan.Plan) ([]podbridge.Finding, error) {
	p, duties := p.Delegate(e.can | podbridge.DutyStarts)
	e.mu.Lock()
	defer e.mu.Unlock()
	w := e.workloads[p.Identity]
	if e.errs[""] != nil || w != nil && !w.sandbox.Stopped {
		return nil, e.errs[""]
	}
	if w == nil {
		w = &workload{id: p.Identity, duties: duties, files: map[string]string{}}
	}
	w.write(p.Volumes)
	e.workloads[w.id], w.sandbox = w, backend.Sandbox{StartedAt: time.Now()}
	e.touch(w)
	return nil, nil
}

func (e engine) RunContainer(_ context.Context, p *plan.Plan, run backend.Run) error {
	all := slices.Concat(p.AllContainers(), p.EphemeralContainers)
	planned := all[slices.IndexFunc(all, func(c *plan.Container) bool { return c.Name == run.Container })]
	return e.with("RunContainer", p.Identity, func(w *workload) error {
		if strings.HasSuffix(planned.Image.Value, ":typo") {
			e.record("pull %s", planned.Image.Value)
			return &podbridge.Error{Kind: podbridge.ErrTransient, Reason: "ErrImagePull", Message: "no such tag"}
		}
		if w.find(run.Container) == nil {
			w.add(planned)
		}
		if c := w.find(run.Container); c.due(run) && !w.stopped {
			c.Image, c.Resources, c.env = planned.Image.Value, memoryLimit(planned), ""
			for _, entry := range planned.Env {
				c.env += entry.Name + "=" + entry.Value.Reveal()
			}
			e.start(w, c)
			c.Restarts = run.Restarts
		}
		return nil
	})
}
