package clientkit

import (
	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/plan"
)

// CheckVolume returns an error unless a client may make or delete a volume of this name.
func CheckVolume(client backend.Provisioner, name string) error {
	if !plan.IsVolumeName(name) {
		return podbridge.Errorf(podbridge.ErrInvalid, "%q is not the name of a volume of %s", name, plan.Provisioner)
	}
	return client.CheckProvisioning()
}
