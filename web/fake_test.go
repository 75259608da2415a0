package web_test

import (
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/web"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	token    = "t0ken-of-the-test"
	password = `pa55 "word" <of> the test`
)

var quick = backend.RetryPolicy{Attempts: 3, MinDelay: time.Millisecond, MaxDelay: 2 * time.Millisecond}

func newPod(name string) *v1.Pod {
	return &v1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name, UID: types.UID("uid-" + name)},
		Spec: v1.PodSpec{RestartPolicy: v1.RestartPolicyNever, Containers: []v1.Container{
			{Name: "app", Image: "app:1", Env: []v1.EnvVar{{Name: "PASSWORD", Value: password}}},
		}},
	}
}

// memory is a provider that keeps its pods in a map.
type memory struct {
	mu     sync.Mutex
	pods   map[string]*v1.Pod
	starts map[types.UID]int
	fail   error     // If set, what GetPods and CreatePod return.
	log    io.Reader // If set, what Logs gives.
}

func newMemory() *memory { return &memory{pods: map[string]*v1.Pod{}, starts: map[types.UID]int{}} }

func (m *memory) locked(f func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	f()
}

func (m *memory) setPhase(name string, phase v1.PodPhase) {
	m.locked(func() {
		pod := m.pods["shop/"+name].DeepCopy()
		pod.Status.Phase = phase
		m.pods["shop/"+name] = pod
	})
}

func (m *memory) CreatePod(_ context.Context, pod *v1.Pod) (err error) {
	m.locked(func() {
		key := pod.Namespace + "/" + pod.Name
		if err = m.fail; err == nil && (m.pods[key] == nil || m.pods[key].UID != pod.UID) {
			pod.Status.Phase = v1.PodRunning
			m.pods[key] = pod
			m.starts[pod.UID]++
		}
	})
	return err
}

func (m *memory) UpdatePod(ctx context.Context, pod *v1.Pod) error {
	held, err := m.GetPod(ctx, pod.Namespace, pod.Name)
	if err == nil {
		pod.Status = held.Status
		m.locked(func() { m.pods[pod.Namespace+"/"+pod.Name] = pod })
	}
	return err
}

func (m *memory) DeletePod(ctx context.Context, pod *v1.Pod) error {
	_, err := m.GetPod(ctx, pod.Namespace, pod.Name)
	m.locked(func() { delete(m.pods, pod.Namespace+"/"+pod.Name) })
	return err
}

func (m *memory) GetPod(_ context.Context, namespace, name string) (pod *v1.Pod, _ error) {
	if m.locked(func() { pod = m.pods[namespace+"/"+name] }); pod == nil {
		return nil, podbridge.Errorf(podbridge.ErrNotFound, "no pod %s", name)
	}
	return pod, nil
}

func (m *memory) GetPodStatus(ctx context.Context, namespace, name string) (*v1.PodStatus, error) {
	pod, err := m.GetPod(ctx, namespace, name)
	if err != nil {
		return nil, err
	}
	return &pod.Status, nil
}

func (m *memory) GetPods(context.Context) (pods []*v1.Pod, err error) {
	m.locked(func() { pods, err = slices.Collect(maps.Values(m.pods)), m.fail })
	return pods, err
}

func (m *memory) Logs(_ context.Context, namespace, pod, container string, opts backend.LogOptions) (io.ReadCloser, error) {
	if m.log != nil {
		return io.NopCloser(m.log), nil
	}
	return io.NopCloser(strings.NewReader(fmt.Sprintf("%s|%s|%s|%d\xff\n", namespace, pod, container, opts.Tail))), nil
}

func (m *memory) Capacity(context.Context) (v1.ResourceList, error) {
	return v1.ResourceList{v1.ResourceCPU: resource.MustParse("20")}, nil
}

func (m *memory) NodeConditions(context.Context) ([]v1.NodeCondition, error) {
	return []v1.NodeCondition{{Type: v1.NodeReady, Status: v1.ConditionTrue}}, nil
}

func (m *memory) NodeAddresses(context.Context) ([]v1.NodeAddress, error) { return nil, nil }

func handlerOf(t testing.TB, p web.Provider) http.Handler {
	t.Helper()
	h, err := web.Handler(p, web.HandlerOptions{Token: token})
	require.NoError(t, err)
	return h
}

func serve(t testing.TB, h http.Handler) string {
	t.Helper()
	server := httptest.NewServer(h)
	t.Cleanup(server.Close)
	return server.URL
}

func newClient(t testing.TB, cfg web.Config) *web.Client {
	t.Helper()
	c, err := web.New(cfg)
	require.NoError(t, err)
	return c
}

func clientOf(t testing.TB, h http.Handler) *web.Client {
	t.Helper()
	return newClient(t, web.Config{URL: serve(t, h), Token: token, Retry: quick})
}

// answering is a broker that gives every call the same answer.
func answering(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

// errorsOfEveryCall makes each call of the protocol, and returns the errors by path.
func errorsOfEveryCall(ctx context.Context, c *web.Client) map[string]error {
	pod, errs := newPod("web"), map[string]error{}
	errs["createPod"] = c.CreatePod(ctx, pod)
	errs["updatePod"] = c.UpdatePod(ctx, pod)
	_, errs["getPod"] = c.GetPod(ctx, "shop", "web")
	_, errs["getPodStatus"] = c.GetPodStatus(ctx, "shop", "web")
	_, errs["getPods"] = c.GetPods(ctx)
	log, err := c.Logs(ctx, "shop", "web", "app", backend.LogOptions{Tail: 5})
	if errs["getContainerLogs"] = err; err == nil {
		log.Close()
	}
	_, errs["capacity"] = c.Capacity(ctx)
	_, errs["nodeConditions"] = c.NodeConditions(ctx)
	_, errs["nodeAddresses"] = c.NodeAddresses(ctx)
	errs["deletePod"] = c.DeletePod(ctx, pod)
	return errs
}
