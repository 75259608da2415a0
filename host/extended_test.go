package host

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestAllocatableFollowsTheCapacityThatOthersAdd(t *testing.T) {
	one, two := resource.MustParse("1"), resource.MustParse("2")
	client := newCluster("v1.34.3")
	p := testProvider(t, idleBackend{}, client, Config{})
	ours := v1.ResourceList{v1.ResourceCPU: two}
	require.NoError(t, p.allocateExtended(t.Context(), ours), "the node is not registered yet")
	require.NoError(t, client.Tracker().Add(&v1.Node{ObjectMeta: metav1.ObjectMeta{Name: "virtual"}, Status: v1.NodeStatus{
		Capacity:    v1.ResourceList{v1.ResourceCPU: two, "example.com/added": one, "example.com/raised": two},
		Allocatable: v1.ResourceList{v1.ResourceCPU: one, "example.com/removed": one, "example.com/raised": one},
	}}))

	require.NoError(t, p.allocateExtended(t.Context(), ours))
	got, err := p.source.Allocatable(t.Context())
	require.NoError(t, err)
	assert.True(t, equality.Semantic.DeepEqual(v1.ResourceList{v1.ResourceCPU: one, "example.com/added": one, "example.com/raised": two}, got), got)
}
