package faultrun

import (
	"fmt"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge/internal/podspec"
)

const (
	namespace  = "faults"
	secretName = "password"
	// killsPerRun is about how often the provider is killed, not counting the kills
	// while it recovers.
	killsPerRun = 25
)

// A fate is how a pod's life ends.
type fate string

const (
	succeeds     fate = "succeeds"
	fails        fate = "fails"
	deleted      fate = "is deleted"
	forced       fate = "is deleted by force"
	deletedEarly fate = "is deleted as it starts"
	replaced     fate = "is replaced by a namesake"
	expires      fate = "passes its deadline"
	unhealthy    fate = "fails its probe once"
)

// fates holds each fate as often as it is to be drawn.
var fates = []fate{
	succeeds, succeeds, succeeds, succeeds, succeeds, fails, fails, fails, fails,
	deleted, deleted, deleted, forced, deletedEarly, deletedEarly, replaced, replaced, expires,
}

// A lifetime is one pod, from its creation in the API server to its removal there.
type lifetime struct {
	name string
	uid  types.UID
	fate fate
	// hasty pods exit before they are reported as running.
	hasty bool
	// delay is the number of rounds for which the pod is left alone.
	delay  int
	struck bool
	// healthyUntil gives an unhealthy pod's probe time to meet the network's faults first.
	healthyUntil time.Time
}

func (l *lifetime) String() string {
	return fmt.Sprintf("pod %s (%s), which %s", l.name, l.uid, l.fate)
}

// admit creates pods until the run is as wide as it may be.
func (r *run) admit() {
	for len(r.living) < r.Width && r.begun < r.Lifetimes {
		r.living = append(r.living, r.begin(fmt.Sprintf("pod-%d", r.begun)))
	}
}

func (r *run) begin(name string) *lifetime {
	l := &lifetime{
		name: name, uid: types.UID(fmt.Sprintf("%08x-0000-4000-8000-%012d", r.rand.Uint32(), r.begun)),
		fate: fates[r.rand.IntN(len(fates))], hasty: r.rand.IntN(4) == 0, delay: r.rand.IntN(4),
	}
	pod := newPod(l)
	if r.Probe != nil && l.fate == deleted && r.rand.IntN(2) == 0 {
		l.fate, pod.Spec.RestartPolicy = unhealthy, v1.RestartPolicyAlways
	}
	if l.fate == unhealthy || r.Probe != nil && r.rand.IntN(dutyOdds) == 0 {
		addDuties(pod, r.Probe)
	}
	if r.Pod != nil {
		r.Pod(pod)
	}
	r.audit.expect(l)
	r.api.create(pod)
	r.begun++
	if r.begun%max(1, r.Lifetimes/killsPerRun) == 0 {
		r.killer.arm(1 + r.rand.IntN(60))
	}
	return l
}

func newPod(l *lifetime) *v1.Pod {
	size := v1.ResourceList{v1.ResourceCPU: resource.MustParse("250m"), v1.ResourceMemory: resource.MustParse("512Mi")}
	pod := &v1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: l.name, UID: l.uid, CreationTimestamp: metav1.Now()},
		Spec: v1.PodSpec{
			NodeName: Node, RestartPolicy: v1.RestartPolicyNever, TerminationGracePeriodSeconds: ptr.To(int64(1)),
			Containers: []v1.Container{{
				Name: Container, Image: "registry.example.com/app:1", Command: []string{"sleep", "3600"},
				Resources: v1.ResourceRequirements{Requests: size, Limits: size.DeepCopy()},
				Env: []v1.EnvVar{{Name: "PASSWORD", ValueFrom: &v1.EnvVarSource{SecretKeyRef: &v1.SecretKeySelector{
					LocalObjectReference: v1.LocalObjectReference{Name: secretName}, Key: secretName,
				}}}},
			}},
		},
		Status: v1.PodStatus{Phase: v1.PodPending},
	}
	if l.fate == expires {
		pod.Spec.ActiveDeadlineSeconds = ptr.To(int64(2))
	}
	return pod
}

// drive plays the workloads and the users' parts.
func (r *run) drive(workloads []Workload) {
	byUID := make(map[types.UID]Workload, len(workloads))
	for _, w := range workloads {
		byUID[w.Identity.UID] = w
		if w.State == Starting && r.Start != nil {
			// The workload may be half made, or just deleted. A lasting error shows as a stall.
			r.audit.noteError("Start", r.Start(w))
		}
	}
	var namesakes []string
	r.living = slices.DeleteFunc(r.living, func(l *lifetime) bool {
		pod := r.api.get(l.name)
		if pod != nil && !r.live(l, pod, byUID[l.uid]) {
			return false
		}
		if l.fate == replaced {
			namesakes = append(namesakes, l.name)
		}
		r.ended, r.progressAt = r.ended+1, time.Now()
		return true
	})
	for _, name := range namesakes {
		if r.begun < r.Lifetimes {
			r.living = append(r.living, r.begin(name))
		}
	}
}

// live takes a pod's next step, and reports whether the pod has left the API server.
func (r *run) live(l *lifetime, pod *v1.Pod, w Workload) bool {
	switch phase := pod.Status.Phase; {
	case podspec.Terminal(phase):
		return r.remove(l)
	case l.fate == unhealthy && restarts(&pod.Status) > 0 && pod.Status.ContainerStatuses[0].Ready:
		l.fate, l.struck = deleted, false
	case l.struck || l.fate == expires:
	case l.fate != deletedEarly && (w.State != Running || phase != v1.PodRunning && !l.hasty):
	case l.delay > 0:
		l.delay--
	case l.fate == succeeds || l.fate == fails:
		r.audit.allowExit(l.uid)
		err := r.Exit(w, l.fate.exitCode())
		r.audit.noteError("Exit", err)
		l.struck = err == nil
	case l.fate == unhealthy && l.healthyUntil.IsZero():
		l.healthyUntil = time.Now().Add(time.Second)
	case time.Now().Before(l.healthyUntil):
	case l.fate == unhealthy:
		r.audit.sicken(l.uid)
		l.struck = true
	case l.fate == deleted:
		r.audit.allowRemoval(l.uid)
		r.api.markDeleted(l.name)
		l.struck = true
	default:
		return r.remove(l)
	}
	return false
}

func (r *run) remove(l *lifetime) bool {
	r.audit.allowRemoval(l.uid)
	r.api.remove(l.name)
	return true
}

func (f fate) exitCode() int {
	if f == fails {
		return 3
	}
	return 0
}
