package podbridge_test

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podbridge/podbridge"
)

var web = podbridge.Identity{Cluster: "prod", Node: "node-1", Namespace: "team", Name: "web.v2", UID: "u-1"}

// These names and labels are on users' running workloads. They must never change.
func TestFormatOne(t *testing.T) {
	stored := map[string]string{
		"podbridge.format": "1", "podbridge.owner": "z3losmrzvo4tshgc", "podbridge.cluster": "prod", "podbridge.node": "node-1",
		"podbridge.namespace": "team", "podbridge.name": "web.v2", "podbridge.uid": "u-1",
	}
	assert.Equal(t, "team-web-v2-pb5azhosms5yk4mv", web.WorkloadName(63))
	assert.Equal(t, stored, web.Labels())
	read, ok := podbridge.IdentityFromLabels(stored)
	require.True(t, ok)
	assert.Equal(t, web, read)

	stored["podbridge.format"] = "2"
	_, ok = podbridge.IdentityFromLabels(stored)
	assert.False(t, ok)
	_, ok = podbridge.IdentityFromLabels(nil)
	assert.False(t, ok)
}

func TestNamesFitAndDiffer(t *testing.T) {
	long := strings.Repeat("n", 253)
	seen := map[string]bool{}
	for _, id := range []podbridge.Identity{
		{}, {Namespace: "a-b", Name: "c"}, {Namespace: "a", Name: "b-c"}, {Namespace: "a", Name: "b.c"},
		{Name: long}, {Name: long + "x"}, {Name: long, UID: "1"}, {Name: long, Node: "1"}, {Name: long, Cluster: "1"},
		{Node: strings.Repeat("n", 128), Name: "Ü/ ${x}" + strings.Repeat("é", 100)},
	} {
		name := id.WorkloadName(48)
		assert.Regexp(t, `^[a-z0-9][a-z0-9-]{14,46}[a-z0-9]$`, name)
		assert.False(t, seen[name], name)
		seen[name] = true

		labels := id.Labels()
		for _, value := range labels {
			assert.Regexp(t, `^[!-~]{1,128}$`, value)
		}
		read, ok := podbridge.IdentityFromLabels(labels)
		require.True(t, ok)
		assert.True(t, read.OwnedBy(id.Cluster, id.Node))
		read.Cluster = id.Cluster
		assert.Equal(t, id, read)
	}
}

func TestIdentityOfARawPod(t *testing.T) {
	id := podbridge.IdentityOf("", "", &v1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "p"}, Spec: v1.PodSpec{NodeName: "n"}})
	assert.Equal(t, podbridge.Identity{Cluster: "default", Node: "n", Namespace: "default", Name: "p"}, id)
	assert.False(t, id.OwnedBy("", "other"))
	assert.False(t, id.OwnedBy("other", "n"))
}

func TestAllLabelsAreSorted(t *testing.T) {
	id := podbridge.Identity{Node: "n", Namespace: "team", Name: strings.Repeat("0123456789", 150), UID: "u"}
	var keys []string
	for key, value := range id.AllLabels() {
		keys = append(keys, key)
		assert.Equal(t, id.Labels()[key], value)
	}
	assert.Equal(t, slices.Sorted(maps.Keys(id.Labels())), keys)
	for stop := range keys {
		for key := range id.AllLabels() {
			if key == keys[stop] {
				break // Going on after this would panic.
			}
		}
	}
}
