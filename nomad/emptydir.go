package nomad

import (
	"path"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/nomad/internal/podjob"
	"github.com/podbridge/podbridge/plan"
)

// An emptyDir must be empty, writable by every user, and out of reach of a container that
// would swap it for a link, which Docker follows on the machine. Nomad makes one such directory
// for each task, "local". If those don't serve all of a pod's, a setup task makes them.

// tmpfsMode is that of a volume that a kubelet keeps in memory.
const tmpfsMode = 0o1777

type emptyDir struct {
	// uses are in the order of the containers.
	uses []emptyDirUse
	// source is relative to any task's directory, unless it is a provisioned volume's. It is empty for a tmpfs.
	source string
	// madeBefore holds, for each subPath, the place of the first container that starts after it is made.
	madeBefore map[string]int
}

// An emptyDirUse is a mount, and the place of its container.
type emptyDirUse struct {
	*plan.Mount
	place int
}

func (x *translator) placeEmptyDirs() {
	x.emptyDirs = map[*plan.Volume]*emptyDir{}
	for place, c := range x.all {
		for i := range c.Mounts {
			m := &c.Mounts[i]
			if m.Volume.EmptyDir == nil {
				continue
			}
			if x.emptyDirs[m.Volume] == nil {
				x.emptyDirs[m.Volume] = &emptyDir{}
			}
			x.emptyDirs[m.Volume].uses = append(x.emptyDirs[m.Volume].uses, emptyDirUse{m, place})
		}
	}
	var onMachine []*plan.Volume
	for _, v := range x.p.Volumes {
		if dir := x.emptyDirs[v]; dir != nil && !x.isTmpfs(v, dir) {
			onMachine = append(onMachine, v)
		}
	}
	limited := x.limitDisk(onMachine)
	if x.setups == nil && !limited && x.useLocalDirs(onMachine) {
		return
	}
	for _, v := range onMachine {
		dir := x.makeEmptyDir(v)
		if limited && !v.EmptyDir.Memory.Set() {
			x.addToList(podjob.MetaMeasured, dir)
		}
	}
}

// isTmpfs reports whether a volume is a tmpfs of its one container. Docker empties that at each
// restart, which only shared memory can do with.
func (x *translator) isTmpfs(v *plan.Volume, dir *emptyDir) bool {
	only := dir.uses[0]
	return v.EmptyDir.Memory.Set() && len(dir.uses) == 1 &&
		(x.all[only.place].Restart.Value == v1.RestartPolicyNever || only.Path == "/dev/shm")
}

// useLocalDirs gives each volume the "local" directory of the first container that mounts it,
// and reports whether that serves them all. The container must be allowed to write there.
func (x *translator) useLocalDirs(volumes []*plan.Volume) bool {
	taken := map[int]bool{}
	for _, v := range volumes {
		uses := x.emptyDirs[v].uses
		first := uses[0]
		// App containers start together, so one's directory may not exist yet for another.
		racing := first.place >= len(x.p.InitContainers) && uses[len(uses)-1].place != first.place
		if taken[first.place] || first.ReadOnly.Value || racing || x.p.FSGroup.Set() || v.EmptyDir.Mode.Set() ||
			slices.ContainsFunc(uses, func(use emptyDirUse) bool { return use.SubPath.Set() }) {
			return false
		}
		taken[first.place] = true
	}
	for _, v := range volumes {
		dir := x.emptyDirs[v]
		dir.source = "../" + podjob.TaskName(x.all[dir.uses[0].place].Name) + "/local"
		x.t.Approximate(v.Field.NodeScope(), podbridge.CodeDiffers,
			"An emptyDir can be a directory of Nomad's, with the mode 0777 and the owner nobody, which is also at /local in the first container that mounts it.")
	}
	return true
}

// makeEmptyDir returns the directory as the adapter's own tasks see it.
func (x *translator) makeEmptyDir(v *plan.Volume) string {
	dir, at := x.emptyDirs[v], onDisk+"volumes/"+v.Name
	dir.source = setupSource(at)
	x.makeVolume(v, at, x.emptyDirMode(v))
	x.makeSubPaths(dir, at)
	return at
}

// makeSubPaths takes the directory as the adapter's own tasks see it.
func (x *translator) makeSubPaths(dir *emptyDir, at string) {
	dir.madeBefore = map[string]int{}
	for _, use := range dir.uses {
		subPath := use.SubPath.Value
		if _, made := dir.madeBefore[subPath]; made || subPath == "" {
			continue
		}
		dir.madeBefore[subPath] = x.safePlace(dir, use)
		x.setup(dir.madeBefore[subPath]).run(use.SubPath.Field, "subpath", at, subPath)
	}
}

func (x *translator) emptyDirMode(v *plan.Volume) int32 {
	if v.EmptyDir.Mode.Set() {
		return v.EmptyDir.Mode.Take(x.t)
	}
	if v.EmptyDir.Memory.Set() {
		return tmpfsMode
	}
	return 0o777
}

// safePlace returns when to make a subPath and check it for links: after the init containers
// that may prepare it, but while no container runs that could swap it.
func (x *translator) safePlace(dir *emptyDir, first emptyDirUse) int {
	place := 0
	for _, use := range dir.uses {
		if !use.writesAbove(first.SubPath.Value) {
			continue
		}
		if c := x.all[use.place]; use.place >= first.place || !c.Init || c.Sidecar.Value {
			break
		}
		place = use.place + 1
	}
	return place
}

// writesAbove reports whether a mount lets its container change what a subPath leads to.
func (use emptyDirUse) writesAbove(subPath string) bool {
	return !use.ReadOnly.Value && podjob.Above(use.SubPath.Value, subPath)
}

func (k *task) mountEmptyDir(m *plan.Mount) {
	dir, subPath := k.emptyDirs[m.Volume], m.SubPath.Take(k.t)
	if dir.source == "" {
		k.mountTmpfs(m)
		return
	}
	k.mount(m, "bind", path.Join(dir.source, subPath))
	k.t.Approximate(m.Volume.EmptyDir.Memory.Field, podbridge.CodeDiffers,
		"Nomad keeps no memory across restarts or between containers, so the directory is on the machine's disk. Keep secrets out of it.")
	k.pinSubPaths(m, dir)
}

// pinSubPaths mounts the subPaths below m, and the directories on the way to them, over
// themselves. A mount point can't be removed or renamed, so no link can take its place.
func (k *task) pinSubPaths(m *plan.Mount, dir *emptyDir) {
	var pins []string
	for subPath, madeBefore := range dir.madeBefore {
		if madeBefore > k.place || !(emptyDirUse{Mount: m}).writesAbove(subPath) {
			continue
		}
		for at := subPath; at != "." && at != m.SubPath.Value; at = path.Dir(at) {
			pins = append(pins, at)
		}
	}
	slices.Sort(pins)
	for _, pin := range slices.Compact(pins) {
		target := path.Join(m.Path, pin[len(m.SubPath.Value):])
		// Another mount at or above the target does the same.
		if k.mountAt(target) == nil && k.mountAbove(target) == m {
			k.addMount("bind", k.hcl(m.Field, path.Join(dir.source, pin)), k.hcl(m.Field, target), false)
		}
	}
	if len(pins) > 0 {
		k.t.Approximate(m.Field, podbridge.CodeDiffers,
			"The subPaths of this volume that others mount exist from this container's start, as directories unless an init container made them. They are mount points here, so that no link can replace them.")
	}
}

func (k *task) mountTmpfs(m *plan.Mount) {
	spec := m.Volume.EmptyDir
	k.t.Done(spec.Memory.Field)
	k.t.Approximate(m.Volume.Field, podbridge.CodeDiffers,
		"The directory is a tmpfs of its container: its owner is root, whatever the fsGroup, it is mounted noexec, and it is emptied if the container restarts.")
	options := map[string]any{"mode": k.emptyDirMode(m.Volume)}
	if spec.SizeLimit.Set() {
		options["size"] = spec.SizeLimit.Take(k.t)
	}
	k.mount(m, "tmpfs", "")["tmpfs_options"] = []map[string]any{options}
}
