package nomad

import (
	"path"
	"strconv"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/nomad/internal/podjob"
	"github.com/podbridge/podbridge/plan"
)

// An emptyDir must be empty, writable by every user, and out of reach of a container that
// would swap it for a link, which Docker follows on the machine. Nomad makes two such
// directories for each task, "tmp" and "local", and can't be asked for more. The shared
// directory "alloc" does not qualify: every container can change what is in it.

// A scratch is an emptyDir volume, or one subPath of it.
type scratch struct {
	volume  *plan.Volume
	subPath string
}

type emptyDir struct {
	// first is the place among all containers of the first that mounts it.
	first, mounts int
	// writers mount it writable; nonRoot is set if one of them is known not to be root.
	writers []int
	nonRoot bool
	// nested is set if another mount has a directory above it, and so can put a link there.
	nested bool

	// source is empty for a tmpfs. It is relative to any task's directory.
	source   string
	rootOnly bool
}

func (x *translator) placeEmptyDirs() {
	if !x.docker() {
		return
	}
	order := x.findEmptyDirs()
	if len(order) == 0 {
		return
	}
	dirs := taskDirs{x: x, localTaken: make([]bool, len(x.all))}
	// Those that can't do without a directory of Nomad's choose first.
	for _, needy := range [...]bool{true, false} {
		for n, key := range order {
			dir := x.emptyDirs[key]
			if (dir.nonRoot && dir.mounts > 1) != needy || dir.nested {
				continue
			}
			if dir.mounts == 1 && key.volume.EmptyDir.Memory.Set() {
				continue
			}
			if dir.source = dirs.take(dir); dir.source == "" && (!dir.nonRoot || dir.mounts > 1) {
				dir.source, dir.rootOnly = x.taskDir(dir.first, "volumes/"+strconv.Itoa(n)), true
			}
		}
	}
}

// findEmptyDirs fills x.emptyDirs, and returns its keys in the order of the pod.
func (x *translator) findEmptyDirs() (order []scratch) {
	for i, c := range x.all {
		for j := range c.Mounts {
			m := &c.Mounts[j]
			if m.Volume.EmptyDir == nil {
				continue
			}
			key := scratch{m.Volume, m.SubPath.Value}
			if x.emptyDirs == nil {
				x.emptyDirs = map[scratch]*emptyDir{}
			}
			if x.emptyDirs[key] == nil {
				x.emptyDirs[key], order = &emptyDir{first: i}, append(order, key)
			}
			dir := x.emptyDirs[key]
			if dir.mounts++; !m.ReadOnly.Value {
				dir.writers, dir.nonRoot = append(dir.writers, i), dir.nonRoot || c.Security.User.Value != 0 || c.Security.NonRoot.Set()
			}
		}
	}
	for _, key := range order {
		_, x.emptyDirs[key].nested = x.outermost(key)
	}
	return order
}

// outermost returns the highest mounted directory above a subPath, if there is one.
func (x *translator) outermost(key scratch) (outer scratch, found bool) {
	for above := key; above.subPath != ""; {
		if above.subPath = path.Dir(above.subPath); above.subPath == "." {
			above.subPath = ""
		}
		if x.emptyDirs[above] != nil {
			outer, found = above, true
		}
	}
	return outer, found
}

func (x *translator) taskDir(container int, name string) string {
	return "../" + podjob.TaskName(x.all[container].Name) + "/" + name
}

// taskDirs gives out the directories that Nomad makes.
type taskDirs struct {
	x          *translator
	tmpTaken   int
	localTaken []bool
}

// take returns a directory that exists by the time it is first mounted, or "". Nomad
// makes those of all init containers at once, and then those of all others.
func (d *taskDirs) take(dir *emptyDir) string {
	made := len(d.x.all)
	if inits := len(d.x.p.InitContainers); dir.first < inits {
		made = inits
	}
	if d.tmpTaken < made {
		d.tmpTaken++
		return d.x.taskDir(d.tmpTaken-1, "tmp")
	}
	// A task sees its "local" writable, so that must be the directory of a writer.
	for _, writer := range dir.writers {
		if writer < made && !d.localTaken[writer] {
			d.localTaken[writer] = true
			return d.x.taskDir(writer, "local")
		}
	}
	return ""
}

func (k *task) mountEmptyDir(m *plan.Mount) {
	key := scratch{m.Volume, m.SubPath.Take(k.t)}
	dir, spec := k.emptyDirs[key], m.Volume.EmptyDir
	if dir.nested {
		k.mountNested(m, key)
		return
	}
	if dir.source == "" {
		k.mountTmpfs(m)
		return
	}
	k.bind(m, dir.source)
	k.t.Approximate(spec.Memory.Field, podbridge.CodeDiffers, "Nomad can't share memory between mounts, so the directory is on the machine's disk. Keep secrets out of it.")
	switch {
	case dir.rootOnly && dir.nonRoot:
		k.t.Refuse(m.Volume.Field, podbridge.CodeUnsupported,
			"Only root could write here: Nomad makes two directories for all users per container, and they are taken. Use fewer emptyDir volumes.")
	case dir.rootOnly:
		k.t.Approximate(m.Volume.Field, podbridge.CodeDiffers,
			"Only root can write here: Nomad makes two directories for all users per container, and they are taken. If the image's user is not root, set runAsUser.")
	}
}

func (k *task) mountNested(m *plan.Mount, key scratch) {
	k.t.Refuse(m.SubPath.Field, podbridge.CodeUnsupported,
		"Another mount can put a link at this subPath, which Docker would follow on the machine. Give the directory an emptyDir of its own.")
	outer, _ := k.outermost(key)
	if source := k.emptyDirs[outer].source; source != "" {
		k.bind(m, path.Join(source, key.subPath[len(outer.subPath):]))
	}
}

func (k *task) mountTmpfs(m *plan.Mount) {
	spec := m.Volume.EmptyDir
	k.t.Done(spec.Memory.Field)
	k.t.Approximate(m.Volume.Field, podbridge.CodeDiffers,
		"The directory is a tmpfs of its container: it counts against the memory limit, allows no programs to run from it, and is emptied at each restart.")
	mount := k.mount(m, "tmpfs", "")
	if spec.SizeLimit.Set() {
		mount["tmpfs_options"] = []map[string]any{{"size": spec.SizeLimit.Take(k.t)}}
	}
}
