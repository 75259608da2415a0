package faultrun

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/status"
)

// dutyOdds is how many pods come to one with duties, apart from the unhealthy ones.
const dutyOdds = 8

// addDuties gives a pod probes and a hook that run the command, and a file to keep fresh.
func addDuties(pod *v1.Pod, command []string) {
	exec := &v1.ExecAction{Command: command}
	// One failure is enough to kill, and the machine's load is none.
	probe := &v1.Probe{ProbeHandler: v1.ProbeHandler{Exec: exec}, PeriodSeconds: 1, FailureThreshold: 1, TimeoutSeconds: 60}
	c := &pod.Spec.Containers[0]
	c.LivenessProbe, c.ReadinessProbe = probe, probe.DeepCopy()
	c.Lifecycle = &v1.Lifecycle{PreStop: &v1.LifecycleHandler{Exec: exec}}
	c.VolumeMounts = append(c.VolumeMounts, v1.VolumeMount{Name: secretName, MountPath: "/" + secretName})
	pod.Spec.Volumes = append(pod.Spec.Volumes, v1.Volume{
		Name: secretName, VolumeSource: v1.VolumeSource{Secret: &v1.SecretVolumeSource{SecretName: secretName}},
	})
}

// sicken makes the probes of the pod's first run fail from now on.
func (a *audit) sicken(uid types.UID) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.records[uid].sick = true
}

// failsProbes reports whether a command that begins now is to fail.
func (a *audit) failsProbes(uid types.UID) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	rec := a.records[uid]
	return rec != nil && rec.sick && !rec.restarted
}

// noteRuns notes what the provider is about to learn: that the workloads exist, and which have restarted.
func (a *audit) noteRuns(workloads ...backend.Workload) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, w := range workloads {
		if rec := a.records[w.Identity.UID]; rec != nil {
			rec.shown = true
			rec.restarted = rec.restarted || slices.ContainsFunc(w.Observation.Containers, func(c status.Container) bool { return c.Restarts > 0 })
		}
	}
}

// checkKill checks that only the one run whose probes fail is stopped for that.
func (a *audit) checkKill(uid types.UID, run backend.Run) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if rec := a.records[uid]; rec != nil && !rec.mayExit && !rec.mayGo && (!rec.sick || run.Restarts > 0) {
		a.add("killed while healthy: %s, in run %d", rec.what, run.Restarts)
	}
}

// checkStart checks that only a pod whose probe has failed is given a second run.
func (a *audit) checkStart(uid types.UID, run backend.Run) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if rec := a.records[uid]; rec != nil && run.Restarts > 0 && !rec.sick {
		a.add("run twice: %s, was to start run %d of %s", rec.what, run.Restarts, run.Container)
	}
}

// checkRestarts checks that one failure cost one run. It is called with the lock.
func (a *audit) checkRestarts(rec *record, st *v1.PodStatus) {
	if restarts(st) > 1 {
		a.add("killed twice: %s, has restarted %d times", rec.what, restarts(st))
	} else if restarts(st) > 0 && !rec.sick {
		a.add("run twice: %s, has restarted", rec.what)
	}
}

func restarts(st *v1.PodStatus) int32 {
	if i := slices.IndexFunc(st.ContainerStatuses, func(c v1.ContainerStatus) bool { return c.Name == Container }); i >= 0 {
		return st.ContainerStatuses[i].RestartCount
	}
	return 0
}
