package docker

import (
	"strings"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/mount"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/internal/engine/layout"
	"github.com/podbridge/podbridge/internal/podshell"
	"github.com/podbridge/podbridge/plan"
)

// provisioned mounts the volume that the node has made for a claim.
func (x *translation) provisioned(v *plan.Volume, s *source) {
	s.volume, s.options.Labels = v.Claim.Provisioned, nil
	// The engine reads a driver's options only to make a volume that is missing, and this one makes that fail.
	s.options.DriverConfig = &mount.Driver{Name: "local", Options: map[string]string{"must-exist": "true"}}
	x.ReplacedByOperator(v)
	x.Approximate(v.Field.NodeScope(), podbridge.CodeDiffers, "A provisioned volume shares the engine's disk, so its claim's size is neither reserved nor enforced.")
	switch {
	case !x.Plan.FSGroup.Set() || v.ReadOnly:
	case x.cfg.HasBusyBox():
		x.groupVolumes = append(x.groupVolumes, v.Name)
	default:
		x.giveRootToGroup(v)
	}
}

// giveRootToGroup does as much of fsGroup as an upload can.
func (x *translation) giveRootToGroup(v *plan.Volume) {
	group := x.Plan.FSGroup
	x.request.Files = append(x.request.Files, File{Path: v.Name, Dir: true, GID: group.Value, Mode: setgid | 0o775})
	x.Approximate(group.Field.NodeScope(), podbridge.CodeDiffers, "A storage class's volume is given to the fsGroup, but files that are in it already keep their owners.")
}

// giveVolumesToGroup has dockerclient do all of it, as root in the sandbox.
func (x *translation) giveVolumesToGroup(sandbox container.CreateRequest) {
	if len(x.groupVolumes) == 0 {
		return
	}
	function := podshell.FSGroupFunction(x.Plan.FSGroupOnRootMismatch.Take(x.Tracker))
	sandbox.Labels[layout.FSGroupVolumes] = function + ":" + strings.Join(x.groupVolumes, ",")
	sandbox.HostConfig.CapAdd = append(sandbox.HostConfig.CapAdd, "CAP_CHOWN", "CAP_FOWNER", "CAP_FSETID")
}
