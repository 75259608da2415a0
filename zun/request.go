package zun

import (
	"encoding/json"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/plan"
)

// Request is the body of POST /v1/capsules. Gophercloud takes a template only as text,
// so the types are this package's own. Their fields stand in the order of their JSON keys.
type Request struct {
	Template Template `json:"template"`
	revealed bool
}

// Template describes a capsule.
type Template struct {
	AvailabilityZone string   `json:"availabilityZone,omitempty"`
	Kind             string   `json:"kind"`
	Metadata         Metadata `json:"metadata"`
	Spec             Spec     `json:"spec"`
}

// Metadata is stored with a capsule, and does not reach its containers.
type Metadata struct {
	Annotations map[string]string `json:"annotations,omitempty"`
	// Labels hold the pod's identity and its containers' names.
	Labels map[string]string `json:"labels,omitempty"`
	Name   string            `json:"name"`
}

// Spec is what a capsule runs.
type Spec struct {
	// Containers start one by one. The pod's sidecars come first.
	Containers     []Container      `json:"containers"`
	InitContainers []Container      `json:"initContainers,omitempty"`
	RestartPolicy  v1.RestartPolicy `json:"restartPolicy,omitempty"`
	Volumes        []Volume         `json:"volumes,omitempty"`
}

// Container is one container of a capsule.
type Container struct {
	// Args follow the image's ENTRYPOINT. Zun's "command" would do the same, so it is not used.
	Args            []plan.Text          `json:"args,omitempty"`
	Env             map[string]plan.Text `json:"env,omitempty"`
	Image           string               `json:"image"`
	ImagePullPolicy v1.PullPolicy        `json:"imagePullPolicy,omitempty"`
	// Name is for readers of the request: Zun replaces it.
	Name         string    `json:"name,omitempty"`
	Ports        []Port    `json:"ports,omitempty"`
	Resources    Resources `json:"resources,omitzero"`
	Stdin        bool      `json:"stdin,omitempty"`
	TTY          bool      `json:"tty,omitempty"`
	VolumeMounts []Mount   `json:"volumeMounts,omitempty"`
	WorkDir      string    `json:"workDir,omitempty"`
}

// Port is a port that a container declares.
type Port struct {
	ContainerPort int32       `json:"containerPort"`
	Protocol      v1.Protocol `json:"protocol,omitempty"`
}

// Resources has no limits, which Zun rejects.
type Resources struct {
	Requests Requests `json:"requests"`
}

// Requests is a container's size. Zero means none.
type Requests struct {
	// CPU is in cores. It is reserved and sets a weight, but is no cap.
	CPU float64 `json:"cpu,omitempty"`
	// MemoryMiB is reserved, and is a hard limit too.
	MemoryMiB int64 `json:"memory,omitempty"`
}

// Mount is a volume's place in a container. It is always writable.
type Mount struct {
	MountPath string `json:"mountPath"`
	Name      string `json:"name"`
}

// Volume is a Cinder volume, which some container must mount.
type Volume struct {
	Cinder Cinder `json:"cinder"`
	Name   string `json:"name"`
}

// Cinder names an existing volume by VolumeID, or asks for a new one by SizeGiB.
type Cinder struct {
	// AutoRemove deletes a new volume with its capsule.
	AutoRemove bool   `json:"autoRemove,omitempty"`
	SizeGiB    int64  `json:"size,omitempty"`
	VolumeID   string `json:"volumeID,omitempty"`
}

// CapsuleName returns the name of a pod's capsule or plain container.
func CapsuleName(id podbridge.Identity) string { return id.WorkloadName(63) }

// Reveal returns a copy whose JSON shows secret values, as it goes on the wire. Printed
// with fmt, the copy still hides them.
func (r *Request) Reveal() *Request {
	return &Request{Template: r.Template.copyWith(sameText), revealed: true}
}

// MarshalJSON returns the body, with secret values redacted unless the request came from
// [Request.Reveal].
func (r Request) MarshalJSON() ([]byte, error) {
	if r.revealed {
		r.Template = r.Template.copyWith(revealText)
	}
	type fields Request
	return json.Marshal(fields(r))
}

// copyWith returns a deep copy, in which each text has gone through convert.
func (t Template) copyWith(convert func(plan.Text) plan.Text) Template {
	t.Metadata.Labels = maps.Clone(t.Metadata.Labels)
	t.Metadata.Annotations = maps.Clone(t.Metadata.Annotations)
	t.Spec.Volumes = slices.Clone(t.Spec.Volumes)
	for _, list := range []*[]Container{&t.Spec.InitContainers, &t.Spec.Containers} {
		*list = slices.Clone(*list)
		for i := range *list {
			c := &(*list)[i]
			c.Args = convertList(c.Args, convert)
			c.Env = convertMap(c.Env, convert)
			c.Ports = slices.Clone(c.Ports)
			c.VolumeMounts = slices.Clone(c.VolumeMounts)
		}
	}
	return t
}

func sameText(t plan.Text) plan.Text   { return t }
func revealText(t plan.Text) plan.Text { return plan.PlainText(t.Reveal()) }

func convertList(texts []plan.Text, convert func(plan.Text) plan.Text) []plan.Text {
	texts = slices.Clone(texts)
	for i, text := range texts {
		texts[i] = convert(text)
	}
	return texts
}

func convertMap(texts map[string]plan.Text, convert func(plan.Text) plan.Text) map[string]plan.Text {
	texts = maps.Clone(texts)
	for name, text := range texts {
		texts[name] = convert(text)
	}
	return texts
}
