package engineclient

import (
	"context"
	"slices"

	"github.com/docker/docker/api/types/volume"
	"github.com/docker/docker/client"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/internal/clientkit"
	"github.com/podbridge/podbridge/internal/engine/layout"
	"github.com/podbridge/podbridge/plan"
)

// keptClaims returns the volumes that a storage class has made for claims which would now get
// another. Earlier releases gave a bound claim its class's volume, and its data is there.
func (e engine) keptClaims(ctx context.Context, p *plan.Plan) (map[string]string, error) {
	kept := map[string]string{}
	for _, v := range p.Volumes {
		key := layout.ClaimKey(p, v)
		if key == "" || v.NFS == nil && v.HostPath == nil && v.Kind != "local" && v.Claim.Provisioned == "" || e.cfg.Settings.Claims[key] != "" {
			continue
		}
		made, err := e.volumes(ctx, labelled(layout.Claim, key))
		if err != nil {
			return nil, err
		}
		if name := layout.ClassVolume(p, v.Claim); slices.ContainsFunc(made, func(v *volume.Volume) bool { return v.Name == name }) {
			kept[key] = name
		}
	}
	return kept, nil
}

// bindClaims keeps an operator's volume for the first claim that uses it. A later claim of the
// same name would otherwise get its data.
func (e engine) bindClaims(ctx context.Context, p *plan.Plan) error {
	for _, v := range p.Volumes {
		key := layout.ClaimKey(p, v)
		name := e.cfg.Settings.Claims[key]
		if name == "" || v.Claim.UID == "" {
			continue
		}
		// The engine answers with the volume that it has, if it has one of that name.
		binding, err := call(ctx, e, "bind claim", func(ctx context.Context, api *client.Client) (volume.Volume, error) {
			return api.VolumeCreate(ctx, volume.CreateOptions{Name: layout.Binding(name, key), Labels: map[string]string{layout.ClaimUID: string(v.Claim.UID)}})
		})
		if err != nil {
			return err
		}
		if binding.Labels[layout.ClaimUID] != string(v.Claim.UID) {
			return clientkit.Because("FailedMount", podbridge.ErrTransient, "volume %q holds the data of an earlier claim named %s. The operator can map the claim to another volume, or hand the data over with: docker volume rm %s",
				name, key, binding.Name)
		}
	}
	return nil
}
