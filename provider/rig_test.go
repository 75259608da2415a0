package provider_test

import (
	"context"
	"slices"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/plan"
	"github.com/podbridge/podbridge/provider"
)

// The provider's defaults. Tests run in a synctest bubble, where time costs nothing.
const (
	poll         = 5 * time.Second
	settle       = 30 * time.Second
	startTimeout = 15 * time.Minute
	longestDelay = 45 * time.Second
)

// routine holds the reasons of the events that every pod gets. A rig does not keep those.
var routine = []string{"Created", "Started", "Killing"}

// A rig is a host: a provider, its back end, and the pods as an API server holds them.
type rig struct {
	*provider.Provider
	t       *testing.T
	fake    *fake
	backend backend.Backend
	cfg     provider.Config
	stop    func()

	mu      sync.Mutex
	pods    map[string]*v1.Pod
	version int
	sent    []*v1.Pod
	events  []provider.Event
}

// bubble runs a test with a rig that has yet to be started.
func bubble(t *testing.T, test func(*testing.T, *rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{t: t, fake: newFake(), pods: map[string]*v1.Pod{}, stop: func() {}}
		r.backend = r.fake
		r.cfg = provider.Config{Node: plan.Node{Name: "node", IP: "192.0.2.1"}, OnEvent: func(e provider.Event) {
			if !slices.Contains(routine, e.Reason) {
				r.locked(func() { r.events = append(r.events, e) })
			}
		}}
		defer func() { r.stop() }()
		test(t, r)
	})
}

func (r *rig) locked(do func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	do()
}

func (r *rig) withAbilities() *rig {
	r.backend = able{r.fake}
	return r
}

func (r *rig) withChanges() *rig {
	r.backend = journaled{able{r.fake}}
	return r
}

func (r *rig) withLister() *rig {
	r.cfg.Pods = func(_, name string) (*v1.Pod, error) {
		if pod := r.pod(name); pod != nil {
			return pod, nil
		}
		return nil, apierrors.NewNotFound(v1.Resource("pods"), name)
	}
	return r
}

// start replaces the provider, if there is one, with a new one.
func (r *rig) start() {
	r.stop()
	p, err := provider.New(r.backend, r.cfg)
	require.NoError(r.t, err)
	ctx, cancel := context.WithCancel(r.t.Context())
	p.NotifyPods(ctx, r.notified)
	var running sync.WaitGroup
	running.Go(func() { assert.NoError(r.t, p.Run(ctx)) })
	r.Provider, r.stop = p, func() {
		cancel()
		running.Wait()
	}
	synctest.Wait()
}

func (r *rig) notified(pod *v1.Pod) {
	r.locked(func() { r.sent = append(r.sent, pod) })
	r.edit(pod.Name, func(stored *v1.Pod) {
		if stored.UID == pod.UID {
			stored.Status = *pod.Status.DeepCopy()
		}
	})
}

// edit changes a pod in the API server, and tells nobody.
func (r *rig) edit(name string, change func(*v1.Pod)) (pod *v1.Pod) {
	r.locked(func() {
		pod = r.pods[name].DeepCopy()
		if pod != nil {
			change(pod)
			r.version++
			pod.ResourceVersion, r.pods[name] = strconv.Itoa(r.version), pod
		}
	})
	return pod
}

func (r *rig) store(pod *v1.Pod)  { r.locked(func() { r.pods[pod.Name] = pod }) }
func (r *rig) remove(name string) { r.locked(func() { delete(r.pods, name) }) }

func (r *rig) pod(name string) (pod *v1.Pod) {
	r.locked(func() { pod = r.pods[name] })
	return pod
}

func (r *rig) status(name string) v1.PodStatus { return r.pod(name).Status }

func (r *rig) create(pod *v1.Pod) {
	r.store(pod)
	require.NoError(r.t, r.CreatePod(r.t.Context(), pod))
	synctest.Wait()
}

func (r *rig) update(name string, change func(*v1.Pod)) {
	require.NoError(r.t, r.UpdatePod(r.t.Context(), r.edit(name, change)))
	synctest.Wait()
}

func (r *rig) delete(name string, grace int64) {
	require.NoError(r.t, r.DeletePod(r.t.Context(), r.edit(name, func(pod *v1.Pod) {
		pod.DeletionTimestamp, pod.DeletionGracePeriodSeconds = ptr.To(metav1.Now()), &grace
	})))
	synctest.Wait()
}

func (r *rig) takeSent() (sent []*v1.Pod) {
	r.locked(func() { sent, r.sent = r.sent, nil })
	return sent
}

func (r *rig) takeEvents() (events []provider.Event) {
	r.locked(func() { events, r.events = r.events, nil })
	return events
}

func (r *rig) takeReasons() (reasons []string) {
	for _, e := range r.takeEvents() {
		reasons = append(reasons, e.Reason)
	}
	return reasons
}

// is checks a pod's phase and reason in the API server.
func (r *rig) is(name string, phase v1.PodPhase, reason string) {
	r.t.Helper()
	st := r.status(name)
	require.Equal(r.t, string(phase)+" "+reason, string(st.Phase)+" "+st.Reason, st.Message)
}

func (r *rig) nodeReady() bool {
	conditions, err := r.NodeConditions(r.t.Context())
	require.NoError(r.t, err)
	return conditions[0].Status == v1.ConditionTrue
}

// pass moves the bubble's clock on, and lets all that is then due happen.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// newPod returns a pod whose UID is its name.
func newPod(name string, changes ...func(*v1.Pod)) *v1.Pod {
	pod := &v1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: name, UID: types.UID(name)},
		Spec: v1.PodSpec{
			NodeName: "node", RestartPolicy: v1.RestartPolicyNever,
			Containers: []v1.Container{{Name: "main", Image: "app:1"}},
		},
		Status: v1.PodStatus{Phase: v1.PodPending},
	}
	for _, change := range changes {
		change(pod)
	}
	return pod
}

func withUID(uid types.UID) func(*v1.Pod) { return func(pod *v1.Pod) { pod.UID = uid } }

func withPolicy(policy v1.RestartPolicy) func(*v1.Pod) {
	return func(pod *v1.Pod) { pod.Spec.RestartPolicy = policy }
}

func withDeadline(seconds int64) func(*v1.Pod) {
	return func(pod *v1.Pod) { pod.Spec.ActiveDeadlineSeconds = &seconds }
}

func withSecret(pod *v1.Pod) {
	pod.Spec.Containers[0].EnvFrom = []v1.EnvFromSource{{
		SecretRef: &v1.SecretEnvSource{LocalObjectReference: v1.LocalObjectReference{Name: "login"}},
	}}
}

func condition(st v1.PodStatus, kind v1.PodConditionType) v1.ConditionStatus {
	if i := slices.IndexFunc(st.Conditions, func(c v1.PodCondition) bool { return c.Type == kind }); i >= 0 {
		return st.Conditions[i].Status
	}
	return ""
}
