package plan

import (
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
)

const (
	// Provisioner is the provisioner of the StorageClasses whose volumes a node makes on its back
	// end. It is also the CSI driver that their PersistentVolumes name, though no such driver runs.
	Provisioner = "volumes.podbridge.dev"

	// AttributeClusterUID is the key in such a volume's volumeAttributes that names its cluster.
	AttributeClusterUID = "clusterUID"
	// AttributeNode is the key that names its node.
	AttributeNode = "node"
)

// IsVolumeName reports whether a volume of [Provisioner] can have this name, which is the
// volumeHandle of its PersistentVolume. No other volume or path of a back end looks like one.
func IsVolumeName(name string) bool {
	return strings.HasPrefix(name, "pvc-") && validation.IsDNS1123Label(name) == nil
}

// provisioned keeps a volume to its node and cluster. A PersistentVolume that was copied to another
// cluster on the same back end would otherwise give two sets of pods the same files.
func (b *builder) provisioned(v *Volume, csi *v1.CSIPersistentVolumeSource) {
	id, owner, what := b.plan.Identity, csi.VolumeAttributes, "PersistentVolume "+quote(v.Claim.Volume.Name)
	switch {
	case !IsVolumeName(csi.VolumeHandle):
		b.invalid(v.Field, "The volumeHandle of "+what+" is not a name that "+Provisioner+" gives.")
	case id.ClusterUID != "" && (owner[AttributeClusterUID] != string(id.ClusterUID) || owner[AttributeNode] != id.Node):
		b.note(v.Field, *missingReference(what+" belongs to another node or cluster.",
			"The pod can start once its volumeAttributes have the node "+quote(id.Node)+" and the clusterUID "+quote(string(id.ClusterUID))+"."))
	default:
		v.Claim.Provisioned = csi.VolumeHandle
	}
}
