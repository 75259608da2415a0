package host

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/sig-storage-lib-external-provisioner/v13/controller"

	"github.com/podbridge/podbridge/plan"
)

// volumeSet is a back end that holds only the names of its volumes.
type volumeSet map[string]bool

func (volumeSet) CheckProvisioning() error { return nil }

func (s volumeSet) CreateVolume(_ context.Context, name string, _ types.NamespacedName) error {
	s[name] = true
	return nil
}

func (s volumeSet) DeleteVolume(_ context.Context, name string) error {
	delete(s, name)
	return nil
}

func provisionOptions() controller.ProvisionOptions {
	return controller.ProvisionOptions{
		PVName: "pvc-1", PVC: &v1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "data", UID: "1"}},
		StorageClass: &storagev1.StorageClass{VolumeBindingMode: ptr.To(storagev1.VolumeBindingWaitForFirstConsumer)},
	}
}

func TestARequestThatCannotBeMetNamesItsField(t *testing.T) {
	type claim = v1.PersistentVolumeClaimSpec
	type class = storagev1.StorageClass
	for field, change := range map[string]func(*claim, *class){
		"volumeBindingMode":         func(_ *claim, c *class) { c.VolumeBindingMode = ptr.To(storagev1.VolumeBindingImmediate) },
		"parameters":                func(_ *claim, c *class) { c.Parameters = map[string]string{"type": "ssd"} },
		"mountOptions":              func(_ *claim, c *class) { c.MountOptions = []string{"noexec"} },
		"accessModes":               func(c *claim, _ *class) { c.AccessModes = []v1.PersistentVolumeAccessMode{v1.ReadWriteMany} },
		"dataSource":                func(c *claim, _ *class) { c.DataSourceRef = &v1.TypedObjectReference{Name: "other"} },
		"selector":                  func(c *claim, _ *class) { c.Selector = &metav1.LabelSelector{} },
		"volumeAttributesClassName": func(c *claim, _ *class) { c.VolumeAttributesClassName = ptr.To("fast") },
	} {
		volumes, opts := volumeSet{}, provisionOptions()
		change(&opts.PVC.Spec, opts.StorageClass)
		_, _, err := (&provisioner{backend: volumes}).Provision(t.Context(), opts)
		assert.ErrorContains(t, err, field)
		assert.Empty(t, volumes, field)
	}
}

func TestDataIsDeletedOnlyUnderDeleteAndAfterItsClaim(t *testing.T) {
	type volume = v1.PersistentVolume
	for name, c := range map[string]struct {
		// change is what the API server has that the controller's cache does not.
		change  func(*volume)
		claim   types.UID
		deleted bool
	}{
		"released":             {deleted: true},
		"claim made again":     {claim: "2", deleted: true},
		"claim exists":         {claim: "1"},
		"changed to Retain":    {change: func(v *volume) { v.Spec.PersistentVolumeReclaimPolicy = v1.PersistentVolumeReclaimRetain }},
		"bound again":          {change: func(v *volume) { v.Status.Phase = v1.VolumeBound }},
		"freed for any claim":  {change: func(v *volume) { v.Spec.ClaimRef = nil }},
		"kept for a new claim": {change: func(v *volume) { v.Spec.ClaimRef.UID = "" }},
		"volume made again":    {change: func(v *volume) { v.UID = "other" }},
		"another cluster's":    {change: func(v *volume) { v.Spec.CSI.VolumeAttributes[plan.AttributeClusterUID] = "other" }},
		"another node's":       {change: func(v *volume) { v.Spec.CSI.VolumeAttributes[plan.AttributeNode] = "other" }},
	} {
		volumes, opts := volumeSet{}, provisionOptions()
		p := &provisioner{backend: volumes, cluster: "ours", node: "virtual"}
		cached, _, err := p.Provision(t.Context(), opts)
		require.NoError(t, err)
		cached.Spec.ClaimRef, cached.Status.Phase = &v1.ObjectReference{Namespace: "default", Name: "data", UID: "1"}, v1.VolumeReleased
		stored := cached.DeepCopy()
		if c.change != nil {
			c.change(stored)
		}
		client := fake.NewSimpleClientset(stored)
		if opts.PVC.UID = c.claim; c.claim != "" {
			require.NoError(t, client.Tracker().Add(opts.PVC))
		}
		p.client = client
		assert.Equal(t, c.deleted, p.Delete(t.Context(), cached) == nil, name)
		assert.Equal(t, c.deleted, len(volumes) == 0, name)
	}
}
