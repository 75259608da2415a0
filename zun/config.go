package zun

import (
	"cmp"
	"strings"

	"github.com/podbridge/podbridge"
)

// Config describes a Zun installation, whose API tells none of this. The zero value
// stands for Zun's own defaults.
type Config struct {
	// Driver is Zun's capsule_driver. The default is [CRI].
	Driver Driver `json:"driver,omitempty"`
	// AvailabilityZone is where capsules run. By default Zun's scheduler chooses.
	AvailabilityZone string `json:"availabilityZone,omitempty"`
	// Entrypoints holds the ENTRYPOINT of images, with an empty list for one that has
	// none. A key is an image as pods write it, or that without its tag and digest.
	//
	// Zun always runs the ENTRYPOINT, so a container's command is refused unless it is
	// known to begin with that.
	Entrypoints map[string][]string `json:"entrypoints,omitempty"`
	// EmptyDirGiB, if set, gives each emptyDir a new Cinder volume that goes with its
	// capsule. It is the size of one that has no sizeLimit.
	EmptyDirGiB int64 `json:"emptyDirGiB,omitempty"`
	// FSType is Zun's volume.fstype. The default is "ext4".
	FSType string `json:"fsType,omitempty"`
	// MaxCPUs is Zun's maximum_cpus. The default is 16.
	MaxCPUs int64 `json:"maxCPUs,omitempty"`
	// MaxMemoryMiB is Zun's maximum_memory. The default is 8192.
	MaxMemoryMiB int64 `json:"maxMemoryMiB,omitempty"`
}

// Driver is the part of Zun that runs capsules.
type Driver string

const (
	// CRI restarts nothing and reports no exit codes. It is the default since Zun 5.0.
	CRI Driver = "cri"
	// Docker applies restart policies and reports exit codes, but ignores images' digests.
	Docker Driver = "docker"
)

// Zun's default bounds for a container.
const (
	minMilliCPU  = 100
	maxCPUs      = 16
	minMemoryMiB = 4
	maxMemoryMiB = 8192
)

// Validate returns a podbridge.ErrInvalid error that names a wrong setting.
func (c Config) Validate() error {
	const most = 1 << 32 // So that no unit overflows.
	problem := ""
	switch {
	case c.Driver != "" && c.Driver != CRI && c.Driver != Docker:
		problem = `driver: it must be "cri" or "docker"`
	case len(c.AvailabilityZone) > maxName:
		problem = "availabilityZone: it is longer than 255 characters"
	case c.EmptyDirGiB < 0 || c.EmptyDirGiB > most:
		problem = "emptyDirGiB: it must be from 0 to 2^32"
	case c.MaxCPUs < 0 || c.MaxCPUs > most:
		problem = "maxCPUs: it must be from 1 to 2^32"
	case c.MaxMemoryMiB != 0 && (c.MaxMemoryMiB < minMemoryMiB || c.MaxMemoryMiB > most):
		problem = "maxMemoryMiB: it must be from 4 to 2^32"
	default:
		return nil
	}
	return podbridge.Errorf(podbridge.ErrInvalid, "zun: %s", problem)
}

func (c Config) withDefaults() Config {
	c.Driver, c.FSType = cmp.Or(c.Driver, CRI), cmp.Or(c.FSType, "ext4")
	c.MaxCPUs, c.MaxMemoryMiB = cmp.Or(c.MaxCPUs, maxCPUs), cmp.Or(c.MaxMemoryMiB, maxMemoryMiB)
	return c
}

func (c *Config) entrypoint(image string) (entrypoint []string, known bool) {
	if entrypoint, known = c.Entrypoints[image]; known {
		return entrypoint, true
	}
	repository, _, _ := strings.Cut(image, "@")
	if i := strings.LastIndexByte(repository, ':'); i > strings.LastIndexByte(repository, '/') {
		repository = repository[:i]
	}
	entrypoint, known = c.Entrypoints[repository]
	return entrypoint, known
}
