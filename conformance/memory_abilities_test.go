package conformance

import (
	"context"
	"errors"
	"fmt"
	"maps"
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

func (w *memoryWorkload) container(name string) *status.Container {
	for i := range w.containers {
		if w.containers[i].Name == name {
			return &w.containers[i]
		}
	}
	return nil
}

func (c *memoryClient) Owner() (cluster, node string) {
	if c.has("names the wrong owner") {
		return "", c.node
	}
	return c.cluster, c.node
}

// Changes answers after a moment, since it may return when nothing has changed.
func (c *memoryClient) Changes(ctx context.Context, mark string) (changes backend.Changes, err error) {
	time.Sleep(10 * time.Millisecond)
	err = c.call(ctx, func() error {
		changes.Mark = strconv.Itoa(len(c.changes))
		if from, err := strconv.Atoi(mark); err == nil && !c.has("misses a change between two waits") {
			changes.Pods = slices.DeleteFunc(slices.Clone(c.changes[from:]), func(id podbridge.Identity) bool {
				return !id.OwnedBy(c.cluster, c.node) && !c.has("names other nodes' changes")
			})
		}
		return nil
	})
	return changes, err
}

// A memoryListener is a pod's port.
type memoryListener struct {
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

func (l *memoryListener) Addr() net.Addr { return &net.TCPAddr{Port: 80} }

func (l *memoryListener) Close() error {
	l.once.Do(func() { close(l.closed) })
	return nil
}

func (l *memoryListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (m *memory) listen(podbridge.Identity) (net.Listener, error) {
	m.port = &memoryListener{conns: make(chan net.Conn, 1), closed: make(chan struct{})}
	return m.port, nil
}

func (c *memoryClient) Dial(ctx context.Context, _ podbridge.Identity, _ backend.DialOptions) (net.Conn, error) {
	if c.has("delegates what it can't do") {
		return nil, errNoOption
	}
	select {
	case <-c.port.closed:
		if c.has("calls a closed port transient") {
			return nil, podbridge.Errorf(podbridge.ErrTransient, "refused")
		}
		return nil, podbridge.Errorf(podbridge.ErrUnreachable, "refused")
	default:
	}
	client, server := net.Pipe()
	c.port.conns <- server
	if c.has("closes a connection with its context") {
		return boundConn{client, ctx}, nil
	}
	return client, nil
}

// A boundConn can't be written to once its context has ended.
type boundConn struct {
	net.Conn
	ctx context.Context
}

func (c boundConn) Write(data []byte) (int, error) {
	if c.ctx.Err() != nil {
		c.Close()
	}
	return c.Conn.Write(data)
}

func (c *memoryClient) StopContainer(ctx context.Context, id podbridge.Identity, run backend.Run, _ backend.StopOptions) error {
	return c.with(ctx, id, func(w *memoryWorkload) error {
		target := w.container(run.Container)
		if target == nil || target.State != status.Running || c.has("does not stop") || target.Restarts != run.Restarts && !c.has("ignores the run") {
			return nil
		}
		target.State, target.Exit.Code = status.Exited, ptr.To(int32(143))
		if w.duties.Has(podbridge.DutyRestarts) && c.has("restarts by itself") {
			target.State = status.Running
		}
		return nil
	})
}

func (c *memoryClient) StartContainer(ctx context.Context, id podbridge.Identity, run backend.Run) error {
	return c.with(ctx, id, func(w *memoryWorkload) error {
		c.start(w.container(run.Container), run)
		return nil
	})
}

// start begins a run of a container that has had one, and reports whether it did.
func (c *memoryClient) start(target *status.Container, run backend.Run) bool {
	if run.Restarts <= target.Restarts && !c.has("starts a run twice") {
		return false
	}
	c.serial++
	target.ID, target.State = fmt.Sprint("memory://", c.serial), status.Running
	if !c.has("forgets the run before") {
		target.Last = ptr.To(target.Exit)
	}
	if !c.has("counts no restarts") {
		target.Restarts = run.Restarts
	}
	return true
}

// A memoryRuntime is a memoryClient that leaves the start of each container to the host.
type memoryRuntime struct{ *memoryClient }

func (c memoryRuntime) RunContainer(ctx context.Context, p *plan.Plan, run backend.Run) error {
	return c.with(ctx, p.Identity, func(w *memoryWorkload) error {
		all := slices.Concat(p.AllContainers(), p.EphemeralContainers)
		image := all[slices.IndexFunc(all, func(c *plan.Container) bool { return c.Name == run.Container })].Image.Value
		if target := w.container(run.Container); target == nil {
			c.serial++
			w.containers = append(w.containers, status.Container{Name: run.Container, Image: image, ID: fmt.Sprint("memory://", c.serial), State: status.Running})
		} else if c.start(target, run) {
			target.Image = image
		}
		return nil
	})
}

func filesOf(volumes []*plan.Volume) map[string]string {
	files := map[string]string{}
	for _, v := range volumes {
		if v.Files != nil {
			for _, f := range v.Files.List {
				files[f.Path] = f.Content.Reveal()
			}
		}
	}
	return files
}

func (c *memoryClient) ReplaceFiles(ctx context.Context, _ podbridge.Identity, volumes []*plan.Volume) error {
	return c.call(ctx, func() error {
		if !c.has("keeps removed files") {
			clear(c.files)
		}
		maps.Copy(c.files, filesOf(volumes))
		return nil
	})
}

func (m *memory) readFile(_ podbridge.Identity, _, path string) (string, error) {
	if text, ok := m.files[strings.TrimPrefix(path, "/config/")]; ok {
		return text, nil
	}
	return "", errors.New("no such file")
}

func (c *memoryClient) Update(ctx context.Context, p *plan.Plan) error {
	return c.with(ctx, p.Identity, func(w *memoryWorkload) error {
		if c.has("ignores updates") {
			return nil
		}
		app := w.container("app")
		c.changes = append(c.changes, w.id)
		if image := p.Containers[0].Image.Value; app.Image != image || c.has("restarts at every update") {
			app.Image = image
			app.Restarts++
		}
		limit := resource.NewQuantity(p.Containers[0].Resources.MemoryLimit.Value, resource.BinarySI)
		app.Resources = &v1.ResourceRequirements{Limits: v1.ResourceList{v1.ResourceMemory: *limit}}
		for _, added := range p.EphemeralContainers {
			if w.container(added.Name) == nil {
				w.containers = append(w.containers, status.Container{Name: added.Name, State: status.Running})
			}
		}
		return nil
	})
}

func (c *memoryClient) Stats(ctx context.Context, id podbridge.Identity) (all []backend.ContainerStats, err error) {
	err = c.with(ctx, id, func(w *memoryWorkload) error {
		for _, container := range w.containers {
			if container.State == status.Running || c.has("measures ended containers") {
				all = append(all, backend.ContainerStats{Container: container.Name, Time: time.Now()})
			}
		}
		return nil
	})
	return all, err
}

func (c *memoryClient) Attach(ctx context.Context, _ podbridge.Identity, container string, _ backend.Streams) error {
	if container != "app" {
		return errNoContainer
	}
	if c.has("detaches at once") {
		return nil
	}
	<-ctx.Done()
	return fmt.Errorf("detached: %w", ctx.Err())
}
