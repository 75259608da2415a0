package backend

import (
	"context"

	"k8s.io/apimachinery/pkg/types"
)

// Provisioner is a back end that makes and deletes the volumes of claims. The host gives each a
// PersistentVolume of the driver plan.Provisioner, and a pod's plan then names it in
// plan.Claim.Provisioned. While such a volume is missing, a pod waits: it never gets an empty one.
//
// A volume's name satisfies plan.IsVolumeName, and is unique among all clusters.
type Provisioner interface {
	// CheckProvisioning gives podbridge.ErrUnsupported if the client's settings rule volumes out.
	CheckProvisioning() error
	// CreateVolume makes an empty volume, unless one has the name. The claim is recorded for the operator.
	CreateVolume(ctx context.Context, name string, claim types.NamespacedName) error
	// DeleteVolume removes a volume and its data. It returns nil once they are gone, and also if
	// they never existed. It fails while a pod uses the volume.
	DeleteVolume(ctx context.Context, name string) error
}
