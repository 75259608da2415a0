package docker

import (
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/mount"
	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/internal/engine/layout"
	"github.com/podbridge/podbridge/plan"
)

const (
	setgid    = 0o2000
	sticky    = 0o1000
	plainDir  = 0o755
	plainFile = 0o644
)

// A source is what stands for one of the pod's volumes on Docker.
type source struct {
	// volume is the engine's volume. The sandbox mounts it too, which creates it, keeps
	// a tmpfs alive between containers, and gives uploads a writable way in.
	volume  string
	options mount.VolumeOptions
	// hostPath, if set, is bound into containers that mount all of it.
	hostPath string
	create   bool
	// mountPoints are those that were added to a volume of files.
	mountPoints map[string]bool
}

func (x *translation) volumes(sandbox *container.HostConfig) {
	x.sources, x.renewed = map[*plan.Volume]*source{}, map[string][]layout.MountPoint{}
	inParts := x.mountedInParts()
	for _, v := range x.Plan.Volumes {
		s := &source{volume: x.PodName + "-" + v.Name, options: mount.VolumeOptions{NoCopy: true, Labels: x.Labels}}
		if !x.provide(v, s) {
			continue
		}
		x.Done(v.Field)
		x.sources[v] = s
		if s.hostPath != "" && !inParts[v] {
			continue
		}
		if s.hostPath != "" {
			// In a volume the engine resolves a subpath safely. Joined to the host's path, a
			// link that the pod made could lead anywhere on the host.
			s.options.DriverConfig = local("none", s.hostPath, "bind")
		}
		sandbox.Mounts = append(sandbox.Mounts, mount.Mount{
			Type: mount.TypeVolume, Source: s.volume, Target: layout.VolumeRoot + "/" + v.Name,
			ReadOnly: v.ReadOnly && v.Files == nil, VolumeOptions: &s.options,
		})
	}
}

func (x *translation) mountedInParts() map[*plan.Volume]bool {
	inParts := map[*plan.Volume]bool{}
	for _, c := range x.All {
		for i := range c.Mounts {
			if m := &c.Mounts[i]; m.SubPath.Set() {
				inParts[m.Volume] = true
			}
		}
	}
	return inParts
}

// provide fills in how a volume is made, and reports false if it can't be.
func (x *translation) provide(v *plan.Volume, s *source) bool {
	options := &s.options
	rule, ruled := x.rule(v)
	switch claimed := x.cfg.Claims[layout.ClaimKey(x.Plan, v)]; {
	case claimed != "":
		s.volume, options.Labels = claimed, nil
		x.ReplacedByOperator(v)
		x.keepsOwners(v)
	case v.Claim != nil && v.Claim.Provisioned != "":
		x.provisioned(v, s)
	case ruled:
		x.classVolume(v, s, rule)
	case v.Files != nil:
		x.files(v)
		if v.Kind != "configMap" { // As on a kubelet, Secrets and tokens never reach the disk.
			options.DriverConfig = local("tmpfs", "tmpfs", "mode=755")
		}
	case v.EmptyDir != nil:
		options.DriverConfig = x.emptyDir(v.Name, v.EmptyDir)
		if options.DriverConfig == nil {
			x.emptyDirs = append(x.emptyDirs, v.Name)
		}
	case v.NFS != nil:
		options.DriverConfig = x.nfs(v)
		return options.DriverConfig != nil
	case v.HostPath != nil:
		return x.hostPath(v, s, *v.HostPath)
	case v.Kind == "local":
		return x.hostPath(v, s, plan.HostPath{Path: v.Claim.Volume.Spec.Local.Path})
	case v.Claim != nil && v.Claim.Ephemeral && v.Claim.Volume == nil:
		x.emptyDir(v.Name, &plan.EmptyDir{})
		x.Approximate(v.Field, podbridge.CodeDiffers, "The volume is an empty directory on the engine's disk that goes with the pod. Its class, size and data source have no effect.")
	case v.Claim != nil && v.Claim.Volume != nil:
		x.Unmapped(v, x.howToMap(v))
		return false
	case v.Claim != nil: // The plan reports it as missing: it may turn out to be usable.
		x.absentClaims = append(x.absentClaims, v)
		return false
	default:
		return false
	}
	return true
}

func (x *translation) keepsOwners(v *plan.Volume) {
	if !v.ReadOnly {
		x.Approximate(x.Plan.FSGroup.Field, podbridge.CodeDiffers, "The processes are in this group, but files on claimed volumes keep their owners. The operator can give them to the group.")
	}
}

func local(kind, device, options string) *mount.Driver {
	return &mount.Driver{Name: "local", Options: map[string]string{"type": kind, "device": device, "o": options}}
}

func (x *translation) files(v *plan.Volume) {
	if x.Duties.Has(podbridge.DutyFiles) {
		x.renewed[v.Name] = []layout.MountPoint{}
	}
	if group := x.Plan.FSGroup; group.Set() {
		x.request.Files = append(x.request.Files, File{Path: v.Name, Dir: true, GID: group.Value, Mode: setgid | 0o777})
	}
	for i := range v.Files.List {
		f := &v.Files.List[i]
		x.Done(f.Mode.Field, f.Owner.Field)
		owner := layout.Ownership(f)
		x.request.Files = append(x.request.Files, File{Path: v.Name + "/" + f.Path, Mode: owner.Mode, UID: owner.UID, GID: owner.GID, Content: f.Content})
	}
}

// emptyDir opens a new volume to every user, and returns its driver if it needs one.
func (x *translation) emptyDir(name string, dir *plan.EmptyDir) *mount.Driver {
	root := File{Path: name, Dir: true, Mode: 0o777}
	if dir.Mode.Set() {
		root.Mode = dir.Mode.Take(x.Tracker)
	} else if dir.Memory.Value {
		root.Mode |= sticky // A kubelet leaves a tmpfs its own mode.
	}
	if group := x.Plan.FSGroup; group.Set() {
		root.GID, root.Mode = group.Value, root.Mode|setgid|0o770
	}
	if !dir.Memory.Take(x.Tracker) {
		if x.Duties.Has(podbridge.DutyEviction) {
			x.Done(dir.SizeLimit.Field)
		}
		x.request.Files = append(x.request.Files, root)
		return nil
	}
	options := "mode=" + strconv.FormatInt(int64(root.Mode), 8) + ",gid=" + strconv.FormatInt(root.GID, 10)
	if dir.SizeLimit.Set() {
		options += ",size=" + strconv.FormatInt(dir.SizeLimit.Take(x.Tracker), 10)
	}
	return local("tmpfs", "tmpfs", options)
}

func (x *translation) nfs(v *plan.Volume) *mount.Driver {
	if strings.ContainsAny(v.NFS.Server, ",= ") {
		x.Refuse(v.Field, podbridge.CodeInvalid, "The server must be a host name or an address.")
		return nil
	}
	options := []string{"addr=" + strings.Trim(v.NFS.Server, "[]")}
	if v.Claim != nil {
		options = append(options, v.Claim.MountOptions.Take(x.Tracker)...)
	}
	if !slices.ContainsFunc(options, func(o string) bool { return strings.Contains(o, "vers=") }) {
		options = append(options, "nfsvers=4")
		x.Approximate(v.Field, podbridge.CodeDefaulted, "The engine does not negotiate the NFS version, so version 4 is used. For another, use a claim whose volume has nfsvers in its mountOptions.")
	}
	return local("nfs", ":"+v.NFS.Path, strings.Join(options, ","))
}

func (x *translation) hostPath(v *plan.Volume, s *source, at plan.HostPath) bool {
	if !path.IsAbs(at.Path) {
		x.Refuse(v.Field, podbridge.CodeUnsupported, "The engine binds no relative path, so the mounts would be missing. Give an absolute one.")
		return false
	}
	if v.HostPath == nil {
		x.keepsOwners(v)
	}
	s.hostPath = path.Clean(at.Path)
	wanted := v.HostPath != nil && (at.Type.Value == v1.HostPathUnset || at.Type.Value == v1.HostPathDirectoryOrCreate)
	s.create = wanted && !x.cfg.lacks("1.42")
	switch {
	case s.create:
		x.Done(at.Type.Field)
	case wanted:
		x.Approximate(v.Field, podbridge.CodeDiffers, "Before API 1.42 the engine does not make a missing directory, and the container is not created. Make it first.")
		x.Done(at.Type.Field)
	default:
		x.Approximate(at.Type.Field, podbridge.CodeDiffers, "The path must exist on the engine's host. It is not made, and its kind is not checked.")
	}
	return true
}
