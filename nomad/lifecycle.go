package nomad

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"
	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/nomad/internal/podjob"
	"github.com/podbridge/podbridge/plan"
)

// restartDelay is a kubelet's first back-off. Nomad's does not grow.
const restartDelay = 10 * time.Second

// lifecycle sets the job's type, which decides whether app containers run again after a
// success, and lists the tasks in the order in which the client lets them start.
func (x *translator) lifecycle() {
	*x.job.Type = api.JobTypeBatch
	if slices.ContainsFunc(x.p.Containers, func(c *plan.Container) bool { return c.Restart.Value == v1.RestartPolicyAlways }) {
		*x.job.Type = api.JobTypeService
		// No deployment: it would fail a pod that is slow to get ready.
		x.group.Update = &api.UpdateStrategy{MaxParallel: new(0), ProgressDeadline: new(time.Duration(0))}
	}
	if len(x.p.InitContainers) > 0 {
		x.job.Meta[podjob.MetaInit] = taskList(x.p.InitContainers)
	}
	x.job.Meta[podjob.MetaApps] = taskList(x.p.Containers)

	message := "Containers restart after 10 seconds each time, with no growing back-off. One whose command can't be launched fails the pod."
	if x.p.RestartPolicy.Value == v1.RestartPolicyNever {
		message = "A failed pull of an image is not tried again, and a container whose command can't be launched stops the others."
	}
	x.t.Approximate(x.p.RestartPolicy.Field.NodeScope(), podbridge.CodeDiffers, message)

	if grace := x.p.GracePeriod; grace.Take(x.t).Seconds() > float64(x.cfg.MaxKillTimeoutSeconds) {
		x.t.Approximate(grace.Field, podbridge.CodeRounded, "Nomad kills a task "+strconv.Itoa(x.cfg.MaxKillTimeoutSeconds)+
			" seconds after its stop signal. The operator can raise max_kill_timeout on the machines, and maxKillTimeoutSeconds with it.")
	}
}

func taskList(containers []*plan.Container) string {
	if c := containers[0]; len(containers) == 1 && !c.Sidecar.Value {
		return podjob.TaskName(c.Name)
	}
	var list strings.Builder
	for i, c := range containers {
		if i > 0 {
			list.WriteByte(',')
		}
		if c.Sidecar.Value {
			list.WriteString(podjob.SidecarMark)
		}
		list.WriteString(podjob.TaskName(c.Name))
	}
	return list.String()
}

func (k *task) restarts() {
	c, service := k.c, *k.job.Type == api.JobTypeService
	if c.Init {
		k.Lifecycle = &api.TaskLifecycle{Hook: api.TaskLifecycleHookPrestart, Sidecar: c.Sidecar.Take(k.t)}
	}
	switch policy := c.Restart.Take(k.t); {
	case policy == v1.RestartPolicyNever && (c.Init || len(k.p.Containers) == 1):
		k.RestartPolicy = &api.RestartPolicy{Attempts: new(0), Mode: new("fail")}
	case policy == v1.RestartPolicyNever:
		// Were the task to fail, Nomad would kill the others.
		*k.RestartPolicy.Delay, *k.RestartPolicy.Interval = podjob.Forever, podjob.Forever
	case policy == v1.RestartPolicyOnFailure && service && !c.Init:
		k.t.Refuse(c.Field.Child("restartPolicy"), podbridge.CodeUnsupported,
			"Beside a container that always restarts, this one would run again after a success too. Give both one policy, or use Never.")
	}
}

// signals are those that Nomad can send on Linux.
var signals = []v1.Signal{
	v1.SIGABRT, v1.SIGALRM, v1.SIGBUS, v1.SIGCONT, v1.SIGFPE, v1.SIGHUP, v1.SIGILL, v1.SIGINT, v1.SIGIO, v1.SIGIOT, v1.SIGKILL,
	v1.SIGPIPE, v1.SIGPROF, v1.SIGQUIT, v1.SIGSEGV, v1.SIGSTOP, v1.SIGSYS, v1.SIGTERM, v1.SIGTRAP, v1.SIGTSTP, v1.SIGTTIN,
	v1.SIGTTOU, v1.SIGUSR1, v1.SIGUSR2, v1.SIGWINCH, v1.SIGXCPU, v1.SIGXFSZ,
}

func (k *task) stopping() {
	*k.KillTimeout = k.p.GracePeriod.Value
	if signal := k.c.StopSignal; slices.Contains(signals, signal.Value) {
		k.KillSignal = string(signal.Take(k.t))
	} else if !k.docker() {
		// These drivers would send SIGINT. Docker sends the image's signal, as a kubelet does.
		k.KillSignal = string(v1.SIGTERM)
	}
}
