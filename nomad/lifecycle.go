package nomad

import (
	"slices"
	"strconv"
	"time"

	"github.com/hashicorp/nomad/api"
	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/nomad/internal/podjob"
	"github.com/podbridge/podbridge/plan"
)

// restartDelay is a kubelet's first back-off. Nomad's does not grow.
const restartDelay = 10 * time.Second

// lifecycle sets the job's type, which decides whether app containers run again after a success.
func (x *translator) lifecycle() {
	x.job.Type = ptr.To(api.JobTypeBatch)
	if slices.ContainsFunc(x.p.Containers, func(c *plan.Container) bool { return c.Restart.Value == v1.RestartPolicyAlways }) {
		x.job.Type = ptr.To(api.JobTypeService)
		// No deployment: it would fail a pod that is slow to get ready.
		x.group.Update = &api.UpdateStrategy{MaxParallel: ptr.To(0), ProgressDeadline: ptr.To(time.Duration(0))}
	}
	x.job.Meta[podjob.MetaLaunch] = "0"
	x.outlastSilence()

	message := "Containers restart after 10 seconds each time, with no growing back-off. If one's command can't be launched, Nomad stops the others, and the whole pod starts afresh."
	if x.p.RestartPolicy.Value == v1.RestartPolicyNever {
		message = "Once one container has run, a failed pull of another's image is not tried again. A container whose command can't be launched stops the others."
	}
	x.t.Approximate(x.p.RestartPolicy.Field.NodeScope(), podbridge.CodeDiffers, message)

	if grace := x.p.GracePeriod; grace.Take(x.t).Seconds() > float64(x.cfg.MaxKillTimeoutSeconds) {
		x.t.Approximate(grace.Field, podbridge.CodeRounded, "Nomad kills a task "+strconv.Itoa(x.cfg.MaxKillTimeoutSeconds)+
			" seconds after its stop signal. The operator can raise max_kill_timeout on the machines, and maxKillTimeoutSeconds with it.")
	}
}

// outlastSilence keeps the pod on a machine that misses heartbeats, for as long as it tolerates that.
func (x *translator) outlastSilence() {
	wait := ptr.Deref(x.p.UnreachableToleration, podjob.Forever)
	switch {
	case wait <= 0:
	case podjob.VersionBefore(x.cfg.Version, "1.8.0"):
		x.group.MaxClientDisconnect = &wait //nolint:staticcheck // These versions know nothing else.
	default:
		x.group.Disconnect = &api.DisconnectStrategy{LostAfter: &wait, Replace: ptr.To(false), Reconcile: ptr.To(api.ReconcileOptionKeepOriginal)}
	}
}

// order lists the tasks in the order in which the client lets them start.
func (x *translator) order() {
	sidecars := 0
	for i, c := range x.all {
		if i <= len(x.p.InitContainers) {
			x.orderOwnTasks(i)
		}
		name := podjob.TaskName(c.Name)
		if c.AwaitsRelease {
			x.addToList(podjob.MetaAwaited, name)
		}
		switch {
		case c.Sidecar.Value:
			x.addToList(podjob.MetaInit, podjob.SidecarMark+name)
			sidecars++
			if sidecars > 1 {
				x.t.Approximate(c.Sidecar.Field, podbridge.CodeDiffers, "Nomad stops all sidecars at once, after the app containers, and not in reverse order.")
			}
		case c.Init:
			x.addToList(podjob.MetaInit, name)
		default:
			x.addToList(podjob.MetaApps, name)
		}
	}
}

func restartAfter(delay time.Duration) *api.RestartPolicy {
	return &api.RestartPolicy{Attempts: ptr.To(1), Mode: ptr.To("delay"), Delay: &delay, Interval: ptr.To(delay)}
}

func (k *task) restarts() {
	c, service := k.c, *k.job.Type == api.JobTypeService
	if c.Init {
		k.Lifecycle = &api.TaskLifecycle{Hook: api.TaskLifecycleHookPrestart, Sidecar: c.Sidecar.Take(k.t)}
	}
	policy := c.Restart.Take(k.t)
	if policy == v1.RestartPolicyNever {
		k.addToList(podjob.MetaNever, k.Name)
	}
	switch {
	case policy == v1.RestartPolicyNever && (c.Init || len(k.p.Containers) == 1):
		k.RestartPolicy = &api.RestartPolicy{Attempts: ptr.To(0), Mode: ptr.To("fail")}
	case policy == v1.RestartPolicyNever:
		// Were the task to fail, Nomad would kill the others.
		k.RestartPolicy = restartAfter(podjob.Forever)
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
	k.KillTimeout = ptr.To(k.p.GracePeriod.Value)
	if signal := k.c.StopSignal; slices.Contains(signals, signal.Value) {
		k.KillSignal = string(signal.Take(k.t))
	} else if !k.docker() {
		// These drivers would send SIGINT. Docker sends the image's signal, as a kubelet does.
		k.KillSignal = string(v1.SIGTERM)
	}
}
