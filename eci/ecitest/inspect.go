package ecitest

import (
	"encoding/base64"
	"io/fs"
	"path"
	"regexp"
	"strings"
)

// Group is a copy of what the server knows of a container group.
type Group struct {
	ID, Name string
	// Status is ECI's word for its state, such as "Pending" or "Succeeded".
	Status string
	IP     string
	Tags   map[string]string
	// Params are the parameters that created it, less those of every request.
	Params map[string]string
	// Containers holds the init containers too, by name.
	Containers map[string]Container
}

// Container is what one container of a [Group] would be started with.
type Container struct {
	Image         string
	Command, Args []string
	Env           map[string]string
	// Files are the mounted config files, by their path in the container.
	Files map[string]File
	// State is "Waiting", "Running" or "Terminated".
	State string
}

// File is a file of a ConfigFileVolume.
type File struct {
	Content []byte
	Mode    fs.FileMode
}

// IDs lists the groups that match ref, or all if it is empty, oldest first.
// Unlike elsewhere, any number of groups may match.
func (s *Server) IDs(ref string) []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	groups := s.store.all
	if ref != "" {
		groups = s.store.matching(ref)
	}
	ids := make([]string, len(groups))
	for i, g := range groups {
		ids[i] = g.ContainerGroupID
	}
	return ids
}

// Created counts the groups that were ever made, deleted ones included.
func (s *Server) Created() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.store.last
}

// Group returns the one group that matches ref.
func (s *Server) Group(ref string) (Group, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	g, err := s.store.find(ref)
	if err != nil {
		return Group{}, err
	}
	p := decodeParams(g.form)
	out := Group{
		ID: g.ContainerGroupID, Name: g.ContainerGroupName, Status: g.Status, IP: g.IntranetIP,
		Tags: map[string]string{}, Params: p, Containers: map[string]Container{},
	}
	for _, t := range g.Tags {
		out.Tags[t.Key] = t.Value
	}
	for _, key := range p.containers() {
		c := s.process(p, key, g.IntranetIP)
		c.State = g.container(p[key+".Name"]).CurrentState.State
		out.Containers[p[key+".Name"]] = c
	}
	return out, nil
}

var reference = regexp.MustCompile(`\$\$|\$\([^)]*\)`)

func (s *Server) process(p params, key, ip string) Container {
	c := Container{
		Image: p[key+".Image"], Command: p.values(key + ".Command"), Args: p.values(key + ".Arg"),
		Env: map[string]string{}, Files: mountedFiles(p, key),
	}
	expand := func(text string) string {
		if !s.opts.Expand {
			return text
		}
		return reference.ReplaceAllStringFunc(text, func(match string) string {
			if match == "$$" {
				return "$"
			}
			if value, ok := c.Env[match[2:len(match)-1]]; ok {
				return value
			}
			return match
		})
	}
	for _, e := range p.items(key+".EnvironmentVar", ".Key") {
		value := expand(p[e+".Value"])
		if p[e+".FieldRef.FieldPath"] != "" {
			value = ip
		}
		c.Env[p[e+".Key"]] = value
	}
	for _, words := range [][]string{c.Command, c.Args} {
		for i := range words {
			words[i] = expand(words[i])
		}
	}
	return c
}

func mountedFiles(p params, container string) map[string]File {
	files := map[string]File{}
	for _, m := range p.items(container+".VolumeMount", ".MountPath") {
		for _, v := range p.items("Volume", ".Name") {
			if p[v+".Name"] != p[m+".Name"] {
				continue
			}
			for _, f := range p.items(v+".ConfigFileVolume.ConfigFileToPath", ".Path") {
				rest, ok := strings.CutPrefix(path.Join("/", p[f+".Path"]), path.Join("/", p[m+".SubPath"]))
				if !ok || p[m+".SubPath"] != "" && rest != "" && rest[0] != '/' {
					continue
				}
				content, _ := base64.StdEncoding.DecodeString(p[f+".Content"]) // the schema checked it
				mode := p.number(f+".Mode", p.number(v+".ConfigFileVolume.DefaultMode", 0o644))
				files[path.Join(p[m+".MountPath"], rest)] = File{content, fs.FileMode(mode)}
			}
		}
	}
	return files
}
