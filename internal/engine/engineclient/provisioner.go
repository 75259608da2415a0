package engineclient

import (
	"context"
	"strings"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/volume"
	"github.com/docker/docker/client"
	"k8s.io/apimachinery/pkg/types"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/docker"
	"github.com/podbridge/podbridge/internal/clientkit"
	"github.com/podbridge/podbridge/internal/engine/layout"
	"github.com/podbridge/podbridge/internal/engine/podstate"
	"github.com/podbridge/podbridge/internal/podshell"
	"github.com/podbridge/podbridge/plan"
)

var _ backend.Provisioner = (*Client)(nil)

// CheckProvisioning implements backend.Provisioner.
func (c *Client) CheckProvisioning() error {
	if c.cfg.hyperSh() {
		return podbridge.Errorf(podbridge.ErrUnsupported, "no volumes are made on Hyper.sh")
	}
	return nil
}

// CreateVolume implements backend.Provisioner.
func (c *Client) CreateVolume(ctx context.Context, name string, claim types.NamespacedName) error {
	if err := clientkit.CheckVolume(c, name); err != nil {
		return err
	}
	return misplaced(c.engine().run(ctx, "create volume", func(ctx context.Context, api *client.Client) error {
		_, err := api.VolumeCreate(ctx, volume.CreateOptions{Name: name, Driver: "local", Labels: map[string]string{layout.Claim: claim.String()}})
		return err
	}))
}

// DeleteVolume implements backend.Provisioner. The engine keeps a volume that any container has.
func (c *Client) DeleteVolume(ctx context.Context, name string) error {
	if err := clientkit.CheckVolume(c, name); err != nil {
		return err
	}
	return c.engine().removeVolume(ctx, name)
}

// findProvisioned says why a pod waits whose volume is gone. Its sandbox could not be made anyway.
func (e engine) findProvisioned(ctx context.Context, p *plan.Plan, request *docker.Request) error {
	for _, m := range request.Containers[0].Create.HostConfig.Mounts {
		for _, v := range p.Volumes {
			if v.Claim == nil || v.Claim.Provisioned == "" || v.Claim.Provisioned != m.Source {
				continue
			}
			err := e.run(ctx, "inspect volume", func(ctx context.Context, api *client.Client) error {
				_, err := api.VolumeInspect(ctx, m.Source)
				return err
			})
			if podbridge.KindOf(err) == podbridge.ErrNotFound {
				return clientkit.Because("FailedMount", podbridge.ErrTransient,
					"the volume %s of the claim %s is gone from the engine. Restore it, or delete the claim to start afresh", m.Source, v.Claim.Name)
			} else if err != nil {
				return err
			}
		}
	}
	return nil
}

// giveVolumesToGroup applies the pod's fsGroup to its provisioned volumes.
func (e engine) giveVolumesToGroup(ctx context.Context, id podbridge.Identity, sandbox *podstate.Container) error {
	function, names, ok := strings.Cut(sandbox.Config.Labels[layout.FSGroupVolumes], ":")
	if !ok {
		return nil
	}
	var out strings.Builder
	argv := podshell.GiveToGroup(function, sandbox.Config.Labels[layout.FSGroup], strings.Split(names, ",")...)
	code, err := e.exec(ctx, id, "", container.ExecOptions{Cmd: argv, User: "0:0", WorkingDir: layout.VolumeRoot}, backend.Streams{Stderr: &out})
	if err == nil && code != 0 {
		return podshell.Failure("apply fsGroup", code, out.String())
	}
	return err
}
