package podjob

import (
	"net/url"
	"slices"
	"strings"
)

const (
	// VolumeRoot is where each machine keeps the volumes that were provisioned on it, each in a directory.
	VolumeRoot = "/var/lib/podbridge/volumes"
	// VolumeData is the part of that directory which pods mount. Docker may make the directory for a
	// mount, but only provisioning makes this.
	VolumeData = "/data"

	// MetaVolume is followed by the name of a provisioned volume, and holds the job's [VolumeUse].
	MetaVolume = "podbridge.volume."
)

// VolumePath returns the path of the Variable that tells which machine has a provisioned volume.
func VolumePath(name string) string { return variableRoot + "pb-volumes/" + name }

// A VolumeUse is what a pod does with a provisioned volume.
type VolumeUse struct {
	// SubPaths are those that it mounts. Docker resolves them on the machine whenever a container starts.
	SubPaths []string
	// Pinned are those of them that none of its containers can ever replace.
	Pinned []string
	// Writes holds the subPath of each of its writable mounts, or "" for one of the whole volume.
	Writes []string
}

// String holds nothing that Nomad would interpolate.
func (u VolumeUse) String() string {
	return url.Values{"subpath": u.SubPaths, "pinned": u.Pinned, "writes": u.Writes}.Encode()
}

// VolumeUses returns those of a job, by the volume's name.
func VolumeUses(meta map[string]string) map[string]VolumeUse {
	uses := map[string]VolumeUse{}
	for key, text := range meta {
		if name, ok := strings.CutPrefix(key, MetaVolume); ok {
			values, _ := url.ParseQuery(text) // String wrote it.
			uses[name] = VolumeUse{values["subpath"], values["pinned"], values["writes"]}
		}
	}
	return uses
}

// CanReplace reports whether the pod could swap a subPath of another pod for a link out of the volume.
func (u VolumeUse) CanReplace(other VolumeUse) bool {
	return slices.ContainsFunc(other.SubPaths, func(subPath string) bool {
		return !slices.Contains(u.Pinned, subPath) && slices.ContainsFunc(u.Writes, func(dir string) bool { return Above(dir, subPath) })
	})
}

// Above reports whether a subPath lies inside another, where "" is the whole volume.
func Above(dir, subPath string) bool {
	return subPath != "" && (dir == "" || strings.HasPrefix(subPath, dir+"/"))
}
