package wholepod

import (
	"cmp"
	"context"
	"os"
	"os/exec"
	"slices"
	"sync"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/plan"
	"github.com/podbridge/podbridge/status"
)

// Backend serves one node of one cluster.
type Backend struct {
	Cluster, Node string
	Config        Config
	Processes     *sync.Map // By identity. All nodes share it, as they would share a server.
}

type process struct {
	container string
	kill      context.CancelFunc
	ended     chan struct{} // Closed once exit is set.
	exit      status.Exit
}

// Create starts the pod's process, unless it has been started before.
func (b Backend) Create(ctx context.Context, p *plan.Plan) ([]podbridge.Finding, error) {
	req, findings, err := Translate(p, b.Config)
	err = cmp.Or(err, cancelled(ctx), backend.CheckLease(ctx))
	if err != nil {
		return findings, err
	}
	life, kill := context.WithCancel(context.Background())
	proc := &process{container: req.Container, kill: kill, ended: make(chan struct{})}
	if _, exists := b.Processes.LoadOrStore(p.Identity, proc); !exists {
		go proc.run(life, req)
	}
	return findings, nil
}

func (p *process) run(ctx context.Context, req *Request) {
	defer close(p.ended)
	argv := make([]string, max(1, len(req.Argv))) // A policy may have waived the lack of a command.
	for i, arg := range req.Argv {
		argv[i] = arg.Reveal()
	}
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Dir, cmd.Env = req.Dir, []string{"PATH=" + os.Getenv("PATH")}
	for name, value := range req.Env {
		cmd.Env = append(cmd.Env, name+"="+value.Reveal())
	}
	_ = cmd.Run()
	if cmd.ProcessState == nil {
		p.exit = status.Exit{Reason: "StartError", Code: ptr.To(int32(128))}
	} else if cmd.ProcessState.Exited() { // After a signal there is no code, and none is made up.
		p.exit.Code = ptr.To(int32(cmd.ProcessState.ExitCode()))
	}
}

// observe says what is known. Package status works out the phase and the conditions.
func (p *process) observe() status.Observation {
	select {
	case <-p.ended:
		return status.Observation{Outcome: status.Ended, Containers: []status.Container{{Name: p.container, State: status.Exited, Exit: p.exit}}}
	default:
		return status.Observation{Containers: []status.Container{{Name: p.container, State: status.Running}}}
	}
}

// List returns this node's workloads, finished ones too.
func (b Backend) List(ctx context.Context) (all []backend.Workload, _ error) {
	if err := cancelled(ctx); err != nil {
		return nil, err
	}
	for key, proc := range b.Processes.Range {
		if id := key.(podbridge.Identity); id.OwnedBy(b.Cluster, b.Node) {
			all = append(all, backend.Workload{Identity: id, Observation: proc.(*process).observe()})
		}
	}
	return all, nil
}

// Get returns one of this node's workloads.
func (b Backend) Get(ctx context.Context, id podbridge.Identity) (backend.Workload, error) {
	all, err := b.List(ctx)
	if i := slices.IndexFunc(all, func(w backend.Workload) bool { return w.Identity == id }); i >= 0 {
		return all[i], nil
	}
	return backend.Workload{}, cmp.Or[error](err, podbridge.Errorf(podbridge.ErrNotFound, "wholepod: pod %s has no process", id))
}

// Delete kills the pod's process, and returns once it has ended.
func (b Backend) Delete(ctx context.Context, id podbridge.Identity, _ backend.DeleteOptions) error {
	proc, exists := b.Processes.Load(id)
	if err := cmp.Or(cancelled(ctx), backend.CheckLease(ctx)); err != nil || !exists || !id.OwnedBy(b.Cluster, b.Node) {
		return err
	}
	proc.(*process).kill()
	<-proc.(*process).ended
	b.Processes.CompareAndDelete(id, proc)
	return nil
}

// Capacity returns what the scheduler may put on the node.
func (b Backend) Capacity(context.Context) (v1.ResourceList, error) {
	return v1.ResourceList{"cpu": resource.MustParse("1"), "memory": resource.MustParse("1Gi"), "pods": resource.MustParse("20")}, nil
}

// cancelled gives the context's error a kind, as every error of a back end has.
func cancelled(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return podbridge.Errorf(podbridge.ErrTransient, "wholepod: %w", err)
	}
	return nil
}
