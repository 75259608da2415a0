package provider_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/plan"
	"github.com/podbridge/podbridge/provider"
	"github.com/podbridge/podbridge/status"
)

func TestPodRunsAndEndsWithItsExitCode(t *testing.T) {
	for code, phase := range map[int32]v1.PodPhase{0: v1.PodSucceeded, 3: v1.PodFailed} {
		bubble(t, func(t *testing.T, r *rig) {
			r.start()
			pod := newPod("a")
			r.create(pod)
			assert.Equal(t, newPod("a"), pod, "the given pod is not changed")
			r.is("a", v1.PodRunning, "")
			assert.Equal(t, "10.0.0.7", r.status("a").PodIP)
			assert.Equal(t, "192.0.2.1", r.status("a").HostIP)
			assert.Equal(t, v1.ConditionTrue, condition(r.status("a"), v1.PodReady))

			r.fake.change("a", exitWith(code))
			pass(poll)
			r.is("a", phase, "")
			assert.Equal(t, code, r.status("a").ContainerStatuses[0].State.Terminated.ExitCode)
			assert.Equal(t, []string{"Get", "Create", "Get"}, r.fake.takeCalls("List"), "a finished workload is kept")
			assert.Empty(t, r.takeEvents())
		})
	}
}

func TestPodWaitsWithTheReasonAndThenStarts(t *testing.T) {
	for _, c := range []struct {
		kind   podbridge.Kind
		ops    []string
		reason string
	}{
		{podbridge.ErrTransient, everyCall, provider.ReasonBackendUnavailable},
		{podbridge.ErrTransient, []string{"Create"}, provider.ReasonBackendUnavailable},
		{podbridge.ErrDenied, everyCall, provider.ReasonBackendUnavailable},
		{podbridge.ErrInvalid, []string{"Get"}, provider.ReasonBackendUnavailable},
		{podbridge.ErrNoCapacity, []string{"Create"}, provider.ReasonNoCapacity},
	} {
		t.Run(fmt.Sprint(c.kind, " from ", c.ops[0], len(c.ops)), func(t *testing.T) {
			bubble(t, func(t *testing.T, r *rig) {
				r.fake.hookBefore(failWith(c.kind), c.ops...)
				r.start()
				r.create(newPod("a"))
				r.takeSent()
				pass(10 * time.Minute)
				r.is("a", v1.PodPending, c.reason)
				assert.Equal(t, "the back end says: "+string(c.kind), r.status("a").Message)
				assert.Equal(t, c.reason, r.status("a").ContainerStatuses[0].State.Waiting.Reason)
				assert.Empty(t, r.takeSent(), "the same failure is no news")
				assert.Less(t, len(r.fake.takeCalls("List")), 100, "the tries back off")

				r.fake.hookBefore(nil, everyCall...)
				pass(longestDelay)
				r.is("a", v1.PodRunning, "")
				pass(2 * startTimeout)
				r.is("a", v1.PodRunning, "")
				assert.Equal(t, []string{c.reason}, r.takeReasons())
			})
		})
	}
}

func TestWaitingReasonGoesOnceTheWorkloadExists(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.fake.born = func(w *backend.Workload) { w.Observation = status.Observation{} }
		r.fake.hookBefore(failWith(podbridge.ErrNoCapacity), "Create")
		r.start()
		r.create(newPod("a"))
		r.fake.hookBefore(nil, "Create")
		pass(2 * startTimeout)
		r.is("a", v1.PodPending, "")
		assert.Equal(t, &v1.ContainerStateWaiting{Reason: "ContainerCreating"}, r.status("a").ContainerStatuses[0].State.Waiting)
	})
}

func TestPodWaitsForItsImageAsOnAKubelet(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.fake.hookBefore(func(context.Context, types.UID) error {
			return &podbridge.Error{Kind: podbridge.ErrTransient, Reason: "ErrImagePull", Message: "image app:1: no such tag"}
		}, "Create")
		r.start()
		r.create(newPod("a"))
		pass(2 * startTimeout)
		r.is("a", v1.PodPending, "ErrImagePull")
		assert.Equal(t, "ErrImagePull", r.status("a").ContainerStatuses[0].State.Waiting.Reason)
		r.fake.hookBefore(nil, "Create")
		pass(longestDelay)
		r.is("a", v1.PodRunning, "")
	})
}

func TestRetryAfterIsHonoured(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.fake.hookBefore(func(context.Context, types.UID) error {
			return &podbridge.Error{Kind: podbridge.ErrTransient, Message: "slow down", RetryAfter: 3 * time.Minute}
		}, "Create", "List")
		r.start()
		r.create(newPod("a"))
		r.fake.takeCalls()
		pass(3*time.Minute - time.Second)
		assert.Empty(t, r.fake.takeCalls())
		pass(time.Second)
		assert.ElementsMatch(t, []string{"List", "Get", "Create"}, r.fake.takeCalls())
	})
}

func TestLostAnswerIsLookedUpNotRepeated(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.fake.hookAfter(failWith(podbridge.ErrTransient), "Create")
		r.start()
		r.create(newPod("a"))
		pass(time.Second)
		r.is("a", v1.PodRunning, "")
		assert.Equal(t, []string{"Get", "Create", "Get"}, r.fake.takeCalls("List"))
	})
}

func TestStartTimeout(t *testing.T) {
	t.Run("no capacity", func(t *testing.T) {
		bubble(t, func(t *testing.T, r *rig) {
			r.fake.hookBefore(failWith(podbridge.ErrNoCapacity), "Create")
			r.start()
			r.create(newPod("a", withPolicy(v1.RestartPolicyAlways)))
			pass(startTimeout - time.Second)
			r.is("a", v1.PodPending, provider.ReasonNoCapacity)
			pass(time.Second)
			r.is("a", v1.PodFailed, provider.ReasonStartTimeout)
			assert.Contains(t, r.status("a").Message, "no capacity")

			r.fake.hookBefore(nil, "Create")
			pass(time.Hour)
			assert.Zero(t, r.fake.timesRun("a"))
			assert.Equal(t, []string{provider.ReasonNoCapacity, provider.ReasonStartTimeout}, r.takeReasons())
		})
	})
	t.Run("away, after a create that may have worked", func(t *testing.T) {
		bubble(t, func(t *testing.T, r *rig) {
			r.fake.hookAfter(func(ctx context.Context, uid types.UID) error {
				r.fake.hookBefore(failWith(podbridge.ErrTransient), everyCall...)
				return failWith(podbridge.ErrTransient)(ctx, uid)
			}, "Create")
			r.start()
			r.create(newPod("a"))
			pass(startTimeout)
			r.is("a", v1.PodFailed, provider.ReasonStartTimeout)
			r.fake.hookBefore(nil, everyCall...)
			pass(longestDelay)
			assert.Empty(t, r.fake.held())
		})
	})
	t.Run("accepted but not placed", func(t *testing.T) {
		bubble(t, func(t *testing.T, r *rig) {
			r.fake.born = func(w *backend.Workload) {
				w.Observation = status.Observation{Reason: v1.PodReasonUnschedulable, Message: "memory exhausted"}
			}
			r.start()
			r.create(newPod("a"))
			r.create(newPod("b"))
			pass(time.Minute)
			assert.Equal(t, []string{v1.PodReasonUnschedulable, v1.PodReasonUnschedulable}, r.takeReasons(), "one event for each pod")
			r.fake.change("b", func(w *backend.Workload) { w.Observation = status.Observation{} })
			pass(startTimeout)
			r.is("a", v1.PodFailed, provider.ReasonStartTimeout)
			assert.Contains(t, r.status("a").Message, "memory exhausted")
			r.is("b", v1.PodPending, "")
			assert.Equal(t, []types.UID{"b"}, r.fake.held())
		})
	})
	t.Run("turned off", func(t *testing.T) {
		bubble(t, func(_ *testing.T, r *rig) {
			r.cfg.StartTimeout = -1
			r.fake.hookBefore(failWith(podbridge.ErrNoCapacity), "Create")
			r.start()
			r.create(newPod("a"))
			pass(2 * time.Hour)
			r.is("a", v1.PodPending, provider.ReasonNoCapacity)
		})
	})
}

func refuseOldImage(p *plan.Plan) []podbridge.Finding {
	if p.Containers[0].Image.Value != "app:1" {
		return nil
	}
	return []podbridge.Finding{{
		Field: "spec.containers[0].image", Code: podbridge.CodeUnsupported, Severity: podbridge.Refused, Scope: podbridge.ScopePod, Message: "No.",
	}}
}

func TestRefusedPodFails(t *testing.T) {
	for _, policy := range []v1.RestartPolicy{v1.RestartPolicyNever, v1.RestartPolicyOnFailure} {
		bubble(t, func(t *testing.T, r *rig) {
			r.fake.findings = refuseOldImage
			r.start()
			r.create(newPod("a", withPolicy(policy)))
			r.is("a", v1.PodFailed, provider.ReasonRefused)
			assert.Contains(t, r.status("a").Message, "spec.containers[0].image")
			pass(time.Hour)
			events := r.takeEvents()
			require.Len(t, events, 1)
			assert.Len(t, events[0].Findings, 1)
			assert.Equal(t, []string{"Get"}, r.fake.takeCalls("List"))
		})
	}
}

func TestRefusedPodThatShouldAlwaysRunWaitsForAnUpdate(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.fake.findings = refuseOldImage
		r.start()
		r.create(newPod("a", withPolicy(v1.RestartPolicyAlways)))
		pass(2 * startTimeout)
		r.is("a", v1.PodPending, provider.ReasonRefused)
		assert.Equal(t, []string{"Get"}, r.fake.takeCalls("List"))

		r.update("a", func(pod *v1.Pod) { pod.Spec.Containers[0].Image = "app:2" })
		r.is("a", v1.PodRunning, "")
		assert.Equal(t, "app:2", r.status("a").ContainerStatuses[0].Image)
		assert.Equal(t, []string{provider.ReasonRefused}, r.takeReasons())
	})
}

func TestAnUpdateWithoutAChangeTriesARefusedPodAgain(t *testing.T) {
	bubble(t, func(_ *testing.T, r *rig) {
		r.fake.hookBefore(failWith(podbridge.ErrRefused), "Create")
		r.start()
		r.create(newPod("a", withPolicy(v1.RestartPolicyAlways)))
		r.fake.hookBefore(nil, "Create")
		r.update("a", func(*v1.Pod) {})
		r.is("a", v1.PodRunning, "")
	})
}

func TestAPodThatIsCorrectedDuringAFailingCallIsTriedAgainAtOnce(t *testing.T) {
	bubble(t, func(_ *testing.T, r *rig) {
		r.fake.hookBefore(func(ctx context.Context, uid types.UID) error {
			time.Sleep(time.Second)
			return failToPullProxy(ctx, uid)
		}, "Create")
		r.start()
		r.create(newPod("a", withProxy))
		r.fake.hookBefore(nil, "Create")
		r.update("a", func(pod *v1.Pod) { pod.Spec.Containers[1].Image = "proxy:2" })
		pass(time.Second)
		r.is("a", v1.PodRunning, "")
	})
}

func TestRejectedCreateLeavesNothingBehind(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.fake.born = func(w *backend.Workload) { w.Incomplete = true }
		r.fake.hookAfter(failWith(podbridge.ErrInvalid), "Create")
		r.start()
		r.create(newPod("a"))
		r.is("a", v1.PodFailed, provider.ReasonRefused)
		assert.Empty(t, r.fake.held())
	})
}

func TestBackEndsErrorIsScrubbedAndBounded(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.cfg.Source = provider.StaticSource(plan.Sources{Secrets: []*v1.Secret{login()}})
		r.fake.hookBefore(func(context.Context, types.UID) error {
			return fmt.Errorf("can't set PASSWORD=%s%s", password, strings.Repeat(" é", 1<<20))
		}, "Create")
		r.start()
		r.create(newPod("a", withSecret))
		r.is("a", v1.PodPending, provider.ReasonBackendUnavailable)
		st := r.status("a")
		assert.Contains(t, st.Message, "can't set PASSWORD=")
		assert.Less(t, len(st.Message), 5000)
		assert.NotContains(t, st.String()+r.takeEvents()[0].Message, password)
	})
}

func TestSlowPodsHoldUpNoOther(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.cfg.Workers = 2
		r.fake.hookBefore(func(ctx context.Context, uid types.UID) error {
			if uid == "quick" {
				return nil
			}
			return hang(ctx, uid)
		}, "Create")
		r.start()
		r.create(newPod("slow"))
		r.create(newPod("quick"))
		r.is("quick", v1.PodRunning, "")

		r.create(newPod("slower"))
		r.delete("quick", 0)
		pass(time.Second)
		assert.Empty(t, r.fake.held(), "slow pods that fill every place give them up")
		r.is("slow", v1.PodPending, "")
	})
}

func TestCreateThatNeverReturnsIsTriedAgain(t *testing.T) {
	bubble(t, func(_ *testing.T, r *rig) {
		r.fake.hookBefore(hang, "Create")
		r.start()
		r.create(newPod("a"))
		r.fake.hookBefore(nil, "Create")
		pass(11 * time.Minute)
		r.is("a", v1.PodRunning, "")
	})
}

func TestEachOfAFieldsNodeFindingsIsTold(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		about := func(message string) podbridge.Finding {
			return podbridge.Finding{Field: "spec.restartPolicy", Code: podbridge.CodeDiffers, Severity: podbridge.Approximated, Scope: podbridge.ScopeNode, Message: message}
		}
		want := []podbridge.Finding{about("The back-off differs."), about("The address changes.")}
		r.fake.findings = func(*plan.Plan) []podbridge.Finding { return want }
		r.start()
		r.create(newPod("a"))
		r.create(newPod("b"))
		pass(time.Minute)

		var told []podbridge.Finding
		for _, e := range r.takeEvents() {
			told = append(told, e.Findings...)
		}
		assert.Equal(t, want, told)
	})
}

func TestFindingsAreToldOnce(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		rounded := podbridge.Finding{Field: "spec.resources", Code: podbridge.CodeRounded, Severity: podbridge.Approximated, Scope: podbridge.ScopePod}
		probe := podbridge.Finding{Field: "spec.containers[0].livenessProbe", Code: podbridge.CodeUnsupported, Severity: podbridge.Dropped, Scope: podbridge.ScopePod}
		r.fake.findings = func(p *plan.Plan) []podbridge.Finding {
			n := len(p.Identity.Name)
			token := podbridge.Finding{
				Field: fmt.Sprintf("spec.volumes[%d]", n), Code: podbridge.CodeNotRenewed, Severity: podbridge.Dropped, Scope: podbridge.ScopeNode,
			}
			return []podbridge.Finding{token, rounded, probe}[:n]
		}
		r.fake.hookBefore(failWith(podbridge.ErrNoCapacity), "Create")
		r.start()
		for _, name := range []string{"a", "bb", "ccc"} {
			r.create(newPod(name))
		}
		r.fake.hookBefore(nil, "Create")
		pass(time.Minute)

		var told []string
		for _, e := range r.takeEvents() {
			if e.Reason != provider.ReasonFindings {
				continue
			}
			about := "node"
			if e.Pod != nil {
				about = e.Pod.Name
			}
			told = append(told, fmt.Sprint(about, " ", e.Type, " ", len(e.Findings)))
			assert.Contains(t, e.Message, e.Findings[len(e.Findings)-1].Field)
		}
		assert.Equal(t, []string{"node Warning 1", "bb Normal 1", "ccc Warning 2"}, told)
	})
}
