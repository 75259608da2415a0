package host

import (
	"context"
	"errors"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/sig-storage-lib-external-provisioner/v13/controller"

	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/plan"
)

const (
	// annotationSelectedNode is where the scheduler writes the node of a claim's first pod.
	annotationSelectedNode = "volume.kubernetes.io/selected-node"
	// labelVolumeNode is on a PersistentVolume. Only the node that it names watches the volume.
	labelVolumeNode = plan.Provisioner + "/node"
)

// A provisioner makes and deletes the volumes of one node. All nodes share the name plan.Provisioner.
type provisioner struct {
	client  kubernetes.Interface
	backend backend.Provisioner
	cluster types.UID
	// hostname is the node's label of that name. A volume's node affinity can match only labels.
	node, hostname string
}

var _ controller.Qualifier = (*provisioner)(nil)

// ShouldProvision also takes a claim without a node. The controller passes that on only if its class
// binds at once, and Provision then says what is wrong with that.
func (p *provisioner) ShouldProvision(_ context.Context, claim *v1.PersistentVolumeClaim) bool {
	selected := claim.Annotations[annotationSelectedNode]
	return claim.DeletionTimestamp == nil && (selected == p.node || selected == "")
}

// Provision may be repeated, since the volume is named after the claim's UID.
func (p *provisioner) Provision(ctx context.Context, opts controller.ProvisionOptions) (*v1.PersistentVolume, controller.ProvisioningState, error) {
	claim := opts.PVC
	err := checkRequest(&claim.Spec, opts.StorageClass)
	if err == nil {
		err = p.backend.CreateVolume(ctx, opts.PVName, types.NamespacedName{Namespace: claim.Namespace, Name: claim.Name})
	}
	if err != nil {
		return nil, controller.ProvisioningFinished, err
	}
	return &v1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: opts.PVName, Labels: map[string]string{labelVolumeNode: p.node}},
		Spec: v1.PersistentVolumeSpec{
			Capacity:                      v1.ResourceList{v1.ResourceStorage: *claim.Spec.Resources.Requests.Storage()},
			AccessModes:                   claim.Spec.AccessModes,
			PersistentVolumeReclaimPolicy: ptr.Deref(opts.StorageClass.ReclaimPolicy, v1.PersistentVolumeReclaimDelete),
			PersistentVolumeSource: v1.PersistentVolumeSource{CSI: &v1.CSIPersistentVolumeSource{
				Driver: plan.Provisioner, VolumeHandle: opts.PVName,
				VolumeAttributes: map[string]string{plan.AttributeClusterUID: string(p.cluster), plan.AttributeNode: p.node},
			}},
			NodeAffinity: &v1.VolumeNodeAffinity{Required: &v1.NodeSelector{NodeSelectorTerms: []v1.NodeSelectorTerm{{
				MatchExpressions: []v1.NodeSelectorRequirement{{Key: v1.LabelHostname, Operator: v1.NodeSelectorOpIn, Values: []string{p.hostname}}},
			}}}},
		},
	}, controller.ProvisioningFinished, nil
}

// checkRequest names what a directory on one machine can't be. The controller itself refuses a block device.
func checkRequest(claim *v1.PersistentVolumeClaimSpec, class *storagev1.StorageClass) error {
	switch {
	case ptr.Deref(class.VolumeBindingMode, "") != storagev1.VolumeBindingWaitForFirstConsumer:
		return errors.New("the StorageClass's volumeBindingMode must be WaitForFirstConsumer, since a volume is made on the node of its first pod")
	case len(class.Parameters) > 0:
		return errors.New("the StorageClass has parameters, and this provisioner takes none")
	case len(class.MountOptions) > 0:
		return errors.New("the StorageClass has mountOptions, and a volume is a directory, which takes none")
	case slices.Contains(claim.AccessModes, v1.ReadWriteMany), slices.Contains(claim.AccessModes, v1.ReadOnlyMany):
		return errors.New("spec.accessModes: a volume is on one machine, so it can be only ReadWriteOnce or ReadWriteOncePod")
	case claim.DataSource != nil || claim.DataSourceRef != nil:
		return errors.New("spec.dataSource: a volume starts empty, so copy the data in an init container")
	case claim.Selector != nil:
		return errors.New("spec.selector: a claim with a selector binds only to a PersistentVolume that exists")
	case ptr.Deref(claim.VolumeAttributesClassName, "") != "":
		return errors.New("spec.volumeAttributesClassName: a volume has no attributes to set")
	}
	return nil
}

// Delete asks the API server again before it removes any data, since the controller goes by its cache.
func (p *provisioner) Delete(ctx context.Context, cached *v1.PersistentVolume) error {
	volume, err := p.client.CoreV1().PersistentVolumes().Get(ctx, cached.Name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	ref, csi := volume.Spec.ClaimRef, volume.Spec.CSI
	switch {
	case volume.UID != cached.UID || volume.Status.Phase != v1.VolumeReleased || ref == nil || ref.UID == "" ||
		volume.Spec.PersistentVolumeReclaimPolicy != v1.PersistentVolumeReclaimDelete:
		return &controller.IgnoredError{Reason: "the volume is no longer to be deleted"}
	case csi == nil || csi.Driver != plan.Provisioner ||
		csi.VolumeAttributes[plan.AttributeClusterUID] != string(p.cluster) || csi.VolumeAttributes[plan.AttributeNode] != p.node:
		return fmt.Errorf("the volume's data is left alone, since its volumeAttributes do not name the node %s of this cluster", p.node)
	}
	claim, err := p.client.CoreV1().PersistentVolumeClaims(ref.Namespace).Get(ctx, ref.Name, metav1.GetOptions{})
	switch {
	case err == nil && claim.UID == ref.UID:
		return &controller.IgnoredError{Reason: "the volume's claim exists"}
	case err != nil && !apierrors.IsNotFound(err):
		return err
	}
	return p.backend.DeleteVolume(ctx, csi.VolumeHandle)
}
