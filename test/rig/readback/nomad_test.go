package readback

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"text/template"

	"github.com/hashicorp/nomad/api"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge/conformance"
	"github.com/podbridge/podbridge/nomad"
)

const mhzPerCore = 1000

func TestNomad(t *testing.T) {
	cfg := nomad.Config{MHzPerCore: mhzPerCore, AllowPrivileged: true, AllowVolumes: true}
	conformance.ReadBack(t, conformance.Adapt(nomad.Translate, cfg), readJob)
}

// An allocation is what a Nomad client makes of a request before it starts the tasks.
type allocation struct {
	req *nomad.Request
	// disk holds the rendered templates, as "/task/path", and env each task's environment.
	disk files
	env  map[string]map[string]string
}

func readJob(req *nomad.Request) (containers, error) {
	a := allocation{req, files{}, map[string]map[string]string{}}
	tasks := req.Job.TaskGroups[0].Tasks
	for _, task := range tasks {
		if err := a.prepare(task); err != nil {
			return nil, fmt.Errorf("task %s: %w", task.Name, err)
		}
	}
	// The setup task publishes each directory "first/NAME" as "volumes/NAME".
	for name, f := range maps.Clone(a.disk) {
		a.disk[strings.Replace(name, "/first/", "/volumes/", 1)] = f
	}
	all := containers{}
	for _, task := range tasks {
		c, err := a.container(task)
		if err != nil {
			return nil, fmt.Errorf("task %s: %w", task.Name, err)
		}
		all[task.Name] = c
	}
	return all, nil
}

var (
	variable = regexp.MustCompile(`\$\{[^}]+\}`)
	// An HCL template has escapes, string expressions and variables.
	hclPart = regexp.MustCompile(`\$\$\{|%%\{|\$\{"[^"]*"\}|\$\{[^}]+\}`)
)

// interpolate replaces the ${NAME} that Nomad knows, as it does in env and in paths.
func interpolate(text string, env map[string]string) string {
	return variable.ReplaceAllStringFunc(text, func(ref string) string {
		if value, set := env[ref[2:len(ref)-1]]; set {
			return value
		}
		return ref
	})
}

func (a allocation) prepare(task *api.Task) error {
	own := map[string]string{"NOMAD_ALLOC_ID": "alloc", "attr.unique.network.ip-address": conformance.HostIP}
	for key, value := range a.req.Job.Meta {
		own["NOMAD_META_"+key] = value
	}
	env := maps.Clone(own)
	for name, value := range task.Env {
		env[name] = interpolate(value, own)
	}
	for _, t := range task.Templates {
		if strings.HasSuffix(*t.DestPath, "/gate") {
			continue // It renders nothing, and only makes the task wait.
		}
		text, err := a.render(*t.EmbeddedTmpl, own)
		if err != nil {
			return err
		}
		mode, err := strconv.ParseInt(ptr.Deref(t.Perms, "0644"), 8, 32)
		if err != nil {
			return err
		}
		a.disk[path.Join("/", task.Name, interpolate(*t.DestPath, own))] = file(text, mode)
		for line := range strings.Lines(text) {
			if name, quoted, isVar := strings.Cut(line, "="); isVar && ptr.Deref(t.Envvars, false) {
				var value string
				if err := json.Unmarshal([]byte(quoted), &value); err != nil {
					return fmt.Errorf("the env line of %s: %w", name, err)
				}
				env[name] = value
			}
		}
	}
	a.env[task.Name] = env
	return nil
}

// render runs a template with those of consul-template's functions that the adapter uses.
func (a allocation) render(text string, env map[string]string) (string, error) {
	type item struct{ Value string }
	type service struct{ AllocID, Address string }
	t, err := template.New("").Funcs(template.FuncMap{
		"env":          func(name string) string { return env[name] },
		"nomadService": func(string) []service { return []service{{"alloc", conformance.PodIP}} },
		"nomadVar": func(at string) (map[string]item, error) {
			for _, v := range a.req.Variables {
				if v.Path == at {
					items := map[string]item{}
					for key, value := range v.Items {
						items[key] = item{value}
					}
					return items, nil
				}
			}
			return nil, errors.New("the task would wait for the Variable " + at)
		},
		"base64Decode": func(text string) (string, error) {
			data, err := base64.StdEncoding.DecodeString(text)
			return string(data), err
		},
		"toJSON": func(value any) (string, error) {
			data, err := json.Marshal(value)
			return string(data), err
		},
	}).Option("missingkey=error").Parse(text)
	if err != nil {
		return "", err
	}
	var out strings.Builder
	err = t.Execute(&out, nil)
	return out.String(), err
}

// dockerConfig is the part of the docker driver's config that is read back.
type dockerConfig struct {
	Entrypoint, Args []string
	WorkDir          string `json:"work_dir"`
	CPUHardLimit     bool   `json:"cpu_hard_limit"`
	MemoryHardLimit  int64  `json:"memory_hard_limit"`
	Mount            []struct{ Source, Target string }
}

func (a allocation) container(task *api.Task) (c conformance.Container, err error) {
	var cfg dockerConfig
	data, err := json.Marshal(task.Config)
	if err := errors.Join(err, json.Unmarshal(data, &cfg)); err != nil {
		return c, err
	}
	env := a.env[task.Name]
	hcl := func(text string) string {
		return hclPart.ReplaceAllStringFunc(text, func(part string) string {
			switch {
			case !strings.HasSuffix(part, "}"):
				return part[1:]
			case strings.HasPrefix(part, `${"`):
				return part[3 : len(part)-2]
			}
			return env[part[2:len(part)-1]]
		})
	}
	for _, words := range [][]string{cfg.Entrypoint, cfg.Args} {
		for i := range words {
			words[i] = hcl(words[i])
		}
	}
	seen := files{}
	for _, m := range cfg.Mount {
		seen.mount(hcl(m.Target), a.disk, path.Join("/", task.Name, hcl(m.Source)))
	}
	c = conformance.Container{Command: cfg.Entrypoint, Args: cfg.Args, Env: maps.Clone(env), Files: seen, WorkingDir: hcl(cfg.WorkDir)}
	maps.DeleteFunc(c.Env, func(name, _ string) bool {
		return strings.HasPrefix(name, "NOMAD_") || strings.HasPrefix(name, "attr.")
	})
	c.User, c.Group = userAndGroup(task.User)
	if cfg.CPUHardLimit {
		c.CPULimit = int64(*task.Resources.CPU) * 1000 / mhzPerCore
	}
	// Nomad has no way to set no limit, so one that is beyond any machine stands for none.
	const tebibyte = 1 << 40
	if limit := max(int64(*task.Resources.MemoryMB), int64(ptr.Deref(task.Resources.MemoryMaxMB, 0)), cfg.MemoryHardLimit) << 20; limit < 8*tebibyte {
		c.MemoryLimit = limit
	}
	return c, nil
}
