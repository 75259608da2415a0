package zuntest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"
	"unicode/utf8"
)

// template is the part of a create request that has an effect.
type template struct {
	AvailabilityZone string
	Metadata         struct {
		Name                string
		Labels, Annotations map[string]string
	}
	Spec struct {
		RestartPolicy              string
		InitContainers, Containers []containerSpec
		Volumes                    []struct {
			Name   string
			Cinder struct {
				VolumeID string
				Size     int
			}
		}
	}
}

type containerSpec struct {
	Name, Image, WorkDir string
	Command, Args        []string
	Env                  map[string]string
	Stdin, TTY           bool
	Resources            struct {
		Requests struct {
			CPU    float64
			Memory int
		}
	}
	Ports        []struct{ ContainerPort int }
	VolumeMounts []struct{ Name, MountPath string }
}

// create takes Zun's steps in Zun's order, since that order decides what a
// failure leaves behind.
func (s *Server) create(c call) answer {
	s.calls.Create++
	t, bad := parseTemplate(c)
	if t == nil {
		return bad
	}
	if s.opts.MaxMinorVersion < 34 {
		t.Spec.InitContainers = nil
	}
	r := &row{created: time.Now(), Capsule: Capsule{UUID: s.newUUID(), Status: "Creating", Zone: t.AvailabilityZone}}
	r.id = s.serial
	s.rows = append(s.rows, r)
	s.byUUID[r.UUID] = r

	name := t.Metadata.Name
	if s.opts.UniqueNames && len(s.byName[name]) > 0 {
		return nameTaken(name)
	}
	r.Name, r.Labels, r.annotations = name, t.Metadata.Labels, t.Metadata.Annotations
	r.RestartPolicy = cmp.Or(t.Spec.RestartPolicy, "Always")
	if name != "" {
		s.byName[name] = append(s.byName[name], r)
	}
	if s.breaks > 0 {
		s.breaks--
		return serverError()
	}
	specs := slices.Concat(t.Spec.InitContainers, t.Spec.Containers)
	for i, spec := range specs {
		if !s.addContainer(r, spec, i < len(t.Spec.InitContainers)) {
			return serverError()
		}
	}
	if bad, ok := s.attach(r, t, specs); !ok {
		s.destroy(r)
		return bad
	}
	r.sized = true
	if s.full {
		r.fail(reasonNoHost)
		return answer{http.StatusAccepted, r.view(c)}
	}
	r.hosted = true
	created := r.view(c)
	if !s.opts.Manual {
		s.runThrough(r)
	}
	return answer{http.StatusAccepted, created}
}

func parseTemplate(c call) (*template, answer) {
	if kind, _, _ := strings.Cut(c.Header.Get("Content-Type"), ";"); kind != "application/json" {
		return nil, failure(http.StatusNotAcceptable, "", "")
	}
	var body object
	if json.Unmarshal(c.body, &body) != nil {
		return nil, failure(http.StatusBadRequest, "", "")
	}
	if encoded, ok := body["template"].(string); ok {
		var decoded any
		if json.Unmarshal([]byte(encoded), &decoded) != nil {
			return nil, serverError()
		}
		body["template"] = decoded
	}
	if err := fields(map[string]rule{"template": templateRule}, "template")("body", body); err != nil {
		return nil, failure(http.StatusBadRequest, "schema-validation-error", err.Error())
	}
	var t template
	valid, _ := json.Marshal(body["template"]) // It came from JSON.
	if json.Unmarshal(valid, &t) != nil || len(t.Spec.Containers) == 0 {
		return nil, serverError()
	}
	for _, v := range t.Spec.Volumes {
		if (v.Cinder.VolumeID == "") == (v.Cinder.Size == 0) {
			return nil, serverError()
		}
	}
	return &t, answer{}
}

// addContainer reports whether the container fits Zun's columns in MySQL.
func (s *Server) addContainer(r *row, spec containerSpec, init bool) bool {
	c := Container{
		Name: spec.Name, Init: init, Image: spec.Image, Status: "Creating",
		Args: slices.Concat(spec.Command, spec.Args), Env: spec.Env, WorkDir: spec.WorkDir,
		CPU: spec.Resources.Requests.CPU, MemoryMiB: spec.Resources.Requests.Memory,
		uuid: s.newUUID(), stdin: spec.Stdin, tty: spec.TTY,
	}
	c.generatedName = fmt.Sprintf("capsule-%s-omicron-%d", cmp.Or(r.Name, r.UUID), 10+s.serial%15)
	for _, p := range spec.Ports {
		c.ports = append(c.ports, p.ContainerPort)
	}
	var env []string
	for name, value := range c.Env {
		env = append(env, name, value)
	}
	if len(c.generatedName) > 255 || utf8.RuneCountInString(c.WorkDir) > 255 || !fitsText(c.Args) || !fitsText(env) {
		return false
	}
	r.Containers = append(r.Containers, c)
	return true
}

// fitsText reports whether the strings fit a TEXT column, in a list or an
// object as Python writes one.
func fitsText(values []string) bool {
	n := 0
	for _, v := range values {
		n += len(`"", `)
		for _, r := range v {
			switch {
			case strings.ContainsRune("\"\\\n\r\t\b\f", r):
				n += 2
			case r >= ' ' && r <= '~':
				n++
			case r <= 0xffff:
				n += 6
			default:
				n += 12
			}
		}
	}
	return n <= 65535
}

func (s *Server) attach(r *row, t *template, specs []containerSpec) (answer, bool) {
	for _, v := range t.Spec.Volumes {
		id := v.Cinder.VolumeID
		if id == "" {
			id = s.newUUID()
		} else if bad, ok := s.volumeUsable(id); !ok {
			return bad, false
		}
		for i, spec := range specs {
			for _, m := range spec.VolumeMounts {
				if m.Name == v.Name {
					r.Containers[i].mount(m.MountPath, id, s.opts.Docker)
				}
			}
		}
		if !r.mounts(id) {
			return failure(http.StatusBadRequest, "invalid", "volume mount parameters is invalid."), false
		}
	}
	return answer{}, true
}
