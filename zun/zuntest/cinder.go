package zuntest

import (
	"maps"
	"net/http"
	"slices"
)

const cinderPath = "/volume/v3/" + ProjectID

func (s *Server) volumeExists(id string) bool {
	return s.opts.Volumes == nil || slices.Contains(s.opts.Volumes, id)
}

func (s *Server) volumeAttached(id string) bool {
	return slices.ContainsFunc(s.rows, func(r *row) bool { return r.hosted && r.mounts(id) }) ||
		slices.ContainsFunc(s.plain, func(r *plainRow) bool { return r.hosted && slices.Contains(slices.Collect(maps.Values(r.Mounts)), id) })
}

// volumeUsable is Zun's check of a volume that is to be attached.
func (s *Server) volumeUsable(id string) (answer, bool) {
	switch {
	case !s.volumeExists(id):
		return failure(http.StatusNotFound, "volume-not-found", "Volume "+id+" could not be found."), false
	case s.volumeAttached(id):
		return failure(http.StatusBadRequest, "volume-in-use", "Volume "+id+" is still in use."), false
	}
	return answer{}, true
}

// showVolume is Cinder's own call.
func (s *Server) showVolume(c call) answer {
	id := c.PathValue("id")
	if !s.volumeExists(id) {
		return answer{http.StatusNotFound, object{"itemNotFound": object{"code": http.StatusNotFound, "message": "Volume " + id + " could not be found."}}}
	}
	attachments := []object{}
	if s.volumeAttached(id) {
		attachments = append(attachments, object{"volume_id": id})
	}
	return answer{http.StatusOK, object{"volume": object{"id": id, "attachments": attachments, "multiattach": false}}}
}
