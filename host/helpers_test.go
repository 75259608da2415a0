package host

import (
	"context"
	"log/slog"
	"testing"

	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/version"
	fakediscovery "k8s.io/client-go/discovery/fake"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/plan"
)

// idleBackend serves the node "virtual", has no ability, and runs nothing.
type idleBackend struct{ backend.Backend }

func (idleBackend) Owner() (cluster, node string)                     { return "", "virtual" }
func (idleBackend) Capacity(context.Context) (v1.ResourceList, error) { return v1.ResourceList{}, nil }

type updatingBackend struct{ idleBackend }

func (updatingBackend) Update(context.Context, *plan.Plan) error { return nil }

type resizingBackend struct{ updatingBackend }

func (resizingBackend) Duties() podbridge.Duties { return podbridge.DutyResize }

func newCluster(release string) *fake.Clientset {
	client := fake.NewSimpleClientset(&v1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: metav1.NamespaceSystem, UID: "cluster-uid"}})
	versionLeases(client)
	client.Discovery().(*fakediscovery.FakeDiscovery).FakedServerVersion = &version.Info{GitVersion: release}
	return client
}

func testProvider(t *testing.T, b backend.Backend, client *fake.Clientset, cfg Config) *Provider {
	t.Helper()
	cfg.Logger = slog.New(slog.DiscardHandler)
	p, err := newLocalProvider(t.Context(), b, client, cfg, kubeletLease)
	require.NoError(t, err)
	return p
}

func testPod(name string) *v1.Pod {
	return &v1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name, UID: types.UID(name)},
		Spec:       v1.PodSpec{NodeName: "virtual", Containers: []v1.Container{{Name: "app", Image: "app"}}},
	}
}
