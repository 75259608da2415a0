package docker

import (
	"cmp"
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/versions"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/internal/engine/layout"
)

// Dialect names a service that speaks Docker's API in its own way. It is empty for the Docker Engine.
type Dialect string

// HyperSh is the dialect of Hyper.sh, whose requests come from package hyper.
const HyperSh Dialect = "hyper"

// Config holds an operator's settings. The zero value is for a current Docker Engine.
type Config struct {
	// Claims maps "namespace/claim" to the name of a volume that the operator keeps.
	// Deleting a pod never removes it. On Docker it belongs to the first claim that uses it.
	Claims map[string]string `json:"claims,omitempty"`
	// StorageClasses gives a claim of a class a volume of its own, unless the claim is bound
	// to an NFS, hostPath or local volume. The key "" is for unbound claims that name no class.
	StorageClasses map[string]StorageClass `json:"storageClasses,omitempty"`
	// Routed says that the cluster and the virtual kubelet reach the pods' addresses. The
	// client then dials pods directly. From Engine 28 on, a route from another machine works
	// only if the network's gateway mode is nat-unprotected.
	Routed bool `json:"routed,omitempty"`

	// APIVersion is Docker's API version, such as "1.43", if it is older than 1.45.
	// What that version lacks becomes a finding.
	APIVersion string `json:"apiVersion,omitempty"`
	// SandboxImage is the image of the container that holds a pod's network on Docker.
	// The default is busybox, from the engine's default registry, running sleep.
	SandboxImage string `json:"sandboxImage,omitempty"`
	// SandboxCommand replaces the sandbox image's command. It must run until it is
	// killed, as user 65535. A pause image needs none.
	SandboxCommand []string `json:"sandboxCommand,omitempty"`
	// SandboxBusyBox says that SandboxImage holds BusyBox 1.34 or later, as the default does.
	// Only such a sandbox can renew files, measure the disk, and reach ports without a route.
	SandboxBusyBox bool `json:"sandboxBusyBox,omitempty"`
	// Network is the Docker network that pods join. The default is the engine's bridge.
	Network string `json:"network,omitempty"`
	// SeccompProfiles maps the localhostProfile of a pod to the profile's JSON, since
	// the engine reads no profile from its disk.
	SeccompProfiles map[string]string `json:"seccompProfiles,omitempty"`

	// Dialect is empty, but for package hyper.
	Dialect Dialect `json:"dialect,omitempty"`
	// DefaultSize is the Hyper.sh size, s1 to l3, of a container that asks for no
	// memory. Without it the node's default resources apply, and then s4.
	DefaultSize string `json:"defaultSize,omitempty"`
}

// StorageClass says how the engine makes the volumes of one class. The zero value is a
// directory on the engine's disk.
type StorageClass struct {
	// Driver is the volume driver. The default is "local".
	Driver string `json:"driver,omitempty"`
	// Options are the driver's, and the same for every volume.
	Options map[string]string `json:"options,omitempty"`
}

// HasBusyBox reports whether pods have a sandbox in which BusyBox's commands can run.
func (c Config) HasBusyBox() bool {
	return c.Dialect == "" && (c.SandboxImage == "" || c.SandboxBusyBox)
}

// Duties returns what a pod may leave to the host with these settings.
func (c Config) Duties() podbridge.Duties {
	duties := podbridge.DutyStarts | podbridge.DutyProbes | podbridge.DutyHooks | podbridge.DutyDeadline | podbridge.DutyMessages
	if c.Dialect == "" {
		duties |= podbridge.DutyUpdates
	}
	if c.HasBusyBox() {
		duties |= podbridge.DutyFiles | podbridge.DutyEviction
	}
	return duties
}

// Validate returns a podbridge.ErrInvalid error that names a malformed setting.
func (c Config) Validate() error {
	invalid := func(setting, value, want string) error {
		return podbridge.Errorf(podbridge.ErrInvalid, "%s: %s: %q is not %s", cmp.Or(c.Dialect, "docker"), setting, value, want)
	}
	minor, major := strings.CutPrefix(c.APIVersion, "1.")
	switch network := container.NetworkMode(c.Network); {
	case c.Dialect != "" && c.Dialect != HyperSh:
		return invalid("dialect", string(c.Dialect), `"hyper" or empty`)
	case c.APIVersion != "" && (!major || !isNumber(minor) || c.lacks(layout.OldestAPI)):
		return invalid("apiVersion", c.APIVersion, "a version of Docker's API from "+layout.OldestAPI+" on")
	case c.Network != "" && (!engineName.MatchString(c.Network) || network == "host"):
		return invalid("network", c.Network, "the name of a network that gives each pod an address of its own")
	case c.Dialect == HyperSh && len(c.StorageClasses) > 0:
		return podbridge.Errorf(podbridge.ErrInvalid, "hyper: storageClasses: Hyper.sh makes no volume on first use; map each claim in claims")
	case c.DefaultSize != "" && !sizeName.MatchString(c.DefaultSize):
		return invalid("defaultSize", c.DefaultSize, "one of s1 to s4, m1 to m3 and l1 to l3")
	}
	if claim, found := firstBad(c.Claims, func(claim, volume string) bool {
		return strings.Count(claim, "/") != 1 || !engineName.MatchString(volume)
	}); found {
		return invalid("claims", claim+": "+c.Claims[claim], "of the form namespace/claim: volume-name")
	}
	// With a device, the local driver would give all claims the same data.
	if class, found := firstBad(c.StorageClasses, func(_ string, rule StorageClass) bool { return rule.Options["device"] != "" }); found {
		return invalid("storageClasses", class, "free of the option device, which would make all of its claims one directory")
	}
	if name, found := firstBad(c.SeccompProfiles, func(_, profile string) bool { return !json.Valid([]byte(profile)) }); found {
		return invalid("seccompProfiles", name, "JSON")
	}
	return nil
}

func firstBad[V any](m map[string]V, bad func(key string, value V) bool) (string, bool) {
	for _, key := range slices.Sorted(maps.Keys(m)) {
		if bad(key, m[key]) {
			return key, true
		}
	}
	return "", false
}

func isNumber(text string) bool {
	_, err := strconv.ParseUint(text, 10, 16)
	return err == nil
}

// engineName matches what an engine takes for a name, and not for a path or a mode.
var engineName = regexp.MustCompile(`^[a-zA-Z0-9][a-zA-Z0-9_.-]+$`)

var sizeName = regexp.MustCompile(`^(s[1-4]|[ml][1-3])$`)

// subPathAPI is the version from which a single entry of a volume can be mounted.
const subPathAPI = "1.45"

// lacks reports whether the engine is older than the given API version.
func (c *Config) lacks(version string) bool {
	return c.APIVersion != "" && versions.LessThan(c.APIVersion, version)
}
