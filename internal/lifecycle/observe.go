package lifecycle

import (
	"cmp"
	"reflect"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/podspec"
	"github.com/podbridge/podbridge/status"
)

// Observe takes in what the back end holds, and reports whether that is news.
func (p *Pod) Observe(w *backend.Workload, now time.Time) bool {
	wasMissing := p.MissingSince
	p.Absent, p.ID.ClusterUID = false, w.Identity.ClusterUID
	if w.Incomplete && p.Created && p.Claimed() {
		// The workload has lost a part. Mending it could run something twice, so it counts as missing.
		p.NoteMissing(now)
	} else {
		p.MissingSince = time.Time{}
	}
	if reflect.DeepEqual(p.Workload, w) {
		return !p.MissingSince.Equal(wasMissing)
	}
	if p.Workload != nil && p.Workload.NeedsAdvance && !w.NeedsAdvance || !p.Created && !w.Incomplete {
		clear(p.failures)
	}
	// w may point into a whole list, which a copy does not keep alive.
	p.Workload, p.VerifiedAt, p.Stopped, p.Secrets.unreadable = ptr.To(*w), time.Time{}, false, false
	p.Created = p.Created || !w.Incomplete
	p.confirmCluster()
	return true
}

// NoteMissing records that the back end showed no whole workload.
func (p *Pod) NoteMissing(now time.Time) {
	if p.MissingSince.IsZero() {
		p.MissingSince = now
	}
}

// NoteCreated records that Create has succeeded for the given version of the pod.
func (p *Pod) NoteCreated(pod *v1.Pod) {
	p.Created, p.Stale = true, true
	p.MissingSince, p.blockedSince, p.waiting = time.Time{}, time.Time{}, Cause{}
	clear(p.failures)
	if p.whole() == nil {
		p.Workload = nil
	}
	p.track(pod)
}

// follow brings the containers and their runs in line with the workload.
func (p *Pod) follow(w *backend.Workload, now time.Time) {
	// The containers of a workload that this provider has created are known already.
	adopting := p.track(p.Object)
	if adopting {
		p.toldPulls = w.Pulls
	}
	if !p.followed {
		p.followed = true
		p.planHandlers()
	}
	p.tellPulls(w.Pulls)
	for _, c := range p.containers {
		reported := podspec.ContainerStatus(&p.Object.Status, c.spec.Name)
		seen := p.lastSeen(c, w, reported)
		if adopting {
			c.adopt(&seen, reported, p.Object.Generation != 1)
		}
		p.followRun(c, seen, now)
	}
	p.followUpdates()
}

// lastSeen returns what the workload says of a container, or what was last known of one that it leaves out.
func (p *Pod) lastSeen(c *Container, w *backend.Workload, reported *v1.ContainerStatus) status.Container {
	containers := w.Observation.Containers
	i := slices.IndexFunc(containers, func(seen status.Container) bool { return seen.Name == c.spec.Name })
	// A runtime shows an earlier run if someone has removed the latest.
	earlier := i >= 0 && p.Node.Runtime && containers[i].State == status.Exited && containers[i].Restarts < max(c.seen.Restarts, reported.RestartCount)
	switch {
	case earlier:
	case i >= 0 && (containers[i].State != status.Unknown || c.seen.State == status.Unknown):
		return containers[i]
	case i >= 0 || !p.does(podbridge.DutyOrder):
		return c.seen
	case !p.Node.Runtime:
		return status.Container{Name: c.spec.Name} // The back end holds it back.
	}
	// Someone has removed the container, if it has had a run.
	seen := c.seen
	if seen.State == status.Unknown {
		seen = fromStatus(c.spec.Name, reported)
	}
	switch {
	case seen.State == status.Running:
		seen.State, seen.Exit = status.Exited, status.Exit{StartedAt: seen.StartedAt}
	case seen.State == status.Waiting && seen.Last != nil:
		seen.State, seen.Exit, seen.Last = status.Exited, *seen.Last, nil
	case seen.State == status.Waiting:
		seen.State = status.Unknown
	}
	return seen
}

// fromStatus returns what an earlier provider reported of a container's last run.
func fromStatus(name string, st *v1.ContainerStatus) status.Container {
	// A status has whole seconds, and the run must not seem older than its sandbox.
	const almostASecond = time.Second - 1
	seen := status.Container{Name: name, Restarts: st.RestartCount}
	if running := st.State.Running; running != nil {
		seen.State, seen.StartedAt = status.Running, running.StartedAt.Add(almostASecond)
	} else if end := cmp.Or(st.State.Terminated, st.LastTerminationState.Terminated); end != nil {
		seen.State, seen.Exit = status.Exited, status.Exit{
			Code: &end.ExitCode, Reason: end.Reason, TerminationMessage: end.Message,
			StartedAt: end.StartedAt.Add(almostASecond), FinishedAt: end.FinishedAt.Time,
		}
	}
	return seen
}

// adopt takes over what an earlier provider has reported. It reported a container as running
// only after its postStart hook, and as waiting after an exit only if it was to run again.
func (c *Container) adopt(seen *status.Container, reported *v1.ContainerStatus, specChanged bool) {
	if specChanged && c.role != ephemeral {
		c.image = cmp.Or(seen.Image, reported.Image, c.image)
		c.resources = overlay(c.resources, seen.Resources)
	}
	r, last := c.Run, reported.LastTerminationState.Terminated
	r.Restarts = max(seen.Restarts, 0)
	if reported.RestartCount < seen.Restarts {
		return
	}
	r.Adopted = reported.State.Running != nil
	r.Hooked, r.Started, r.Ready = r.Adopted, r.Adopted && ptr.Deref(reported.Started, false), r.Adopted && reported.Ready
	r.told = r.Adopted || reported.State.Terminated != nil || last != nil
	r.mustRestart = reported.State.Waiting != nil && last != nil && seen.State == status.Exited && last.FinishedAt.Unix() == seen.Exit.FinishedAt.Unix()
}

// followRun makes c.Run the run that was seen. If that has ended, it sets the time of the restart.
func (p *Pod) followRun(c *Container, seen status.Container, now time.Time) {
	name := c.spec.Name
	// Some back ends restart a container without counting that. Its start time then shows the new run.
	uncounted := seen.State == status.Running && !c.running() && !c.Run.StartedAt.IsZero() && seen.StartedAt.After(c.Run.StartedAt)
	if seen.Restarts > c.Run.Restarts || uncounted {
		c.Run = &Run{Run: status.Run{Container: name, Restarts: seen.Restarts}}
	}
	c.seen = seen
	r := c.Run
	if c.running() && r.SeenAt.IsZero() {
		r.StartedAt, r.SeenAt = seen.StartedAt, now
	}
	if !r.told && (c.running() || c.exited()) {
		r.told = true
		delete(p.failures, name)
		p.tellStart(c)
	}
	if !p.restarts(c) {
		return
	}
	if c.spec.Image != c.image && p.does(podbridge.DutyImages) {
		// A new image starts at once.
		c.backOff.Reset()
		r.restartAt, r.delay = now, 0
	}
	if r.restartAt.IsZero() {
		r.delay = c.backOff.Next(seen.Exit.StartedAt, seen.Exit.FinishedAt)
		r.restartAt = now.Add(r.delay)
		if r.delay > 0 {
			p.Tell(Warning(ReasonBackOff, name, "Back-off restarting failed container %s in pod %s_%s(%s)", name, p.ID.Name, p.ID.Namespace, p.ID.UID))
		}
	}
}
