package conformance

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/plan"
	"github.com/podbridge/podbridge/status"
)

const memoryPageSize = 2

// memory is a server that keeps workloads in memory. It is right in all but its one fault.
type memory struct {
	fault string

	mu        sync.Mutex
	serial    int
	workloads []*memoryWorkload
	volumes   map[podbridge.Identity]int
	changes   []podbridge.Identity
	// files and port are those of the one pod that has any.
	files map[string]string
	port  *memoryListener
}

type memoryWorkload struct {
	id         podbridge.Identity
	containers []status.Container // In the order of starting.
	output     string
	outcome    status.Outcome

	duties podbridge.Duties
	// single is set on a runtime's workload, which starts nothing by itself.
	single bool
}

func (m *memory) has(fault string) bool { return m.fault == fault }

func (m *memory) play(id podbridge.Identity, s Script) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	w := m.workloads[slices.IndexFunc(m.workloads, func(w *memoryWorkload) bool { return w.id == id })]
	m.changes = append(m.changes, id)
	i := slices.IndexFunc(w.containers, func(c status.Container) bool { return c.Name == s.Container })
	if i < 0 {
		return errNoContainer
	}
	w.output += s.Output
	if !s.Exits {
		return nil
	}
	code := int32(s.ExitCode)
	switch {
	case m.has("reports every exit as 0"):
		code = 0
	case m.has("reports every failure as 1"):
		code = min(code, 1)
	}
	w.containers[i].State, w.containers[i].Exit.Code = status.Exited, &code
	if !w.single && i+1 < len(w.containers) && (code == 0 || m.has("goes on after a failed init container")) {
		w.containers[i+1].State = status.Running
	}
	return nil
}

func (m *memory) held(id podbridge.Identity) int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.volumes[id]
}

type memoryClient struct {
	*memory
	cluster, node string
	created       map[podbridge.Identity]bool
	can           podbridge.Duties
	single        bool
}

// call runs do with the server locked.
func (c *memoryClient) call(ctx context.Context, do func() error) error {
	if err := ctx.Err(); err != nil && !c.has("ignores the context") {
		return podbridge.Errorf(podbridge.ErrTransient, "%w", err)
	}
	if err := backend.CheckLease(ctx); err != nil && !c.has("ignores the Lease") {
		return podbridge.Errorf(podbridge.ErrTransient, "%w", err)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return do()
}

// with runs do on the workload with this identity.
func (c *memoryClient) with(ctx context.Context, id podbridge.Identity, do func(*memoryWorkload) error) error {
	return c.call(ctx, func() error {
		if w := c.find(id); w != nil {
			return do(w)
		}
		err := podbridge.Errorf(podbridge.ErrNotFound, "no pod %s", id)
		switch {
		case c.has("wraps its errors"):
			return fmt.Errorf("looking: %w", err)
		case c.has("calls a missing pod transient"):
			err.Kind = podbridge.ErrTransient
		}
		return err
	})
}

func (c *memoryClient) find(id podbridge.Identity) *memoryWorkload {
	key := func(id podbridge.Identity) podbridge.Identity {
		if c.has("ignores the stamp") {
			id.ClusterUID = ""
		}
		if c.has("ignores the UID") {
			id.UID = ""
		}
		return id
	}
	for _, w := range c.workloads {
		if key(w.id) == key(id) && (id.OwnedBy(c.cluster, c.node) || c.has("touches other nodes' workloads")) {
			return w
		}
	}
	return nil
}

func (c *memoryClient) remove(w *memoryWorkload) {
	c.workloads = slices.DeleteFunc(c.workloads, func(other *memoryWorkload) bool { return other == w })
}

func (c *memoryClient) Create(ctx context.Context, p *plan.Plan) ([]podbridge.Finding, error) {
	p, duties := p.Delegate(c.can)
	if c.has("takes duties that are not offered") {
		duties = c.can
	}
	names, findings, refusal := containerNames(p)
	switch {
	case c.has("runs what it should refuse"):
		refusal = nil
	case refusal != nil && !c.has("refuses after creating"):
		return findings, refusal
	}
	return findings, c.call(ctx, func() error {
		old := c.find(p.Identity)
		switch {
		case old == nil, c.has("doubles a workload"), c.has("is idempotent from memory only") && !c.created[p.Identity]:
		case c.has("replaces a running workload"), c.has("runs a finished pod again") && old.containers[0].State == status.Exited:
			c.remove(old)
		case c.has("doubles a volume"):
			c.volumes[p.Identity]++
			return nil
		default:
			return nil
		}
		w := &memoryWorkload{id: p.Identity, duties: duties, single: c.single}
		if c.single && !c.has("starts containers in Create") {
			names = nil
		}
		c.files, c.changes = filesOf(p.Volumes), append(c.changes, w.id)
		for i, name := range names {
			c.serial++
			w.containers = append(w.containers, status.Container{Name: name, Image: "busybox", ID: fmt.Sprint("memory://", c.serial), State: status.Waiting})
			if i == 0 || len(p.InitContainers) == 0 || c.has("starts init containers all at once") {
				w.containers[i].State = status.Running
			}
		}
		c.workloads, c.created[w.id], c.volumes[w.id] = append(c.workloads, w), true, 1
		return refusal
	})
}

func (w *memoryWorkload) view() backend.Workload {
	return backend.Workload{
		Identity: w.id, Observation: status.Observation{Containers: slices.Clone(w.containers), Outcome: w.outcome},
		Duties: w.duties,
	}
}

func (c *memoryClient) Get(ctx context.Context, id podbridge.Identity) (view backend.Workload, err error) {
	err = c.with(ctx, id, func(w *memoryWorkload) error { view = w.view(); return nil })
	return view, err
}

func (c *memoryClient) List(ctx context.Context) (all []backend.Workload, err error) {
	err = c.call(ctx, func() error {
		for _, w := range c.workloads {
			mine := w.id.OwnedBy(c.cluster, c.node) ||
				c.has("lists other clusters' workloads") && w.id.Node == c.node ||
				c.has("matches nodes by prefix") && w.id.Cluster == c.cluster && strings.HasPrefix(w.id.Node, c.node)
			hidden := c.has("lists the first page only") && len(all) == memoryPageSize ||
				c.has("lists no finished pods") && w.containers[0].State == status.Exited
			if mine && !hidden {
				all = append(all, w.view())
				if c.has("keeps duties in memory only") && !c.created[w.id] {
					all[len(all)-1].Duties = 0
				}
			}
		}
		return nil
	})
	if c.has("takes a failed list for an empty one") {
		err = nil
	}
	return all, err
}

func (c *memoryClient) Delete(ctx context.Context, id podbridge.Identity, _ backend.DeleteOptions) error {
	err := c.with(ctx, id, func(w *memoryWorkload) error {
		if !c.has("does not delete") {
			c.remove(w)
		}
		if !c.has("leaves a volume behind") {
			delete(c.volumes, id)
		}
		return nil
	})
	if podbridge.KindOf(err) == podbridge.ErrNotFound && !c.has("fails a second delete") {
		return nil
	}
	return err
}

func (c *memoryClient) Capacity(context.Context) (v1.ResourceList, error) {
	if c.has("has no capacity") {
		return nil, nil
	}
	return v1.ResourceList{v1.ResourceCPU: resource.MustParse("1"), v1.ResourceMemory: resource.MustParse("1Gi")}, nil
}

func (c *memoryClient) Stop(ctx context.Context, id podbridge.Identity, _ backend.DeleteOptions) error {
	return c.with(ctx, id, func(w *memoryWorkload) error {
		if !c.has("does not stop") {
			w.outcome = status.Ended
			for i := range w.containers {
				if w.containers[i].State == status.Running {
					w.containers[i].State = status.Exited
				}
			}
		}
		return nil
	})
}

var (
	errNoContainer = podbridge.Errorf(podbridge.ErrNotFound, "no such container")
	errNoOption    = podbridge.Errorf(podbridge.ErrUnsupported, "no such option")
)

func (c *memoryClient) Logs(ctx context.Context, id podbridge.Identity, container string, opts backend.LogOptions) (io.ReadCloser, error) {
	var lines []string
	err := c.with(ctx, id, func(w *memoryWorkload) error {
		switch {
		case container != "app" && !c.has("serves any container's logs"):
			return errNoContainer
		case (opts.Timestamps || opts.Previous || opts.LimitBytes > 0) && !c.has("ignores log options"):
			return errNoOption
		}
		lines = slices.Collect(strings.Lines(w.output))
		return nil
	})
	if err != nil {
		return nil, err
	}
	if c.has("loses a log line") {
		lines = lines[1:]
	}
	if opts.Tail > 0 && !c.has("ignores Tail") {
		lines = lines[max(0, len(lines)-opts.Tail):]
	}
	r, w := io.Pipe()
	go func() {
		_, err := io.WriteString(w, strings.Join(lines, ""))
		if err == nil && opts.Follow && !c.has("ignores Follow") {
			if c.has("follows past a cancel") {
				return
			}
			<-ctx.Done()
		}
		w.Close()
	}()
	return r, nil
}

func (c *memoryClient) Exec(ctx context.Context, id podbridge.Identity, container string, argv []string, streams backend.Streams) (code int, err error) {
	err = c.with(ctx, id, func(w *memoryWorkload) (err error) {
		if streams.Started != nil && !c.has("never closes Started") {
			close(streams.Started)
		}
		switch {
		case w.container(container) == nil:
			err = errNoContainer
		case argv[0] == "echo" && c.has("fails every command"):
			code = 1
		case argv[0] == "echo":
			_, err = fmt.Fprintln(cmp.Or(streams.Stdout, io.Discard), argv[1])
		case c.has("takes an exit code for an error"):
			err = errors.New("exit status 1")
		case !c.has("loses exec's exit code"):
			code = 1
		}
		return err
	})
	return code, err
}

// containerNames is the adapter of the memory server, which runs any container, with its files, and nothing else.
func containerNames(p *plan.Plan) (names []string, _ []podbridge.Finding, _ error) {
	t := p.Track()
	for _, c := range p.AllContainers() {
		t.Done(c.Field, c.Image.Field, c.Command.Field, c.Sidecar.Field, c.Restart.Field)
		names = append(names, c.Name)
		for _, m := range c.Mounts {
			if m.Volume.Files != nil {
				t.Done(m.Field, m.Volume.Field, m.ReadOnly.Field)
			}
		}
	}
	findings, err := t.Finish()
	return names, findings, err
}
