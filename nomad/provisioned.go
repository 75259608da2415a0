package nomad

import (
	"maps"
	"path"
	"slices"
	"strconv"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/internal/podshell"
	"github.com/podbridge/podbridge/nomad/internal/podjob"
	"github.com/podbridge/podbridge/plan"
)

// A provisioned volume is a directory of one machine, to which the client constrains the job. It is
// no Docker volume, since Nomad mounts no part of one. Its subPaths are made and pinned as an emptyDir's are.

// exitCodeGone is how provisionedScript ends if a volume is not on the machine.
const exitCodeGone = 4

// provisionedScript adds commands to setupScript.
const provisionedScript = podshell.FSGroup + `exists() { if [ ! -d "$1$2" ]; then exit 4; fi; }
`

// provisioned returns the name of the volume that the node has made for a claim, if the pod gets that.
func (x *translator) provisioned(v *plan.Volume) string {
	if _, mapped := x.claimed(v); mapped || v.Claim == nil || !x.docker() || !x.cfg.AllowVolumes {
		return ""
	}
	return v.Claim.Provisioned
}

func (x *translator) placeProvisioned() {
	// Two volumes of a pod may name one claim.
	dirs := map[string]*emptyDir{}
	for place, c := range x.all {
		for i := range c.Mounts {
			m := &c.Mounts[i]
			name := x.provisioned(m.Volume)
			if name == "" {
				continue
			}
			if dirs[name] == nil {
				dirs[name] = &emptyDir{source: path.Join(podjob.VolumeRoot, name, podjob.VolumeData)}
			}
			dirs[name].uses = append(dirs[name].uses, emptyDirUse{m, place})
			x.emptyDirs[m.Volume] = dirs[name]
		}
	}
	if len(dirs) == 0 {
		return
	}
	entrypoint, _ := x.setup(0).Config["entrypoint"].([]string)
	entrypoint[2] = escapeHCL(provisionedScript) + entrypoint[2]
	for _, name := range slices.Sorted(maps.Keys(dirs)) {
		x.prepareProvisioned(name, dirs[name])
	}
}

// prepareProvisioned has setup tasks check that a volume is there, give it to the fsGroup, and make
// its subPaths. A task that fails is tried again, so the pod waits for a volume that is missing.
func (x *translator) prepareProvisioned(name string, dir *emptyDir) {
	at, field := "/volumes/"+name, dir.uses[0].Volume.Field
	x.setup(0).run(field, "exists", at, podjob.VolumeData)
	if x.p.FSGroup.Set() && slices.ContainsFunc(dir.uses, func(use emptyDirUse) bool { return !use.Volume.ReadOnly }) {
		function := podshell.FSGroupFunction(x.p.FSGroupOnRootMismatch.Take(x.t))
		x.setup(0).run(field, function, at+podjob.VolumeData, strconv.FormatInt(x.p.FSGroup.Value, 10))
	}
	x.makeSubPaths(dir, at+podjob.VolumeData)
	for place, setup := range x.setups {
		if place == 0 || slices.Contains(slices.Collect(maps.Values(dir.madeBefore)), place) {
			binds, _ := setup.Config["volumes"].([]string)
			setup.Config["volumes"] = append(binds, path.Dir(dir.source)+":"+at)
		}
	}

	use := podjob.VolumeUse{SubPaths: slices.Sorted(maps.Keys(dir.madeBefore))}
	use.Pinned = slices.DeleteFunc(slices.Clone(use.SubPaths), func(subPath string) bool { return dir.madeBefore[subPath] > 0 })
	for _, m := range dir.uses {
		if !m.ReadOnly.Value && !slices.Contains(use.Writes, m.SubPath.Value) {
			use.Writes = append(use.Writes, m.SubPath.Value)
		}
	}
	x.job.Meta[podjob.MetaVolume+name] = use.String()
}

func (k *task) mountProvisioned(m *plan.Mount) {
	v, dir := m.Volume, k.emptyDirs[m.Volume]
	k.t.Done(v.Driver.FSType.Field, v.Driver.Attributes.Field)
	k.t.Approximate(v.Field.NodeScope(), podbridge.CodeDiffers,
		"A provisioned volume shares the disk of one Nomad machine, so its claim's size is neither reserved nor enforced. Its subPaths can't lead through links.")
	k.mount(m, "bind", path.Join(dir.source, m.SubPath.Take(k.t)))
	k.pinSubPaths(m, dir)
}
