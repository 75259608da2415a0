package localexec

import (
	"context"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"time"

	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/status"
)

// This file stands for a container engine. A real runtime has calls of its server here.

// A sandbox holds the latest run of each of a pod's containers.
type sandbox struct {
	duties podbridge.Duties

	mu   sync.Mutex
	runs map[string]*run
}

type run struct {
	process   Process
	cmd       *exec.Cmd
	restarts  int32
	startedAt time.Time
	last      *status.Exit
	ended     chan struct{} // Closed once exit is set.
	exit      status.Exit
}

// start begins a run, unless that run or a later one has begun.
func (s *sandbox) start(which backend.Run, process Process) {
	s.mu.Lock()
	defer s.mu.Unlock()
	r := &run{process: process, restarts: which.Restarts, startedAt: time.Now(), ended: make(chan struct{})}
	if before := s.runs[which.Container]; before != nil {
		if before.restarts >= which.Restarts {
			return
		}
		r.last = ptr.To(before.observe(which.Container).Exit)
	}
	argv := make([]string, max(1, len(process.Argv))) // A policy may have waived the lack of a command.
	for i, arg := range process.Argv {
		argv[i] = arg.Reveal()
	}
	r.cmd = process.command(context.Background(), argv)
	s.runs[which.Container] = r
	err := r.cmd.Start()
	go func() {
		defer close(r.ended)
		r.exit = status.Exit{Reason: "StartError", Code: ptr.To(int32(128))}
		if err == nil {
			r.exit = status.Exit{Code: ptr.To(wait(r.cmd))}
		}
		r.exit.StartedAt, r.exit.FinishedAt = r.startedAt, time.Now()
	}()
}

func (p Process) command(ctx context.Context, argv []string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Dir, cmd.Env, cmd.WaitDelay = p.Dir, []string{"PATH=" + os.Getenv("PATH")}, time.Second
	for name, value := range p.Env {
		cmd.Env = append(cmd.Env, name+"="+value.Reveal())
	}
	return cmd
}

// wait returns the exit code, which after a signal is 128 plus its number, as in a container.
func wait(cmd *exec.Cmd) int32 {
	_ = cmd.Wait() // The state says how it ended.
	if end, ok := cmd.ProcessState.Sys().(syscall.WaitStatus); ok && end.Signaled() {
		return 128 + int32(end.Signal())
	}
	return int32(cmd.ProcessState.ExitCode())
}

// stop sends SIGTERM, kills the process after the grace period, and waits for its end.
func (r *run) stop(ctx context.Context, grace time.Duration) {
	if process := r.cmd.Process; process != nil {
		// These fail only for a process that has ended.
		_ = process.Signal(syscall.SIGTERM)
		time.AfterFunc(grace, func() { _ = process.Kill() })
	}
	select {
	case <-r.ended:
	case <-ctx.Done():
	}
}

func (s *sandbox) latest(container string) *run {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.runs[container]
}

// workload says what is known. Package status works out the phase and the conditions.
func (s *sandbox) workload(id podbridge.Identity) backend.Workload {
	s.mu.Lock()
	defer s.mu.Unlock()
	w := backend.Workload{Identity: id, Duties: s.duties}
	for name, r := range s.runs {
		w.Observation.Containers = append(w.Observation.Containers, r.observe(name))
	}
	return w
}

func (r *run) observe(name string) status.Container {
	c := status.Container{Name: name, State: status.Running, StartedAt: r.startedAt, Restarts: r.restarts, Last: r.last}
	select {
	case <-r.ended:
		c.State, c.Exit = status.Exited, r.exit
	default:
	}
	return c
}
