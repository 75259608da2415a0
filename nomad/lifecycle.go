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

	policy := x.p.RestartPolicy
	switch {
	case policy.Value != v1.RestartPolicyNever:
		x.t.Approximate(policy.Field.NodeScope(), podbridge.CodeDiffers,
			"Containers restart after 10 seconds each time, with no growing back-off. If one's command can't be launched, Nomad stops the others, and the whole pod starts afresh.")
	case len(x.all) > 1:
		x.t.Approximate(policy.Field, podbridge.CodeDiffers,
			"Once one container has run, a failed pull of another's image is not tried again, and the pod fails. A container whose command can't be launched stops the others.")
	}
	if x.t.Done(x.p.GracePeriod.Field); x.longGrace() {
		x.t.Approximate(x.p.GracePeriod.Field, podbridge.CodeDiffers, "Nomad waits only "+strconv.Itoa(x.cfg.MaxKillTimeoutSeconds)+
			" seconds, so the virtual kubelet sends the stop signal itself: lifecycle.stopSignal or else SIGTERM, not the image's. A drain of the Nomad machine gets only Nomad's time.")
	}
}

// longGrace reports whether Nomad would cut the pod's grace period short.
func (x *translator) longGrace() bool {
	return x.p.GracePeriod.Value.Seconds() > float64(x.cfg.MaxKillTimeoutSeconds)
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

// order lists the tasks in the order in which they start.
func (x *translator) order() {
	sidecars := 0
	for i, c := range x.all {
		if i <= len(x.p.InitContainers) {
			x.orderOwnTasks(i)
		}
		name := podjob.TaskName(c.Name)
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
		k.envFromGate(podjob.RanTemplate(k.jobID, k.Name))
	} else if k.longGrace() && len(k.all) > 1 {
		// The task reads the gate at each restart, which holds it while the others use their grace period.
		k.RestartPolicy.RenderTemplates = ptr.To(true)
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
