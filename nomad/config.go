package nomad

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/nomad/internal/podjob"
)

// AnnotationDatacenters is the pod annotation that replaces [Config.Datacenters], with
// a list separated by commas. It needs [Config.AllowDatacenterAnnotation].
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
	// AllowDatacenterAnnotation lets a pod choose any datacenter with [AnnotationDatacenters].
	AllowDatacenterAnnotation bool `json:"allowDatacenterAnnotation,omitempty"`

	// Driver is DriverDocker, the default, DriverExec or DriverRawExec.
	Driver string `json:"driver,omitempty"`
	// Network is the mode of every pod's network: "bridge", "cni/NAME" or "host". By
	// default, docker pods get "bridge", which needs the CNI plugins, only if they have
	// several containers, a probe or their IP in env; the others get Docker's own
	// network, and pods of the other drivers "host".
	Network string `json:"network,omitempty"`
	// RouteToPods says that the host and the cluster reach the pods' addresses. The host then
	// probes them itself and not through a helper task, and Services send requests to them.
	RouteToPods bool `json:"routeToPods,omitempty"`
	// PortForward gives every pod the helper task, so that no job need be started to dial its ports.
	PortForward bool `json:"portForward,omitempty"`
	// HelperImage runs the tasks that make volumes, replace files and dial ports. It needs the
	// programs of BusyBox 1.34 or later. The default is "busybox:1.37".
	HelperImage string `json:"helperImage,omitempty"`

	// MHzPerCore converts cores to Nomad's unit. CPU limits are exact on machines whose
	// cores have this speed. If it is 0, a client of the docker driver asks Nomad; else it is 2000.
	MHzPerCore int `json:"mhzPerCore,omitempty"`
	// MaxCores is the number of cores of the largest machine. A CPU limit of that many or more
	// limits nothing, and is not reserved. If it is 0, a client asks Nomad, and Translate reserves every limit.
	MaxCores int `json:"maxCores,omitempty"`
	// Version is that of the newest Nomad among the machines, as in "1.6.3". If it is empty,
	// the client asks Nomad, and Translate takes it to be a current one.
	Version string `json:"version,omitempty"`
	// MemoryOversubscription says that the cluster has it on, so that a container reserves
	// its request and may use its limit. The client finds that out if its token may.
	MemoryOversubscription bool `json:"memoryOversubscription,omitempty"`
	// UnlimitedRetries says that the machines' templates outlast any outage of the servers
	// (nomad_retry has 0 attempts), as they do by default before Nomad 1.9.5. Tasks can then
	// watch Variables, through which they get a new token or image.
	UnlimitedRetries bool `json:"unlimitedRetries,omitempty"`

	// Claims maps a PersistentVolumeClaim, as "namespace/name", to a Nomad volume.
	Claims map[string]Volume `json:"claims,omitempty"`
	// StorageClasses gives the volume of any other claim by its class, or by "" if it has none.
	// In the source, {namespace}, {claim} and {volume} stand for the claim's namespace, its name
	// and the name of its PersistentVolume.
	StorageClasses map[string]Volume `json:"storageClasses,omitempty"`
	// Devices maps a resource such as "nvidia.com/gpu" to a Nomad device such as "nvidia/gpu".
	Devices map[v1.ResourceName]string `json:"devices,omitempty"`

	// AllowPrivileged says that the machines' docker driver has allow_privileged.
	AllowPrivileged bool `json:"allowPrivileged,omitempty"`
	// AllowHostNamespaces says that its allowed_modes has "host" for pid and ipc. From Nomad
	// 2.0.4, hostPID and hostIPC need that or allow_privileged.
	AllowHostNamespaces bool `json:"allowHostNamespaces,omitempty"`
	// AllowVolumes says that their docker driver has volumes enabled, and lets pods
	// mount hostPath and NFS volumes. The node then also makes volumes for claims.
	AllowVolumes bool `json:"allowVolumes,omitempty"`
	// AllowCapabilities lists what their driver's allow_caps has beyond the default.
	AllowCapabilities []string `json:"allowCapabilities,omitempty"`
	// MaxKillTimeoutSeconds is their max_kill_timeout. The client itself signals the containers of
	// a pod with a longer grace period. The default is Nomad's, 30.
	MaxKillTimeoutSeconds int `json:"maxKillTimeoutSeconds,omitempty"`
}

// Volume is a volume that Nomad knows.
type Volume struct {
	// Type is "host", "csi" or "docker". The docker driver makes a volume of the last type on
	// the pod's machine when it is first used, which needs AllowVolumes.
	Type string `json:"type"`
	// Source is the name of a host or docker volume, or a CSI volume's ID.
	Source string `json:"source"`
	// AccessMode is a CSI volume's. The default is "single-node-writer".
	AccessMode string `json:"accessMode,omitempty"`
}

const (
	networkBridge = "bridge"
	networkHost   = "host"
	volumeCSI     = "csi"
	volumeDocker  = "docker"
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
	case c.MHzPerCore < 0 || c.MHzPerCore > podjob.MaxMHzPerCore:
		return invalid("mhzPerCore: %d is not between 1 and %d", c.MHzPerCore, podjob.MaxMHzPerCore)
	case c.MaxCores < 0:
		return invalid("maxCores: %d is negative", c.MaxCores)
	case c.MaxKillTimeoutSeconds < 0:
		return invalid("maxKillTimeoutSeconds: %d is negative", c.MaxKillTimeoutSeconds)
	}
	if c.Version != "" {
		if _, err := version.ParseGeneric(c.Version); err != nil {
			return invalid("version: %q is not a version such as 1.6.3", c.Version)
		}
	}
	for _, claim := range slices.Sorted(maps.Keys(c.Claims)) {
		if strings.Count(claim, "/") != 1 {
			return invalid("claims: %q is not namespace/name", claim)
		}
		if err := c.validateVolume("claims", claim, c.Claims[claim]); err != nil {
			return err
		}
	}
	for _, class := range slices.Sorted(maps.Keys(c.StorageClasses)) {
		v := c.StorageClasses[class]
		if err := c.validateVolume("storageClasses", class, v); err != nil {
			return err
		}
		if !strings.Contains(v.Source, "{volume}") && (!strings.Contains(v.Source, "{namespace}") || !strings.Contains(v.Source, "{claim}")) {
			return invalid("storageClasses: the source of %q needs {volume}, or {namespace} and {claim}, or else claims would share a volume", class)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(c.Devices)) {
		if c.Devices[name] == "" {
			return invalid("devices: %q has no device", name)
		}
	}
	return nil
}

func (c Config) validateVolume(setting, key string, v Volume) error {
	switch {
	case v.Type != "host" && v.Type != volumeCSI && v.Type != volumeDocker:
		return invalid("%s: the type of %q is %q, not host, csi or docker", setting, key, v.Type)
	case v.Source == "":
		return invalid("%s: %q has no source", setting, key)
	case v.AccessMode != "" && v.Type != volumeCSI:
		return invalid("%s: %q has an accessMode, which only csi volumes can have", setting, key)
	case v.Type == volumeDocker && (!c.AllowVolumes || cmp.Or(c.Driver, DriverDocker) != DriverDocker):
		return invalid("%s: %q is a docker volume, which needs the docker driver and allowVolumes", setting, key)
	}
	return nil
}

func invalid(format string, args ...any) error {
	return podbridge.Errorf(podbridge.ErrInvalid, "nomad: "+format, args...)
}

func (c Config) withDefaults() Config {
	c.Driver = cmp.Or(c.Driver, DriverDocker)
	c.MHzPerCore = cmp.Or(c.MHzPerCore, podjob.DefaultMHzPerCore)
	c.MaxKillTimeoutSeconds = cmp.Or(c.MaxKillTimeoutSeconds, podjob.DefaultMaxKillSeconds)
	c.HelperImage = cmp.Or(c.HelperImage, podjob.DefaultHelperImage)
	c.UnlimitedRetries = c.UnlimitedRetries || podjob.VersionBefore(c.Version, "1.9.5")
	return c
}
