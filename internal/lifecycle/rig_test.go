package lifecycle_test

import (
	"context"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/podspec"
	"github.com/podbridge/podbridge/plan"
	"github.com/podbridge/podbridge/provider"
)

// A rig runs one pod through a provider, on a machine and a fake clock. It plays the API server.
type rig struct {
	*machine
	t       *testing.T
	backend backend.Backend
	source  *source
	cfg     provider.Config

	provider *provider.Provider
	shutDown func()

	api      sync.Mutex
	pod      *v1.Pod
	statuses []v1.PodStatus
	events   []provider.Event
}

func withRig(t *testing.T, test func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		m := newMachine()
		r := &rig{machine: m, t: t, backend: m, source: newSource(), shutDown: func() {}}
		r.cfg = provider.Config{Node: plan.Node{Name: "node"}, Source: r.source, OnEvent: func(e provider.Event) {
			r.api.Lock()
			defer r.api.Unlock()
			r.events = append(r.events, e)
		}}
		defer func() { r.shutDown() }()
		test(r)
	})
}

// withEngine is withRig for a runtime.
func withEngine(t *testing.T, test func(*rig)) {
	withRig(t, func(r *rig) {
		r.backend = engine{r.machine}
		test(r)
	})
}

// onBothKinds runs a test on a back end of whole pods, and on a runtime.
func onBothKinds(t *testing.T, test func(*rig)) {
	t.Run("whole pods", func(t *testing.T) { withRig(t, test) })
	t.Run("runtime", func(t *testing.T) { withEngine(t, test) })
}

func newPod(containers ...v1.Container) *v1.Pod {
	return &v1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web", UID: "1234", Generation: 1},
		Spec:       v1.PodSpec{NodeName: "node", Containers: containers, RestartPolicy: v1.RestartPolicyAlways},
	}
}

func container(name string) v1.Container { return v1.Container{Name: name, Image: "app:1"} }

func sidecar(name string) v1.Container {
	c := container(name)
	c.RestartPolicy = ptr.To(v1.ContainerRestartPolicyAlways)
	return c
}

func command(text string) *v1.ExecAction { return &v1.ExecAction{Command: strings.Fields(text)} }

func execProbe(text string) *v1.Probe {
	return &v1.Probe{ProbeHandler: v1.ProbeHandler{Exec: command(text)}}
}

func execHook(text string) *v1.LifecycleHandler { return &v1.LifecycleHandler{Exec: command(text)} }

func (r *rig) start(pod *v1.Pod) {
	r.pod = pod
	r.boot()
}

// boot starts a provider, in place of any earlier one, and gives it the pod.
func (r *rig) boot() {
	r.shutDown()
	p, err := provider.New(r.backend, r.cfg)
	require.NoError(r.t, err)
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { _ = p.Run(ctx) })
	r.provider, r.shutDown = p, func() {
		cancel()
		running.Wait()
		synctest.Wait()
	}
	p.NotifyPods(ctx, func(pod *v1.Pod) {
		r.api.Lock()
		defer r.api.Unlock()
		if pod.Name == r.pod.Name {
			r.pod.Status, r.statuses = pod.Status, append(r.statuses, pod.Status)
		}
	})
	require.NoError(r.t, p.CreatePod(ctx, r.edit(func(*v1.Pod) {})))
	r.pass(0)
}

// edit changes the API server's pod, and returns a copy.
func (r *rig) edit(change func(*v1.Pod)) *v1.Pod {
	r.api.Lock()
	defer r.api.Unlock()
	change(r.pod)
	return r.pod.DeepCopy()
}

func (r *rig) update(change func(*v1.Pod)) {
	pod := r.edit(func(pod *v1.Pod) {
		change(pod)
		pod.Generation++
	})
	require.NoError(r.t, r.provider.UpdatePod(r.t.Context(), pod))
	r.pass(0)
}

func (r *rig) delete(grace int64) {
	pod := r.edit(func(pod *v1.Pod) {
		pod.DeletionTimestamp, pod.DeletionGracePeriodSeconds = ptr.To(metav1.Now()), &grace
	})
	require.NoError(r.t, r.provider.DeletePod(r.t.Context(), pod))
	r.pass(0)
}

// pass lets time go by, and a little more for the provider to take in what happened.
func (r *rig) pass(d time.Duration) {
	time.Sleep(d + 30*time.Millisecond)
	synctest.Wait()
}

func (r *rig) status() v1.PodStatus { return r.edit(func(*v1.Pod) {}).Status }

func (r *rig) container(name string) v1.ContainerStatus { return statusOf(r.status(), name) }

func statusOf(st v1.PodStatus, name string) v1.ContainerStatus {
	for _, c := range slices.Concat(st.InitContainerStatuses, st.ContainerStatuses, st.EphemeralContainerStatuses) {
		if c.Name == name {
			return c
		}
	}
	return v1.ContainerStatus{}
}

func (r *rig) ready() bool { return isReady(r.status()) }

func isReady(st v1.PodStatus) bool {
	c := podspec.Condition(&st, v1.PodReady)
	return c != nil && c.Status == v1.ConditionTrue
}

// history returns every status that has been reported.
func (r *rig) history() []v1.PodStatus {
	r.api.Lock()
	defer r.api.Unlock()
	return slices.Clone(r.statuses)
}

// told returns the messages of the events with any of the reasons.
func (r *rig) told(reasons ...string) (messages []string) {
	r.api.Lock()
	defer r.api.Unlock()
	for _, e := range r.events {
		if slices.Contains(reasons, e.Reason) {
			messages = append(messages, e.Message)
		}
	}
	return messages
}

// change does something to the pod's workload, as its own processes would.
func (r *rig) change(do func(*workload)) {
	r.locked(func() {
		for _, w := range r.workloads {
			do(w)
			r.touch(w)
		}
	})
	r.pass(0)
}

func (r *rig) exit(name string, code int32) { r.change(func(w *workload) { w.find(name).exit(code) }) }

func (r *rig) files(volume string) (files string) {
	r.locked(func() {
		for _, w := range r.workloads {
			files = w.files[volume]
		}
	})
	return files
}

func (r *rig) gone() (gone bool) {
	r.locked(func() { gone = len(r.workloads) == 0 })
	return gone
}

// A source holds ConfigMaps and Secrets, which share their names, and issues tokens.
type source struct {
	provider.Source
	mu       sync.Mutex
	objects  map[string]map[string]string
	services []*v1.Service
	watchers map[*func()]string
	// tokenLife, if set, is the most seconds that a token is given.
	tokenLife     int64
	reads, tokens int
}

func newSource() *source {
	return &source{Source: provider.StaticSource(plan.Sources{}), objects: map[string]map[string]string{}, watchers: map[*func()]string{}}
}

// put stores an object, or deletes it if data is nil.
func (s *source) put(name string, data map[string]string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.objects[name] = data
	for changed, watched := range s.watchers {
		if watched == name {
			(*changed)()
		}
	}
}

func (s *source) putServices(services []*v1.Service) {
	s.mu.Lock()
	s.services = services
	s.mu.Unlock()
	s.put("", nil) // All Services are watched under the empty name.
}

func (s *source) Services(context.Context, string) ([]*v1.Service, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.services, nil
}

func (s *source) Watch(_, _, name string, changed func()) func() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.watchers[&changed] = name
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.watchers, &changed)
	}
}

func (s *source) counts() (reads, watches int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.reads, len(s.watchers)
}

func (s *source) ConfigMap(_ context.Context, _, name string) (*v1.ConfigMap, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.reads++
	if s.objects[name] == nil {
		return nil, podbridge.ErrNotFound
	}
	return &v1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}, Data: s.objects[name]}, nil
}

func (s *source) Secret(ctx context.Context, namespace, name string) (*v1.Secret, error) {
	found, err := s.ConfigMap(ctx, namespace, name)
	if err != nil {
		return nil, err
	}
	return &v1.Secret{ObjectMeta: found.ObjectMeta, StringData: found.Data}, nil
}

func (s *source) Token(_ context.Context, _ *v1.Pod, token plan.Token) (string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tokens++
	life := token.ExpirationSeconds
	if s.tokenLife > 0 {
		life = s.tokenLife
	}
	claims := fmt.Sprintf(`{"iat":%d,"exp":%d}`, time.Now().Unix(), time.Now().Unix()+life)
	return fmt.Sprintf("head.%s.number%d", base64.RawURLEncoding.EncodeToString([]byte(claims)), s.tokens), nil
}
