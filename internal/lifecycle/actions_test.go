package lifecycle

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/podspec"
	"github.com/podbridge/podbridge/status"
)

var epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// A scene is a pod on a runtime, and a clock. It needs no goroutine.
type scene struct {
	Pod
	now time.Time
	// held is what the runtime holds.
	held backend.Workload
}

// newScene makes a pod from words such as "init", "sidecar+preStop" and "app+postStart". Each
// container is named by its role and its place.
func newScene(policy v1.RestartPolicy, containers string) *scene {
	pod := &v1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "pod", Generation: 1}, Spec: v1.PodSpec{RestartPolicy: policy}}
	exec := &v1.ExecAction{Command: []string{"true"}}
	for i, word := range strings.Fields(containers) {
		parts := strings.Split(word, "+")
		c := v1.Container{Name: fmt.Sprint(parts[0], i), Image: "app:1", Lifecycle: &v1.Lifecycle{}}
		c.Lifecycle.PostStart = only(&v1.LifecycleHandler{Exec: exec}, slices.Contains(parts, "postStart"))
		c.Lifecycle.PreStop = only(&v1.LifecycleHandler{Exec: exec}, slices.Contains(parts, "preStop"))
		c.StartupProbe = only(&v1.Probe{ProbeHandler: v1.ProbeHandler{Exec: exec}}, slices.Contains(parts, "startup"))
		c.LivenessProbe = only(&v1.Probe{ProbeHandler: v1.ProbeHandler{Exec: exec}}, slices.Contains(parts, "liveness"))
		c.RestartPolicy = only(ptr.To(v1.ContainerRestartPolicyAlways), parts[0] == "sidecar")
		if parts[0] == "app" {
			pod.Spec.Containers = append(pod.Spec.Containers, c)
		} else {
			c.Lifecycle = only(c.Lifecycle, parts[0] == "sidecar")
			pod.Spec.InitContainers = append(pod.Spec.InitContainers, c)
		}
	}
	node := &Node{SettleTime: 30 * time.Second, StartTimeout: 15 * time.Minute, BackOff: 10 * time.Second, Runtime: true, CanKill: true, CanStop: true, Listed: true}
	s := &scene{Pod: New(node, podbridge.Identity{Cluster: "ours"}), now: epoch}
	s.held.Duties = podbridge.DutyProbes | podbridge.DutyHooks | podbridge.DutyImages
	s.Claim(pod, s.now)
	return s
}

// decide takes the steps that need no call, as the provider does, and returns the rest.
func (s *scene) decide() Decision {
	for {
		s.Refresh(s.now)
		d := Actions(&s.Pod, s.now)
		if d.Now.Verb == "" || d.Now.Verb == Forget {
			return d
		}
		s.Take(d.Now, s.now)
	}
}

// show lets the pod see what the runtime holds.
func (s *scene) show() {
	w := s.held
	w.Observation.Containers = slices.Clone(w.Observation.Containers)
	s.Observe(&w, s.now)
	s.decide()
}

func (s *scene) heldContainer(name string) *status.Container {
	all := &s.held.Observation.Containers
	i := slices.IndexFunc(*all, func(c status.Container) bool { return c.Name == name })
	if i < 0 {
		i, *all = len(*all), append(*all, status.Container{Name: name, Restarts: -1})
	}
	return &(*all)[i]
}

func (s *scene) start(name string) {
	s.NoteStarting(name, s.Object)
	c := s.heldContainer(name)
	c.State, c.StartedAt, c.Restarts = status.Running, s.now, c.Restarts+1
	s.show()
}

func (s *scene) exit(name string, code int32) {
	c := s.heldContainer(name)
	c.State, c.Exit = status.Exited, status.Exit{Code: &code, StartedAt: c.StartedAt, FinishedAt: s.now}
	s.show()
}

// play takes a story, such as "created; start app0; exit app0 1; wait 10".
func (s *scene) play(story string) {
	for event := range strings.SplitSeq(story, "; ") {
		var verb, name string
		var number int32
		_, _ = fmt.Sscan(event, &verb, &name, &number) // Most events have fewer words.
		seconds, _ := time.ParseDuration(name + "s")
		switch verb {
		case "created":
			s.show()
		case "start":
			s.start(name)
		case "exit":
			s.exit(name, number)
		case "wait":
			s.now = s.now.Add(seconds)
		case "hooked":
			s.Container(name).Run.Hooked = true
		case "preStopped":
			s.Container(name).Run.PreStopped = true
		case "started":
			s.Container(name).Run.Started = true
		case "unhealthy":
			s.Container(name).Run.Failed = Liveness
		case "unpullable":
			s.NoteStartFailure(name, Cause{Reason: ReasonErrImagePull}, s.now)
		case "away":
			s.NoteBlocked(Cause{Reason: ReasonBackendUnavailable}, podbridge.ErrTransient, nil, s.now)
		case "deadline":
			s.Object.Spec.ActiveDeadlineSeconds = ptr.To(int64(seconds.Seconds()))
		case "newImage":
			s.Object.Spec.Containers[0].Image = "app:2"
		case "sandboxStops":
			s.held.Sandbox.Stopped = true
			s.show()
		case "sandboxStarts":
			s.held.Sandbox = backend.Sandbox{StartedAt: s.now}
			s.show()
		case "missed":
			s.NoteMissing(s.now)
		case "verified":
			s.VerifiedAt = s.now
		case "stale":
			s.Stale = true
		case "stopped":
			s.Stopped = true
		case "delete":
			s.Delete(nil)
		case "deleted":
			s.NoteDeleted(s.now)
		case "otherCluster":
			s.cluster = "old"
		}
		s.decide()
	}
}

func TestActions(t *testing.T) {
	const always, onFailure, never = v1.RestartPolicyAlways, v1.RestartPolicyOnFailure, v1.RestartPolicyNever
	const crashedTwice = "created; start app0; exit app0 1; start app0; exit app0 1"
	const allRun = "created; start sidecar0; start sidecar1; start app2"
	for _, c := range []struct {
		name       string
		policy     v1.RestartPolicy
		containers string
		story      string
		want       string
		// wake is in seconds from the end of the story, and 0 for never.
		wake int
	}{
		{"a new pod", always, "app", "", "create", 0},
		{"the back end is away", always, "app", "away; wait 100", "create", 800},
		{"it has been away for too long", always, "app", "away; wait 900", "delete", 0},
		{"a create may have worked by the deadline", always, "app", "deadline 5; wait 5", "read", 0},

		{"init containers go one by one", always, "init init app", "created", "start container init0", 0},
		{"one that runs holds up the next", always, "init init app", "created; start init0", "", 0},
		{"one that succeeded does not", always, "init init app", "created; start init0; exit init0 0", "start container init1", 0},
		{"one that failed runs again", always, "init app", "created; start init0; exit init0 1", "start container init0#1", 0},
		{"under Never it ends the pod", never, "init app", "created; start init0; exit init0 1", "stop", 0},
		{"a sidecar's startup probe holds up the app", always, "sidecar+startup app", "created; start sidecar0", "Startup sidecar0", 0},
		{"until it passes", always, "sidecar+startup app", "created; start sidecar0; started sidecar0", "start container app1", 0},
		{"a sidecar's restart holds up no other", always, "sidecar app", "created; start sidecar0; start app1; exit sidecar0 0; exit app1 0", "start container app1#1, start container sidecar0#1", 0},
		{"a postStart hook holds up the next app", always, "app+postStart+liveness app", "created; start app0", "postStart app0", 0},
		{"until it has run", always, "app+postStart+liveness app", "created; start app0; hooked app0", "Liveness app0, start container app1", 0},
		{"a missing image holds up no other app", always, "app app", "created; unpullable app0", "start container app0, start container app1", 5},

		{"the first restart comes at once", always, "app", "created; start app0; exit app0 0", "start container app0#1", 0},
		{"the second waits", always, "app", crashedTwice, "", 10},
		{"for its back-off", always, "app", crashedTwice + "; wait 10", "start container app0#2", 0},
		{"or for a new image", always, "app", crashedTwice + "; newImage", "start container app0#2", 0},
		{"a success is final under OnFailure", onFailure, "app", "created; start app0; exit app0 0", "stop", 0},
		{"unless a probe ended the run", onFailure, "app+liveness", "created; start app0; unhealthy app0; exit app0 0", "start container app0#1", 0},
		{"which is final under Never", never, "app+liveness", "created; start app0; unhealthy app0; exit app0 0", "stop", 0},
		{"a failed probe runs preStop first", always, "app+liveness+preStop", "created; start app0; unhealthy app0", "preStop app0", 30},
		{"a new image ends the run", never, "app", "created; start app0; newImage", "kill container app0", 0},

		{"a sandbox that stopped takes its containers along", always, "app", "created; start app0; sandboxStops", "kill container app0", 0},
		{"and then starts again", always, "app", "created; start app0; sandboxStops; exit app0 137", "start the sandbox", 0},
		{"with its init containers", always, "init app", "created; start init0; exit init0 0; start app1; sandboxStops; exit app1 137; wait 1; sandboxStarts", "start container init0#1", 0},
		{"unless they may not run again", never, "init app", "created; start init0; sandboxStops; exit init0 0", "stop", 0},

		{"when the work is done the last sidecar stops", never, "sidecar sidecar app", allRun + "; exit app2 0", "kill container sidecar1", 30},
		{"and then the one before", never, "sidecar sidecar app", allRun + "; exit app2 0; exit sidecar1 0", "kill container sidecar0", 0},
		{"a finished pod needs nothing", never, "app", "created; start app0; exit app0 0; stopped", "", 0},

		{"a deletion runs all hooks at once", always, "sidecar+preStop sidecar app+preStop", allRun + "; delete", "preStop app2, preStop sidecar0", 30},
		{"stops the app after its hook", always, "sidecar sidecar app+preStop", allRun + "; delete; preStopped app2", "kill container app2", 30},
		{"and all when the time is up", always, "sidecar sidecar app", allRun + "; delete; wait 30", "kill container app2, kill container sidecar0, kill container sidecar1", 0},
		{"then deletes the workload", always, "app", "created; start app0; delete; exit app0 0", "delete", 0},
		{"and remembers it for a while", always, "app", "created; delete; deleted; wait 100", "", 200},

		{"a change is read", always, "app", "created; start app0; stale", "read", 0},
		{"the deadline is ahead", always, "app", "deadline 7; created; start app0", "", 7},
		{"it needs a read", always, "app", "deadline 7; created; start app0; wait 7", "read", 0},
		{"before it ends the pod", always, "app", "deadline 7; created; start app0; wait 7; verified", "kill container app0", 0},
		{"nothing starts in a workload that lists omit", always, "app", "created; missed; wait 10", "", 20},
		{"its loss needs a read", always, "app", "created; missed; wait 30", "read", 0},
		{"another cluster's is not lost", always, "app", "created; start app0; otherCluster; missed; wait 60; verified", "", 0},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := newScene(c.policy, c.containers)
			s.play(c.story)
			d := s.decide()
			var steps []string
			for _, step := range d.Steps {
				text := strings.TrimSpace(string(step.Verb) + " " + step.Run.Container)
				if step.Run.Restarts > 0 {
					text += fmt.Sprint("#", step.Run.Restarts)
				}
				steps = append(steps, text)
			}
			slices.Sort(steps)
			assert.Equal(t, c.want, strings.Join(steps, ", "))
			assert.Equal(t, c.wake, int(max(d.Wake.Sub(s.now), 0).Seconds()))
		})
	}
}

// TestActionsKeepAKubeletsRules plays random pods on a runtime that takes the steps in any
// order, crashes containers, and loses its sandbox.
func TestActionsKeepAKubeletsRules(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		var words []string
		for range random.IntN(4) {
			words = append(words, pick(random, "init", "sidecar", "sidecar+startup", "sidecar+preStop"))
		}
		for range 1 + random.IntN(2) {
			words = append(words, pick(random, "app", "app+postStart", "app+liveness+preStop"))
		}
		s := newScene(pick(random, v1.RestartPolicyAlways, v1.RestartPolicyOnFailure, v1.RestartPolicyNever), strings.Join(words, " "))
		where := fmt.Sprintf("seed %d: %s under %s", seed, words, s.Object.Spec.RestartPolicy)
		s.show()
		for turn := 0; s.State() != Deleted; turn++ {
			require.Less(t, turn, 200, "%s: the deletion does not end", where)
			if turn == 60 {
				s.Delete(nil)
			}
			d := s.decide()
			require.Equal(t, d, Actions(&s.Pod, s.now), "%s: asking changes the answer", where)
			require.False(t, !d.Wake.IsZero() && !d.Wake.After(s.now), "%s: it wakes in the past", where)
			require.False(t, podspec.Terminal(s.Object.Status.Phase) && slices.ContainsFunc(s.containers, (*Container).running), "%s: finished, but runs", where)
			for _, step := range d.Steps {
				require.Empty(t, s.objection(step), "%s: %+v", where, step)
			}
			s.now = s.now.Add(time.Second)
			if len(d.Steps) > 0 && random.IntN(4) > 0 {
				s.carryOut(pick(random, d.Steps...), random)
			} else {
				s.disturb(random)
			}
		}
	}
}

func pick[T any](random *rand.Rand, from ...T) T { return from[random.IntN(len(from))] }

// objection says which of a kubelet's rules a step breaks, by what the runtime holds.
func (s *scene) objection(step Step) string {
	c, never := s.Container(step.Run.Container), s.Object.Spec.RestartPolicy == v1.RestartPolicyNever
	place := slices.Index(s.containers, c)
	switch {
	case (step.Verb == Stop || step.Verb == Delete) && slices.ContainsFunc(s.containers, (*Container).running):
		return "a container has not had its grace period"
	case step.Verb == Kill && c.role == sidecar && c.Run.termination.reason == podEnds && s.now.Before(c.Run.termination.by) &&
		slices.ContainsFunc(s.containers[place+1:], (*Container).running):
		return "a sidecar stops before a later container"
	case step.Verb == Kill && c.PreStop != nil && !c.Run.PreStopped && s.now.Before(c.Run.termination.by):
		return "the signal comes before the hook"
	case step.Verb != Start:
		return ""
	case s.Goal != GoalRun || s.finished() || s.held.Sandbox.Stopped:
		return "a container starts in a pod that can't run it"
	case c.running():
		return "a container runs twice at once"
	case never && c.role != sidecar && step.Run.Restarts > 0:
		return "a container runs again under Never"
	case slices.ContainsFunc(s.containers[:place], func(before *Container) bool {
		exit := before.seen.Exit
		return before.role == initial && (!before.exited() || *exit.Code != 0 || exit.StartedAt.Before(s.held.Sandbox.StartedAt))
	}):
		return "a container starts before an init container has succeeded"
	}
	return ""
}

func (s *scene) carryOut(step Step, random *rand.Rand) {
	name := step.Run.Container
	if step.Verb == Kill {
		s.exit(name, pick[int32](random, 0, 143))
		return
	}
	s.play(map[Verb]string{
		Start: "start ", PostStart: "hooked ", PreStop: "preStopped ", Startup: "started ", Liveness: pick(random, "unhealthy ", "nothing "),
		StartSandbox: "sandboxStarts", Stop: "stopped", Delete: "deleted",
	}[step.Verb] + name)
}

func (s *scene) disturb(random *rand.Rand) {
	switch c := pick(random, s.containers...); {
	case s.Stopped:
	case random.IntN(15) == 0:
		s.play("sandboxStops")
	case c.running():
		s.exit(c.spec.Name, pick[int32](random, 0, 0, 1))
	default:
		s.play("wait 9")
	}
}
