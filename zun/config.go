package zun

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/podbridge/podbridge"
)

// Config describes a Zun installation, whose API tells none of this. The zero value
// stands for Zun's own defaults.
type Config struct {
	// PlainContainers says that the project has plain containers. Zun's refusal to make or
	// list one is then an error. By default a client takes it for a cloud that has only capsules.
	PlainContainers bool `json:"plainContainers,omitempty"`
	// CapsulesOnly is for a cloud whose API offers plain containers that its hosts can't run.
	CapsulesOnly bool `json:"capsulesOnly,omitempty"`
	// InitContainersWork says that this Zun can wait for an init container. With version 8
	// or later of the Python package tenacity, Zun as released fails such a capsule and
	// leaves its containers running, so by default init containers are refused.
	InitContainersWork bool `json:"initContainersWork,omitempty"`
	// RouteToPods says that the host and the cluster's nodes can connect to pods' addresses.
	// The host can then run HTTP, TCP and gRPC probes and forward ports, and Services get the pods.
	RouteToPods bool `json:"routeToPods,omitempty"`
	// VirtualMachines says that Zun's container_runtime, such as Kata Containers, gives each
	// pod a machine of its own. The policy may then allow podbridge.AllowRestricted. Zun's
	// default, runc, does not.
	VirtualMachines bool `json:"virtualMachines,omitempty"`
	// Driver is Zun's capsule_driver. The default is [CRI].
	Driver Driver `json:"driver,omitempty"`
	// NetworkDriver is Zun's network.driver, which connects plain containers. The default is [Kuryr].
	NetworkDriver NetworkDriver `json:"networkDriver,omitempty"`
	// AvailabilityZone is where pods run. By default Zun's scheduler chooses.
	AvailabilityZone string `json:"availabilityZone,omitempty"`
	// Network is the name or UUID of plain containers' Neutron network. By default, and
	// always for capsules, Zun takes the project's oldest.
	Network string `json:"network,omitempty"`
	// SecurityGroups names plain containers' security groups. The default is the project's.
	SecurityGroups []string `json:"securityGroups,omitempty"`
	// Entrypoints holds the ENTRYPOINT of images, with an empty list for one that has
	// none. A key is an image as pods write it, or that without its tag and digest.
	//
	// A capsule always runs the ENTRYPOINT, so a container's command is refused unless it
	// is known to begin with that. An entry saves looking the image up in its registry.
	Entrypoints map[string][]string `json:"entrypoints,omitempty"`
	// EmptyDirGiB, if set, gives each emptyDir of a capsule a new Cinder volume that goes
	// with it. It is the size of one that has no sizeLimit.
	EmptyDirGiB int64 `json:"emptyDirGiB,omitempty"`
	// FSType is Zun's volume.fstype. The default is "ext4".
	FSType string `json:"fsType,omitempty"`
	// AssumeFSType sends a Cinder volume that states no fsType. Zun formats such a volume,
	// and so destroys its data, unless its file system is FSType.
	AssumeFSType bool `json:"assumeFSType,omitempty"`
	// MaxCPUs is Zun's maximum_cpus. The default is 16.
	MaxCPUs int64 `json:"maxCPUs,omitempty"`
	// MaxMemoryMiB is Zun's maximum_memory. The default is 8192.
	MaxMemoryMiB int64 `json:"maxMemoryMiB,omitempty"`
	// ExecTimeoutSeconds is Zun's docker.execute_timeout. The default is 5.
	ExecTimeoutSeconds int32 `json:"execTimeoutSeconds,omitempty"`
}

// Driver is the part of Zun that runs capsules.
type Driver string

const (
	// CRI restarts nothing and reports no exit codes. It is the default since Zun 5.0.
	CRI Driver = "cri"
	// Docker applies restart policies and reports exit codes, but ignores images' digests.
	Docker Driver = "docker"
)

// NetworkDriver is the part of Zun that connects plain containers.
type NetworkDriver string

const (
	// Kuryr is Zun's default.
	Kuryr NetworkDriver = "kuryr"
	// CNI starts each container through its image's /bin/sh.
	CNI NetworkDriver = "cni"
)

// Zun's defaults.
const (
	defaultMemoryMiB   = 512
	execTimeoutSeconds = 5
	minMilliCPU        = 100
	maxCPUs            = 16
	minMemoryMiB       = 4
	maxMemoryMiB       = 8192
)

// Validate returns a podbridge.ErrInvalid error that names a wrong setting.
func (c Config) Validate() error {
	const most = 1 << 32 // So that no unit overflows.
	problem := ""
	switch {
	case c.Driver != "" && c.Driver != CRI && c.Driver != Docker:
		problem = `driver: it must be "cri" or "docker"`
	case c.NetworkDriver != "" && c.NetworkDriver != Kuryr && c.NetworkDriver != CNI:
		problem = `networkDriver: it must be "kuryr" or "cni"`
	case c.PlainContainers && c.CapsulesOnly:
		problem = "capsulesOnly: it can't be set together with plainContainers"
	case len(c.AvailabilityZone) > maxName:
		problem = "availabilityZone: it is longer than 255 characters"
	case len(c.Network) > maxName:
		problem = "network: it is longer than 255 characters"
	case slices.ContainsFunc(c.SecurityGroups, func(name string) bool { return name == "" || len(name) > maxName }):
		problem = "securityGroups: each name must have from 1 to 255 characters"
	case c.ExecTimeoutSeconds < 0:
		problem = "execTimeoutSeconds: it must not be negative"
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
	c.Driver = cmp.Or(c.Driver, CRI)
	c.FSType = cmp.Or(c.FSType, "ext4")
	c.MaxCPUs = cmp.Or(c.MaxCPUs, maxCPUs)
	c.MaxMemoryMiB = cmp.Or(c.MaxMemoryMiB, maxMemoryMiB)
	return c
}

// ExecTimeout returns how long Zun waits for a command.
func (c Config) ExecTimeout() time.Duration {
	return time.Duration(cmp.Or(c.ExecTimeoutSeconds, execTimeoutSeconds)) * time.Second
}

func (c *Config) entrypoint(image string) (entrypoint []string, known bool) {
	entrypoint, known = c.Entrypoints[image]
	if known {
		return entrypoint, true
	}
	repository, _, _ := strings.Cut(image, "@")
	if i := strings.LastIndexByte(repository, ':'); i > strings.LastIndexByte(repository, '/') {
		repository = repository[:i]
	}
	entrypoint, known = c.Entrypoints[repository]
	return entrypoint, known
}
