package dockertest

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"

	"github.com/distribution/reference"
	"github.com/docker/docker/api/types/container"
	imagetypes "github.com/docker/docker/api/types/image"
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
	// Size is how much of the disk the image takes once it is pulled.
	Size int64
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

func (s *Server) listImages(call) reply {
	list := []imagetypes.Summary{}
	for key, image := range s.images {
		id := imageID(key)
		list = append(list, imagetypes.Summary{ID: id, RepoTags: s.tagsOf(key), RepoDigests: []string{}, Labels: map[string]string{}, Size: image.Size})
	}
	return answer(http.StatusOK, list)
}

// tagsOf leaves out a name by digest, as an engine does.
func (s *Server) tagsOf(key string) []string {
	return slices.DeleteFunc(append([]string{key}, s.tags[imageID(key)]...), func(name string) bool { return strings.Contains(name, "@") })
}

// removeImage takes the image's ID. Force overrides further tags and containers that don't run.
func (s *Server) removeImage(c call) reply {
	id, force := c.PathValue("path"), c.flag("force")
	for _, b := range s.containers {
		if b.imageID == id && (!force || b.status == container.StateRunning) {
			return s.fail(http.StatusConflict, "conflict: unable to delete %s - image is being used by container %s", id, b.id)
		}
	}
	if len(s.tags[id]) > 0 && !force {
		return s.fail(http.StatusConflict, "conflict: unable to delete %s (must be forced) - image is referenced in multiple repositories", id)
	}
	for key := range s.images {
		if imageID(key) == id {
			delete(s.images, key)
			delete(s.tags, id)
			return answer(http.StatusOK, []imagetypes.DeleteResponse{{Deleted: id}})
		}
	}
	return s.fail(http.StatusNotFound, "No such image: %s", id)
}

// freeSpace is what the images leave of three quarters of the disk.
func (s *Server) freeSpace() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	free := int64(DiskSize * 3 / 4)
	for _, image := range s.images {
		free -= image.Size
	}
	return max(0, free)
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
		"Id":          imageID(name), "RepoTags": s.tagsOf(imageKey(name)), "Os": "linux", "Architecture": "amd64",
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
