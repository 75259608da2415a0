package nomad

import (
	"slices"
	"strconv"
	"time"

	"github.com/hashicorp/nomad/api"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge/nomad/internal/podjob"
	"github.com/podbridge/podbridge/plan"
)

// Nomad makes no directory with a given mode, no link, and no tunnel to a task. Two kinds of
// task of the adapter's own do, in the pods that need it: a setup task runs to its end before
// the containers whose volumes it makes, and the helper runs beside them.

// The volumes lie in the first setup task's "local" and "secrets" directories, which no
// container of the pod sees. The second is in memory. Own tasks see them at these paths.
const (
	onDisk   = "/local/"
	inMemory = "/secrets/"
)

// setupSource returns the source of a mount for a path that own tasks see.
func setupSource(at string) string { return "../" + podjob.Setup + at }

// exitCodeLink is how setupScript ends if a subPath holds a link.
const exitCodeLink = 3

// setupScript takes commands as its arguments, each with two operands.
const setupScript = "set -eu\n" + podjob.PublishScript + `directory() { mkdir -p "$1"; chmod "$2" "$1"; }
group() { chgrp "$2" "$1"; }
files() (
  mkdir -p "$2"
  cd "$1"
  rm -rf ..0
  cp -al "$2" ..0
  adopt ..0
)
point() {
  if [ -e "$1" ]; then return; fi
  if [ "$2" = directory ]; then mkdir -p "$1"; else mkdir -p "${1%/*}"; touch "$1"; fi
}
subpath() (
  mode=$(stat -c %a "$1") at=$1 IFS=/
  set -f
  for part in $2; do
    at=$at/$part
    if [ -L "$at" ]; then exit 3; fi
    if [ ! -e "$at" ]; then mkdir "$at"; chmod "$mode" "$at"; fi
  done
)
while [ $# -gt 0 ]; do "$1" "$2" "$3"; shift 3; done
`

// ownTask returns a task that runs a shell script on the helper image, with no network.
func (x *translator) ownTask(name, script string) *task {
	k := x.newTask(name)
	k.Config = map[string]any{
		"entrypoint": []string{"sh", "-c", escapeHCL(script), name}, "network_mode": "none",
		"readonly_rootfs": true, "security_opt": []string{"no-new-privileges"},
		"cap_drop": []string{"all"}, "cap_add": []string{"chown", "dac_override", "fowner", "fsetid"},
	}
	k.setImage(escapeHCL(x.cfg.HelperImage))
	k.User, k.KillSignal, k.KillTimeout = "0", "SIGKILL", ptr.To(5*time.Second)
	k.Resources = &api.Resources{CPU: ptr.To(max(podjob.MinMHz, x.cfg.MHzPerCore/50)), MemoryMB: ptr.To(32)}
	// Each task's log costs the machine two processes.
	k.LogConfig = &api.LogConfig{Disabled: ptr.To(true), MaxFiles: ptr.To(1), MaxFileSizeMB: ptr.To(1)}
	k.Lifecycle = &api.TaskLifecycle{Hook: api.TaskLifecycleHookPrestart}
	return k
}

// mountVolumes shows a task other than the first setup task the directories of that one.
func (k *task) mountVolumes() {
	for _, dir := range []string{"/local", "/secrets"} {
		k.makeWay(dir)
		k.addMount("bind", setupSource(dir), dir, false)
	}
}

// setup returns the setup task that precedes the container at a place.
func (x *translator) setup(place int) *task {
	if x.setups == nil {
		x.setups = map[int]*task{0: x.ownTask(podjob.Setup, setupScript)}
	}
	if x.setups[place] == nil {
		x.setups[place] = x.ownTask(podjob.Setup+strconv.Itoa(place), setupScript)
		x.setups[place].mountVolumes()
	}
	return x.setups[place]
}

// run adds a command of setupScript to a setup task.
func (k *task) run(f *plan.Field, command, first, second string) {
	args, _ := k.Config["args"].([]string)
	k.Config["args"] = append(args, command, k.hcl(f, first), k.hcl(f, second))
}

// makeVolume has the first setup task make a volume's directory, for the pod's fsGroup if it has one.
func (x *translator) makeVolume(v *plan.Volume, dir string, mode int32) {
	setup := x.setup(0)
	if x.p.FSGroup.Set() {
		mode |= 0o2770
	}
	setup.run(v.Field, "directory", dir, strconv.FormatInt(int64(mode), 8))
	if x.p.FSGroup.Set() {
		setup.run(v.Field, "group", dir, strconv.FormatInt(x.p.FSGroup.Value, 10))
	}
}

// helperDials reports whether the host reaches the pod's ports through the helper.
func (x *translator) helperDials() bool {
	return x.docker() && !x.cfg.RouteToPods && (x.p.NeedsDial || x.cfg.PortForward)
}

// helperSeesVolumes reports whether the helper replaces files or measures emptyDirs.
func (x *translator) helperSeesVolumes() bool {
	return len(x.published) > 0 || x.job.Meta[podjob.MetaMeasured] != ""
}

// orderOwnTasks adds the own tasks that precede the container at a place.
func (x *translator) orderOwnTasks(place int) {
	if setup := x.setups[place]; setup != nil {
		x.group.Tasks = append(x.group.Tasks, setup.Task)
		x.addToList(podjob.MetaInit, setup.Name)
	}
	if place == 0 && (x.helperDials() || x.helperSeesVolumes()) {
		x.group.Tasks = append(x.group.Tasks, x.helper())
	}
}

// helper returns the task in which the client runs commands. Its shell reaps what they leave.
func (x *translator) helper() *api.Task {
	k := x.ownTask(podjob.Helper, "sleep 2147483647 & wait")
	k.Lifecycle.Sidecar = true
	if x.helperSeesVolumes() {
		k.mountVolumes()
	}
	initsMountFiles := slices.ContainsFunc(x.p.InitContainers, func(c *plan.Container) bool {
		return slices.ContainsFunc(c.Mounts, func(m plan.Mount) bool { return x.published[m.Volume] != "" })
	})
	switch {
	case x.helperDials():
		x.job.Meta[podjob.MetaHelper] = podjob.HelperDials
		delete(k.Config, "network_mode")
		if !x.isolated() {
			k.Config["network_mode"] = networkHost
		}
	case initsMountFiles || !x.cfg.UnlimitedRetries || x.job.Meta[podjob.MetaMeasured] != "":
		x.job.Meta[podjob.MetaHelper] = podjob.HelperRuns
	default:
		// Most files never change. Nomad lets a task wait only if it starts after the app containers.
		x.job.Meta[podjob.MetaHelper] = podjob.HelperWaits
		k.Lifecycle.Hook = api.TaskLifecycleHookPoststart
		return k.Task
	}
	x.addToList(podjob.MetaInit, podjob.SidecarMark+podjob.Helper)
	return k.Task
}
