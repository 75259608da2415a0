package docker

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/docker/docker/api/types/container"
	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge/internal/engine/layout"
	"github.com/podbridge/podbridge/internal/jsontext"
	"github.com/podbridge/podbridge/plan"
)

// Request is all that an engine is sent for one pod. Its fields hold secrets as they
// are. Its JSON is sorted and leaves out zero values, and neither that nor any fmt
// verb shows a secret.
type Request struct {
	// Containers are the sandbox, then the init containers, then the apps. The sandbox is started
	// and given the Files. The host has each of the others created and started in its turn.
	Containers []Container
	// Files are uploaded to the sandbox, where the volumes are writable: an engine
	// refuses an upload to a read-only mount.
	Files []File `json:",omitempty"`
	// Ephemeral are the containers that join the running pod.
	Ephemeral []Container `json:",omitempty"`
}

// Container is one container to create.
type Container struct {
	Name string
	// Create is the body of POST /containers/create, but for what is not known before
	// the pod has a place. dockerclient puts the image's user before a User that names
	// only a group, and fills in the addresses that JSON shows as $(status.podIP) or
	// $(status.hostIP). It also chooses the GPUs.
	Create      container.CreateRequest
	PullPolicy  v1.PullPolicy
	Credentials []Credential
	// NonRoot asks for a check that the image's user is a number other than 0.
	NonRoot bool
	// SecretArgs are the arguments that hold a secret. JSON and fmt redact them.
	SecretArgs []string

	revealed bool
}

// Credential is a login for the registry of a container's image.
type Credential struct {
	Username, Password plan.Text
}

// File is a file or a directory.
type File struct {
	// Path is the volume's name in the pod, then the path in the volume.
	Path string
	Dir  bool
	// Mode has the permission bits and the setgid and sticky bits, as chmod takes them.
	Mode     int32
	UID, GID int64
	Content  plan.Text

	revealed bool
}

// Reveal returns a copy whose JSON shows secrets. It shares the create bodies with r.
func (r *Request) Reveal() *Request {
	shown := &Request{Containers: slices.Clone(r.Containers), Files: slices.Clone(r.Files), Ephemeral: slices.Clone(r.Ephemeral)}
	for _, list := range [...][]Container{shown.Containers, shown.Ephemeral} {
		for i := range list {
			list[i].revealed = true
		}
	}
	for i := range shown.Files {
		shown.Files[i].revealed = true
	}
	return shown
}

// MarshalJSON returns the request with secrets redacted, unless it came from Reveal.
func (r Request) MarshalJSON() ([]byte, error) {
	type plain Request
	return jsontext.Marshal(plain(r))
}

// Format prints the request redacted, whatever the verb, and after Reveal too.
func (r Request) Format(f fmt.State, _ rune) {
	fmt.Fprintf(f, "{Containers:%v Files:%v}", slices.Concat(r.Containers, r.Ephemeral), r.Files)
}

// Format prints the redacted JSON, whatever the verb.
func (c Container) Format(f fmt.State, _ rune) {
	c.revealed = false
	jsontext.Format(f, c)
}

// MarshalJSON returns the container with secrets redacted.
func (c Container) MarshalJSON() ([]byte, error) {
	create := c.Create
	if create.Config != nil {
		create.Config = c.shown()
	}
	credentials := make([]map[string]string, len(c.Credentials))
	for i, login := range c.Credentials {
		credentials[i] = map[string]string{"Username": show(login.Username, c.revealed), "Password": show(login.Password, c.revealed)}
	}
	tree, err := jsontext.Tree(struct {
		Name        string
		Create      container.CreateRequest
		PullPolicy  v1.PullPolicy
		Credentials []map[string]string `json:",omitempty"`
		NonRoot     bool
	}{c.Name, create, c.PullPolicy, credentials, c.NonRoot})
	if err != nil {
		return nil, err
	}
	prune(tree)
	return jsontext.Marshal(tree)
}

// shown returns the config as people are shown it.
func (c *Container) shown() *container.Config {
	cfg, secret := *c.Create.Config, map[string]bool{}
	if !c.revealed {
		for _, arg := range c.SecretArgs {
			secret[arg] = true
		}
	}
	args := func(list []string) []string {
		list = slices.Clone(list)
		for i, arg := range list {
			list[i] = layout.ShowGaps(arg)
			if secret[arg] {
				list[i] = plan.Redacted
			}
		}
		return list
	}
	cfg.Entrypoint, cfg.Cmd, cfg.Env = args(cfg.Entrypoint), args(cfg.Cmd), slices.Clone(cfg.Env)
	secretEnv := layout.SecretNames(&cfg)
	for i, env := range cfg.Env {
		cfg.Env[i] = layout.ShowGaps(env)
		if name, _, _ := strings.Cut(env, "="); secretEnv[name] && !c.revealed {
			cfg.Env[i] = name + "=" + plan.Redacted
		}
	}
	return &cfg
}

// prune removes what an engine reads the same if it is absent: the create body has
// over a hundred fields, and most are zero.
func prune(tree map[string]any) {
	maps.DeleteFunc(tree, func(key string, value any) bool {
		switch key {
		case "Labels", "ExposedPorts", "Volumes", "Sysctls", "Options", "StopTimeout": // Here a zero says something.
			return value == nil
		case "ConsoleSize":
			return fmt.Sprint(value) == "[0 0]"
		}
		switch value := value.(type) {
		case map[string]any:
			prune(value)
			return len(value) == 0
		case []any:
			for _, item := range value {
				if object, ok := item.(map[string]any); ok {
					prune(object)
				}
			}
			return false
		}
		return value == nil || value == false || value == "" || value == json.Number("0")
	})
}

// Format prints the redacted JSON, whatever the verb.
func (f File) Format(state fmt.State, _ rune) {
	f.revealed = false
	jsontext.Format(state, f)
}

// MarshalJSON returns the file with its mode in octal and a secret content redacted.
// Bytes that are not text come as Base64 in place of Content.
func (f File) MarshalJSON() ([]byte, error) {
	shown := struct {
		Base64  []byte `json:",omitempty"`
		Content string `json:",omitempty"`
		Dir     bool   `json:",omitempty"`
		GID     int64  `json:",omitempty"`
		Mode    string
		Path    string
		UID     int64 `json:",omitempty"`
	}{nil, show(f.Content, f.revealed), f.Dir, f.GID, fmt.Sprintf("%04o", f.Mode), f.Path, f.UID}
	if !utf8.ValidString(shown.Content) {
		shown.Base64, shown.Content = []byte(shown.Content), ""
	}
	return jsontext.Marshal(shown)
}

func show(text plan.Text, revealed bool) string {
	if revealed {
		return text.Reveal()
	}
	return text.String()
}
