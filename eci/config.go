package eci

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/distribution/reference"

	"github.com/podbridge/podbridge"
)

// Config is the operator's say on how pods become container groups. The zero value
// works: no spot instance, no public address, and the account's default network.
type Config struct {
	// VSwitches are up to 10 vSwitch IDs for ECI to choose from. With none, and with no
	// SecurityGroup, ECI uses the region's defaults, and creates them if need be.
	VSwitches     []string `json:"vSwitches,omitempty"`
	SecurityGroup string   `json:"securityGroup,omitempty"`
	ResourceGroup string   `json:"resourceGroup,omitempty"`
	// Tags go on every group, beside those that hold the pod's identity.
	Tags map[string]string `json:"tags,omitempty"`

	// GPUInstanceTypes maps an entry of a pod's nodeSelector, written "key=value", to the
	// instance type for a pod that asks for GPUs. A type may be a comma-separated list of
	// up to 5. If several entries match, the first in alphabetical order wins.
	GPUInstanceTypes map[string]string `json:"gpuInstanceTypes,omitempty"`
	// DefaultGPUInstanceType serves GPU pods that no annotation or entry gives a type.
	// Without it they are refused.
	DefaultGPUInstanceType string `json:"defaultGPUInstanceType,omitempty"`

	// HostPath says that the account is on ECI's allow list for hostPath volumes.
	HostPath bool `json:"hostPath,omitempty"`
	// InVPC says that the host can open connections to the groups' private addresses. It
	// then runs the readiness and startup probes that ECI can't, and forwards ports.
	InVPC bool `json:"inVPC,omitempty"`
	// Expansion says what ECI does with $(VAR) and $$.
	Expansion Expansion `json:"expansion,omitempty"`
	// LauncherImage names an image that was built from eci/launcher/Dockerfile, and that ECI can
	// pull without a pod's login. Without it, a pod that drops capabilities, forbids privilege
	// escalation or asks for seccomp is refused.
	LauncherImage string `json:"launcherImage,omitempty"`

	// AllowedAnnotations lists those annotations that pods may use though they give access to
	// something in the account, such as "k8s.aliyun.com/eci-ram-role-name". The others of that
	// kind choose a security group, vSwitch, public address, registry or image cache.
	AllowedAnnotations []string `json:"allowedAnnotations,omitempty"`
	// InlineVolumes lets a pod name any of the account's disks, NAS file systems and OSS
	// buckets itself. Without it, a pod gets them only through claims.
	InlineVolumes bool `json:"inlineVolumes,omitempty"`
	// DeniedAnnotations lists further annotations, such as "k8s.aliyun.com/eci-use-specs",
	// that pods may not use. A pod that has one is refused.
	DeniedAnnotations []string `json:"deniedAnnotations,omitempty"`
}

// Expansion says whether ECI expands $(VAR) and $$ in commands, args and env values, as
// a kubelet does. Its documentation does not say. The plan has expanded them once already.
type Expansion string

const (
	// ExpansionUnknown sends text as it is, with a finding where a second expansion
	// would change it.
	ExpansionUnknown Expansion = ""
	// ExpansionKubelet escapes text, so that ECI's expansion restores it.
	ExpansionKubelet Expansion = "kubelet"
	// ExpansionNone sends text as it is, and refuses a reference to the pod's IP
	// inside other text.
	ExpansionNone Expansion = "none"
)

// Validate returns a podbridge.ErrInvalid error that names the first wrong setting.
func (c Config) Validate() error {
	if problem := c.problem(); problem != "" {
		return podbridge.Errorf(podbridge.ErrInvalid, "eci: %s", problem)
	}
	return nil
}

func (c Config) problem() string {
	switch {
	case len(c.VSwitches) > maxVSwitches:
		return "vSwitches: ECI takes at most 10"
	case slices.ContainsFunc(c.VSwitches, func(id string) bool { return id == "" || strings.Contains(id, ",") }):
		return "vSwitches: each entry must be one ID"
	case c.Expansion != ExpansionUnknown && c.Expansion != ExpansionKubelet && c.Expansion != ExpansionNone:
		return `expansion: must be "kubelet", "none" or empty`
	case len(c.Tags) > maxOperatorTags:
		return "tags: at most 10 leave room for those of the pod's identity"
	case strings.Count(c.DefaultGPUInstanceType, ",") >= maxInstanceTypes:
		return "defaultGPUInstanceType: ECI takes at most 5 types"
	}
	for _, key := range sortedKeys(c.Tags) {
		if problem := tagProblem(key, c.Tags[key]); problem != "" {
			return "tags[" + key + "]: " + problem
		}
	}
	for _, entry := range sortedKeys(c.GPUInstanceTypes) {
		types := c.GPUInstanceTypes[entry]
		if !strings.Contains(entry, "=") || types == "" || strings.Count(types, ",") >= maxInstanceTypes {
			return "gpuInstanceTypes[" + entry + `]: must map "key=value" to between 1 and 5 types`
		}
	}
	if c.LauncherImage != "" {
		if _, err := reference.ParseNormalizedNamed(c.LauncherImage); err != nil {
			return "launcherImage: must be the name of an image"
		}
	}
	return cmp.Or(annotationsProblem("allowedAnnotations", c.AllowedAnnotations), annotationsProblem("deniedAnnotations", c.DeniedAnnotations))
}

func annotationsProblem(setting string, names []string) string {
	for _, name := range names {
		if !strings.HasPrefix(name, annotationPrefix) {
			return setting + ": " + name + " does not start with " + annotationPrefix
		}
	}
	return ""
}

func sortedKeys(m map[string]string) []string {
	if len(m) == 0 {
		return nil
	}
	return slices.Sorted(maps.Keys(m))
}
