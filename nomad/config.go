package nomad

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/nomad/internal/podjob"
)

// AnnotationDatacenters is the pod annotation that replaces [Config.Datacenters], with
// a list separated by commas.
const AnnotationDatacenters = "nomad.hashicorp.com/datacenters"

// The task drivers that pods can run on.
const (
	// DriverDocker runs each container from its image.
	DriverDocker = "docker"
	// DriverExec runs each container's command from the machine's own files, in a chroot.
	DriverExec = "exec"
	// DriverRawExec runs each container's command on the machine, unconfined.
	DriverRawExec = "raw_exec"
)

// Config is the operator's settings. The zero value works with a Nomad cluster that has
// the docker driver and its default settings.
type Config struct {
	// Region and Namespace default to those of the agent that is called: its own, and "default".
	Region    string `json:"region,omitempty"`
	Namespace string `json:"namespace,omitempty"`
	// Datacenters may hold * as a wildcard. The default is "dc1".
	Datacenters []string `json:"datacenters,omitempty"`
	NodePool    string   `json:"nodePool,omitempty"`

	// Driver is DriverDocker, the default, DriverExec or DriverRawExec.
	Driver string `json:"driver,omitempty"`
	// Network is the mode of every pod's network: "bridge", "cni/NAME" or "host". By
	// default, docker pods get "bridge", which needs the CNI plugins, only if they have
	// several containers, a probe or their IP in env; the others get Docker's own
	// network, and pods of the other drivers "host".
	Network string `json:"network,omitempty"`
	// MHzPerCore converts cores to Nomad's unit. CPU limits are exact on machines whose
	// cores have this speed. The default is 2000.
	MHzPerCore int `json:"mhzPerCore,omitempty"`

	// Claims maps a PersistentVolumeClaim, as "namespace/name", to a Nomad volume.
	Claims map[string]Volume `json:"claims,omitempty"`
	// Devices maps a resource such as "nvidia.com/gpu" to a Nomad device such as "nvidia/gpu".
	Devices map[v1.ResourceName]string `json:"devices,omitempty"`

	// AllowPrivileged says that the machines' docker driver has allow_privileged.
	AllowPrivileged bool `json:"allowPrivileged,omitempty"`
	// AllowVolumes says that their docker driver has volumes enabled, and lets pods
	// mount hostPath and NFS volumes.
	AllowVolumes bool `json:"allowVolumes,omitempty"`
	// AllowCapabilities lists what their driver's allow_caps has beyond the default.
	AllowCapabilities []string `json:"allowCapabilities,omitempty"`
	// MaxKillTimeoutSeconds is their max_kill_timeout, which cuts grace periods short.
	// The default is Nomad's, 30.
	MaxKillTimeoutSeconds int `json:"maxKillTimeoutSeconds,omitempty"`
}

// Volume is a volume that Nomad knows.
type Volume struct {
	// Type is "host" or "csi".
	Type string `json:"type"`
	// Source is a host volume's name or a CSI volume's ID.
	Source string `json:"source"`
	// AccessMode is a CSI volume's. The default is "single-node-writer".
	AccessMode string `json:"accessMode,omitempty"`
}

const (
	networkBridge = "bridge"
	networkHost   = "host"
	volumeCSI     = "csi"
	maxMHzPerCore = 1_000_000
)

// Validate returns a podbridge.ErrInvalid error that names a wrong setting.
func (c Config) Validate() error {
	switch {
	case !slices.Contains([]string{"", DriverDocker, DriverExec, DriverRawExec}, c.Driver):
		return invalid("driver: %q is not docker, exec or raw_exec", c.Driver)
	case c.Network != "" && c.Network != networkBridge && c.Network != networkHost && (!strings.HasPrefix(c.Network, "cni/") || c.Network == "cni/"):
		return invalid("network: %q is not bridge, host or cni/NAME", c.Network)
	case c.Namespace == "*":
		return invalid("namespace: jobs need one namespace, not *")
	case slices.Contains(c.Datacenters, ""):
		return invalid("datacenters: a name is empty")
	case c.MHzPerCore < 0 || c.MHzPerCore > maxMHzPerCore:
		return invalid("mhzPerCore: %d is not between 1 and %d", c.MHzPerCore, maxMHzPerCore)
	case c.MaxKillTimeoutSeconds < 0:
		return invalid("maxKillTimeoutSeconds: %d is negative", c.MaxKillTimeoutSeconds)
	case len(c.Claims) == 0 && len(c.Devices) == 0:
		return nil
	}
	for _, claim := range slices.Sorted(maps.Keys(c.Claims)) {
		switch v := c.Claims[claim]; {
		case strings.Count(claim, "/") != 1:
			return invalid("claims: %q is not namespace/name", claim)
		case v.Type != "host" && v.Type != volumeCSI:
			return invalid("claims: the type of %q is %q, not host or csi", claim, v.Type)
		case v.Source == "":
			return invalid("claims: %q has no source", claim)
		case v.AccessMode != "" && v.Type != volumeCSI:
			return invalid("claims: %q has an accessMode, which only csi volumes can have", claim)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(c.Devices)) {
		if c.Devices[name] == "" {
			return invalid("devices: %q has no device", name)
		}
	}
	return nil
}

func invalid(format string, args ...any) error {
	return podbridge.Errorf(podbridge.ErrInvalid, "nomad: "+format, args...)
}

func (c Config) withDefaults() Config {
	c.Driver = cmp.Or(c.Driver, DriverDocker)
	c.MHzPerCore = cmp.Or(c.MHzPerCore, podjob.DefaultMHzPerCore)
	c.MaxKillTimeoutSeconds = cmp.Or(c.MaxKillTimeoutSeconds, 30)
	return c
}
