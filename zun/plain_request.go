package zun

import (
	"encoding/json"
	"maps"
	"slices"

	"github.com/podbridge/podbridge/plan"
)

// PlainRequest is what runs a pod as a plain container. A client stores the login,
// creates the container, uploads the files and then starts the container.
type PlainRequest struct {
	Container PlainContainer `json:"container"`
	// Login is the body of POST /v1/registries, under the key "registry".
	Login *Login `json:"login,omitempty"`
	// Uploads are in an order in which they can be made: each after any that it lies inside.
	Uploads  []Upload `json:"uploads,omitempty"`
	revealed bool
}

// PlainContainer is the body of POST /v1/containers at microversion 1.40. Its fields
// stand in the order of their JSON keys.
type PlainContainer struct {
	AvailabilityZone string `json:"availability_zone,omitempty"`
	// Command follows the Entrypoint. Zun takes either from the image if it is empty.
	Command []plan.Text `json:"command,omitempty"`
	// CPU is in cores. It is reserved and sets a weight, but is no cap.
	CPU         float64              `json:"cpu"`
	Entrypoint  []plan.Text          `json:"entrypoint,omitempty"`
	Environment map[string]plan.Text `json:"environment,omitempty"`
	Hostname    string               `json:"hostname,omitempty"`
	Image       string               `json:"image"`
	Interactive bool                 `json:"interactive,omitempty"`
	// Labels hold the pod's identity, and what a client needs to look after the container.
	Labels map[string]string `json:"labels"`
	// MemoryMiB is reserved, and is a hard limit too.
	MemoryMiB int64        `json:"memory"`
	Mounts    []PlainMount `json:"mounts,omitempty"`
	Name      string       `json:"name"`
	Nets      []Net        `json:"nets,omitempty"`
	// Registry is the name or UUID of a stored login.
	Registry       string        `json:"registry,omitempty"`
	RestartPolicy  RestartPolicy `json:"restart_policy"`
	SecurityGroups []string      `json:"security_groups,omitempty"`
	TTY            bool          `json:"tty,omitempty"`
	WorkDir        string        `json:"workdir,omitempty"`
}

// PlainMount is the place of an existing Cinder volume, or of one file. It is always writable.
type PlainMount struct {
	Destination string `json:"destination"`
	// Source is the volume's UUID, or the file's content in base64.
	Source string `json:"source"`
	// Type is empty for a volume, and "bind" for a file.
	Type string `json:"type,omitempty"`
}

// Net names a Neutron network, by name or UUID.
type Net struct {
	Network string `json:"network"`
}

// RestartPolicy says when Docker restarts a container by itself.
type RestartPolicy struct {
	// Name is "no", since the host does the restarts.
	Name string `json:"Name"`
}

// Login is a registry's credentials, which Zun stores apart from the container.
type Login struct {
	Domain   string    `json:"domain"`
	Name     string    `json:"name"`
	Password plan.Text `json:"password"`
	Username plan.Text `json:"username"`
}

// Upload is a directory or a file that stands for a mount, in the container's own file system.
type Upload struct {
	// Files have paths relative to Path. If Path is a file, the only one has the path ".".
	Files []File `json:"files,omitempty"`
	// Mode is the directory's permission bits.
	Mode int32  `json:"mode,omitempty"`
	Path string `json:"path"`
	// Volume is set if the directory holds all files of that volume, and may follow its changes.
	Volume string `json:"volume,omitempty"`
}

// IsFile reports whether the upload is a file, and not a directory.
func (u *Upload) IsFile() bool { return len(u.Files) == 1 && u.Files[0].Path == "." }

// File is one file of an [Upload].
type File struct {
	Content plan.Text `json:"content"`
	GID     int64     `json:"gid,omitempty"`
	Mode    int32     `json:"mode"`
	Path    string    `json:"path"`
	UID     int64     `json:"uid,omitempty"`
}

// Reveal returns a copy whose JSON shows secret values, as they go on the wire. Printed
// with fmt, the copy still hides them.
func (r *PlainRequest) Reveal() *PlainRequest {
	revealed := r.copyWith(sameText)
	revealed.revealed = true
	return &revealed
}

// MarshalJSON redacts secret values, unless the request came from [PlainRequest.Reveal].
func (r PlainRequest) MarshalJSON() ([]byte, error) {
	if r.revealed {
		r = r.copyWith(revealText)
	}
	type fields PlainRequest
	return json.Marshal(fields(r))
}

// copyWith returns a deep copy, in which each text has gone through convert.
func (r PlainRequest) copyWith(convert func(plan.Text) plan.Text) PlainRequest {
	c := &r.Container
	c.Command = convertList(c.Command, convert)
	c.Entrypoint = convertList(c.Entrypoint, convert)
	c.Environment = convertMap(c.Environment, convert)
	c.Labels = maps.Clone(c.Labels)
	c.Mounts = slices.Clone(c.Mounts)
	c.Nets = slices.Clone(c.Nets)
	c.SecurityGroups = slices.Clone(c.SecurityGroups)
	if r.Login != nil {
		login := *r.Login
		login.Username, login.Password = convert(login.Username), convert(login.Password)
		r.Login = &login
	}
	r.Uploads = slices.Clone(r.Uploads)
	for i := range r.Uploads {
		files := slices.Clone(r.Uploads[i].Files)
		for j := range files {
			files[j].Content = convert(files[j].Content)
		}
		r.Uploads[i].Files = files
	}
	return r
}
