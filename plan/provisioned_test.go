package plan_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/plan"
)

func TestAProvisionedVolumeIsForItsNodeAndCluster(t *testing.T) {
	pod := podWith(t, "volumeMounts: [{name: v, mountPath: /v}]", "volumes: [{name: v, persistentVolumeClaim: {claimName: data}}]")
	planWith := func(handle, attributes string) (*plan.Plan, error) {
		return plan.New(pod, plan.Options{Node: plan.Node{Name: "one", ClusterUID: "ours"}, Sources: plan.Sources{
			Claims: []*v1.PersistentVolumeClaim{parse[v1.PersistentVolumeClaim](t, "{metadata: {name: data}, spec: {volumeName: pv}}")},
			Volumes: []*v1.PersistentVolume{parse[v1.PersistentVolume](t,
				"{metadata: {name: pv}, spec: {csi: {driver: volumes.podbridge.dev, volumeHandle: '"+handle+"', volumeAttributes: {"+attributes+"}}}}")},
		}})
	}
	p, err := planWith("pvc-1", "node: one, clusterUID: ours")
	require.NoError(t, err)
	assert.Equal(t, "pvc-1", p.Volumes[0].Claim.Provisioned)

	for _, attributes := range []string{"node: two, clusterUID: ours", "node: one, clusterUID: theirs", ""} {
		_, err = planWith("pvc-1", attributes)
		assert.ErrorIs(t, err, podbridge.ErrMissingReference, attributes)
		assert.ErrorContains(t, err, "another node or cluster")
	}
	for _, handle := range []string{"uploads", "pvc-1/../..", "pvc-${x}"} {
		_, err = planWith(handle, "node: one, clusterUID: ours")
		assert.ErrorIs(t, err, podbridge.ErrRefused, handle)
	}
}
