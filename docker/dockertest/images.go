package dockertest

import (
	"encoding/json"
	"net/http"
	"strings"

	"github.com/distribution/reference"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/registry"
)

// Image is an image in the stand-in's registry.
type Image struct {
	Entrypoint []string
	Cmd        []string
	Env        []string
	User       string
	// Healthcheck is the image's HEALTHCHECK. It fills in what a container's leaves zero.
	Healthcheck *container.HealthConfig
	// Volumes are the paths of the image's VOLUME lines.
	Volumes []string
	// Username and Password, if set, are needed to pull the image.
	Username, Password string
	// Missing makes the registry deny that the image exists.
	Missing bool
	// PullError makes a pull fail half-way, after the status line said 200.
	PullError string
}

// SetImage puts an image in the registry. A name that was never set pulls as an
// image whose command is "sh".
func (s *Server) SetImage(name string, image Image) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.registry[imageKey(name)] = image
}

// Pulls returns how often a pull of the image was tried.
func (s *Server) Pulls(name string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.pulls[imageKey(name)]
}

// imageKey is the same for all spellings of a name, and empty for a malformed one.
func imageKey(name string) string {
	ref, err := reference.ParseDockerRef(name)
	if err != nil {
		return ""
	}
	return reference.FamiliarString(ref)
}

func imageID(name string) string { return "sha256:" + digest([]byte(imageKey(name))) }

func (s *Server) pull(c call) reply {
	name := c.query("fromImage")
	if tag := c.query("tag"); strings.Contains(tag, ":") {
		name += "@" + tag
	} else if tag != "" {
		name += ":" + tag
	}
	key := imageKey(name)
	if key == "" {
		return s.fail(http.StatusBadRequest, "invalid reference format")
	}
	s.pulls[key]++
	image, known := s.registry[key]
	if !known {
		image.Cmd = []string{"sh"}
	}
	auth, _ := registry.DecodeAuthConfig(c.Header.Get(registry.AuthHeader)) // an engine takes a bad header for none
	switch {
	case image.Missing, image.Username != "" && auth.Username == "":
		return s.fail(http.StatusNotFound, "pull access denied for %s, repository does not exist or may require 'docker login'", key)
	case image.Username != "" && (auth.Username != image.Username || auth.Password != image.Password):
		return s.fail(http.StatusInternalServerError, "unauthorized: incorrect username or password")
	}
	last := map[string]any{"error": image.PullError, "errorDetail": map[string]string{"message": image.PullError}}
	if image.PullError == "" {
		s.images[key] = image
		last = map[string]any{"status": "Status: Downloaded newer image for " + key}
	}
	return func(w http.ResponseWriter) {
		answer(http.StatusOK, map[string]string{"status": "Pulling from " + key})(w)
		_ = json.NewEncoder(w).Encode(last)
	}
}

func (s *Server) inspectImage(c call) reply {
	name, ok := strings.CutSuffix(c.PathValue("path"), "/json")
	image, present := s.images[imageKey(name)]
	if !ok || !present {
		return s.fail(http.StatusNotFound, "No such image: %s", name)
	}
	named, _ := reference.ParseNormalizedNamed(name) // The image was found by this name.
	return answer(http.StatusOK, map[string]any{
		"RepoDigests": []string{reference.FamiliarName(named) + "@sha256:" + digest([]byte(imageID(name)))},
		"Id":          imageID(name), "RepoTags": append([]string{imageKey(name)}, s.tags[imageID(name)]...), "Os": "linux", "Architecture": "amd64",
		"Config": map[string]any{"User": image.User, "Env": image.Env, "Entrypoint": image.Entrypoint, "Cmd": image.Cmd},
	})
}

// tagImage takes the image's ID. The new name is listed, but nothing is found by it.
func (s *Server) tagImage(c call) reply {
	id, _ := strings.CutSuffix(c.PathValue("path"), "/tag")
	for present := range s.images {
		if imageID(present) == id {
			s.tags[id] = append(s.tags[id], c.query("repo")+":"+c.query("tag"))
			return code(http.StatusCreated)
		}
	}
	return s.fail(http.StatusNotFound, "No such image: %s", id)
}
