package host

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	vknode "github.com/virtual-kubelet/virtual-kubelet/node"
	"github.com/virtual-kubelet/virtual-kubelet/node/nodeutil"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/informers"
	k8stesting "k8s.io/client-go/testing"
	"k8s.io/client-go/tools/record"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/plan"
	"github.com/podbridge/podbridge/provider"
)

// planningBackend keeps the last plan that it was asked to create, and has no room for it.
type planningBackend struct {
	deletingBackend
	planned *atomic.Pointer[plan.Plan]
}

func (b planningBackend) Create(_ context.Context, p *plan.Plan) ([]podbridge.Finding, error) {
	b.planned.Store(p)
	return nil, podbridge.ErrNoCapacity
}

// By default virtual-kubelet turns each secretKeyRef into a plain value before a provider sees the pod.
func TestASecretStaysOneBesideVirtualKubeletsDefaults(t *testing.T) {
	for _, withLister := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			client, pod := newCluster("v1.34.3"), testPod("pod")
			pod.Spec.EnableServiceLinks = new(bool)
			pod.Spec.Containers[0].Env = []v1.EnvVar{{Name: "PASSWORD", ValueFrom: &v1.EnvVarSource{
				SecretKeyRef: &v1.SecretKeySelector{LocalObjectReference: v1.LocalObjectReference{Name: "key"}, Key: "k"},
			}}}
			require.NoError(t, client.Tracker().Add(pod))
			require.NoError(t, client.Tracker().Add(secretWith("pa$$word")))
			kubernetes := &v1.Service{Spec: v1.ServiceSpec{ClusterIP: "198.51.100.1", Ports: []v1.ServicePort{{Name: "https", Port: 443}}}}
			kubernetes.Namespace, kubernetes.Name = "default", "kubernetes"
			require.NoError(t, client.Tracker().Add(kubernetes))

			// The fake would store the resolved spec along with a status.
			client.PrependReactor("update", "pods", func(k8stesting.Action) (bool, runtime.Object, error) { return true, pod, nil })

			source := startSource(t, client)
			b, cfg := planningBackend{planned: &atomic.Pointer[plan.Plan]{}}, provider.Config{Source: source}
			if withLister {
				cfg.Pods = source.Pod
			}
			p, err := provider.New(b, cfg)
			require.NoError(t, err)
			factory := informers.NewSharedInformerFactory(client, 0)
			core := factory.Core().V1()
			controller, err := vknode.NewPodController(vknode.PodControllerConfig{
				Provider: p, PodClient: client.CoreV1(), EventRecorder: &record.FakeRecorder{},
				PodInformer: core.Pods(), ConfigMapInformer: core.ConfigMaps(), SecretInformer: core.Secrets(), ServiceInformer: core.Services(),
			})
			require.NoError(t, err)
			factory.Start(t.Context().Done())
			factory.WaitForCacheSync(t.Context().Done())
			go func() { assert.NoError(t, p.Run(t.Context())) }()
			go func() { assert.NoError(t, controller.Run(t.Context(), 1)) }()
			time.Sleep(time.Second)

			require.NotNil(t, b.planned.Load())
			env := map[string]plan.Text{}
			for _, v := range b.planned.Load().Containers[0].Env {
				env[v.Name] = v.Value
			}
			assert.True(t, env["PASSWORD"].Secret(), "with a lister: %t", withLister)
			assert.Equal(t, "pa$$word", env["PASSWORD"].Reveal(), "with a lister: %t", withLister)
		})
	}
}

// mirroring is an embedder's own provider, which wraps the host's.
type mirroring struct{ nodeutil.Provider }

func (l mirroring) CreatePod(ctx context.Context, pod *v1.Pod) error {
	pod.Spec.Containers[0].Image = "mirror/app"
	return l.Provider.CreatePod(ctx, pod)
}

func TestRunCallsTheEmbeddersProviderAndFilter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, b := newCluster("v1.34.3"), planningBackend{planned: &atomic.Pointer[plan.Plan]{}}
		require.NoError(t, client.Tracker().Add(testPod("wanted")))
		require.NoError(t, client.Tracker().Add(testPod("unwanted")))
		p := testProvider(t, b, client, Config{})
		var node nodeutil.NodeConfig
		require.NoError(t, p.NodeOpt()(&node))
		pods := vknode.PodControllerConfig{Provider: mirroring{p}}
		require.NoError(t, node.PodControllerConfigOpts[0](&pods))
		pods.PodEventFilterFunc = func(_ context.Context, pod *v1.Pod) bool { return pod.Name == "wanted" }

		ctx, stop := context.WithTimeout(t.Context(), 2*time.Second)
		defer stop()
		require.NoError(t, p.Run(ctx))
		require.NotNil(t, b.planned.Load())
		assert.Equal(t, "mirror/app", b.planned.Load().Containers[0].Image.Value)
		_, err := p.GetPod(t.Context(), "default", "unwanted")
		assert.ErrorIs(t, err, podbridge.ErrNotFound)
	})
}
