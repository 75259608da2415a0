package layout

import (
	"encoding/json"
	"strconv"
	"strings"

	"github.com/docker/docker/api/types/mount"

	"github.com/podbridge/podbridge/plan"
)

const (
	// VolumeRoot is where the sandbox mounts each volume, writable, under the volume's name.
	VolumeRoot = "/volumes"
	// PodVolume holds the files that a kubelet keeps for a pod: HostsFile, ResolvFile and
	// each run's MessageFile. No volume of the pod's can have this name.
	PodVolume = ".podbridge"
	// HostsFile is the pod's /etc/hosts.
	HostsFile = "hosts"
	// ResolvFile is the pod's /etc/resolv.conf, where the engine would write another.
	ResolvFile = "resolv.conf"
	// DataLink leads to the directory that holds a renewed volume's present files.
	DataLink = "..data"

	messagePrefix = "message."
)

// MessageFile returns the file for a run's termination message. Only the last two runs
// are kept, so two files take turns.
func MessageFile(container string, restarts int) string {
	return messagePrefix + container + "." + strconv.Itoa(restarts%2)
}

// OfPodVolume reports whether a container's mount is of a file in PodVolume.
func OfPodVolume(m mount.Mount) bool {
	return strings.HasSuffix(m.Source, PodVolume) && m.VolumeOptions != nil && m.VolumeOptions.Subpath != ""
}

// MessageMount returns the options of the mount of a container's MessageFile, or nil.
func MessageMount(mounts []mount.Mount) *mount.VolumeOptions {
	for _, m := range mounts {
		if OfPodVolume(m) && strings.HasPrefix(m.VolumeOptions.Subpath, messagePrefix) {
			return m.VolumeOptions
		}
	}
	return nil
}

// A MountPoint is a place in a volume of files at which a container mounts something else.
type MountPoint struct {
	// Path starts with DataLink if the container mounts the volume by subPath.
	Path string `json:"path"`
	Dir  bool   `json:"dir,omitempty"`
}

// FormatRenewed returns the value of the label Renewed: JSON that maps each volume's
// name to its mount points.
func FormatRenewed(volumes map[string][]MountPoint) string {
	text, _ := json.Marshal(volumes) // Strings and booleans always marshal.
	return string(text)
}

// ParseRenewed reads what FormatRenewed wrote.
func ParseRenewed(label string) (volumes map[string][]MountPoint) {
	_ = json.Unmarshal([]byte(label), &volumes) // Without the label, no volume is renewed.
	return volumes
}

// Ownership returns the owner and mode that a kubelet gives a file.
func Ownership(f *plan.File) plan.Owner {
	if f.Owner.Set() {
		return f.Owner.Value
	}
	return plan.Owner{Mode: f.Mode.Value}
}

// What the label Hosts has in place of what is not known before the sandbox runs. Each starts
// a line, which no alias can.
const (
	HostsPodIP = "$(status.podIP)"
	HostsNode  = "$(the node's /etc/hosts)\n"
)

// FillHosts returns the file that the label Hosts stands for.
func FillHosts(label string, ips []string, nodeHosts string) string {
	var b strings.Builder
	for line := range strings.Lines(label) {
		if names, ok := strings.CutPrefix(line, HostsPodIP); ok {
			for _, ip := range ips {
				b.WriteString(ip + names)
			}
		} else if line == HostsNode {
			b.WriteString(nodeHosts)
		} else {
			b.WriteString(line)
		}
	}
	return b.String()
}
