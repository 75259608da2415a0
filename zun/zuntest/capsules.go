package zuntest

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"time"
)

// A row is a capsule in Zun's database.
type row struct {
	Capsule
	id               int
	annotations      map[string]string
	created, updated time.Time
	reason           string
	sized            bool // create got as far as the scheduler
	hosted           bool
	networked        bool
	goneAt           time.Time
	deleteFailure    string
}

func (r *row) fail(reason string) {
	r.Status, r.reason, r.updated = "Error", reason, time.Now()
}

func (r *row) mounts(volumeID string) bool {
	return slices.ContainsFunc(r.Containers, func(c Container) bool {
		return slices.Contains(slices.Collect(maps.Values(c.Mounts)), volumeID)
	})
}

// find looks a capsule up by UUID or by name.
func (s *Server) find(ref string) (*row, answer) {
	if r := s.byUUID[ref]; r != nil {
		return r, answer{}
	}
	switch rows := s.byName[ref]; len(rows) {
	case 0:
		return nil, notFound(ref)
	case 1:
		return rows[0], answer{}
	}
	return nil, failure(http.StatusConflict, "conflict", "Multiple containers exist with same name. Please use the container uuid instead.")
}

func (s *Server) position(r *row) (int, bool) {
	return slices.BinarySearchFunc(s.rows, r.id, func(r *row, id int) int { return cmp.Compare(r.id, id) })
}

func (s *Server) destroy(r *row) {
	i, ok := s.position(r)
	if !ok {
		return
	}
	s.rows = slices.Delete(s.rows, i, i+1)
	delete(s.byUUID, r.UUID)
	s.byName[r.Name] = slices.DeleteFunc(s.byName[r.Name], func(other *row) bool { return other == r })
	if len(s.byName[r.Name]) == 0 {
		delete(s.byName, r.Name)
	}
}

func (s *Server) show(c call) answer {
	s.calls.Get++
	r, bad := s.find(c.PathValue("ref"))
	if r == nil {
		return bad
	}
	return answer{http.StatusOK, r.view(c)}
}

// list ignores every parameter but limit and marker, as Zun ignores filters.
func (s *Server) list(c call) answer {
	s.calls.List++
	query, limit, rows := c.URL.Query(), s.opts.PageSize, s.rows
	if query.Has("limit") {
		n, err := strconv.Atoi(query.Get("limit"))
		if err != nil || n <= 0 {
			return failure(http.StatusBadRequest, "invalid-value", "Limit must be positive.")
		}
		limit = min(limit, n)
	}
	if marker := query.Get("marker"); marker != "" {
		if s.byUUID[marker] == nil {
			return notFound(marker)
		}
		i, _ := s.position(s.byUUID[marker])
		rows = rows[i+1:]
	}
	rows = rows[:min(limit, len(rows))]
	views := make([]object, len(rows))
	for i, r := range rows {
		views[i] = r.view(c)
	}
	page := object{"capsules": views, "next": nil}
	if len(rows) == limit {
		page["next"] = fmt.Sprintf("%s/v1/capsules?sort_key=id&sort_dir=asc&limit=%d&marker=%s", origin(c.Request), limit, rows[limit-1].UUID)
	}
	return answer{http.StatusOK, page}
}

func (s *Server) delete(c call) answer {
	s.calls.Delete++
	r, bad := s.find(c.PathValue("ref"))
	switch {
	case r == nil:
		return bad
	case r.deleteFailure != "":
		r.fail(r.deleteFailure)
		r.deleteFailure = ""
	case !r.hosted:
		s.destroy(r)
	case !r.Deleting:
		r.Deleting, r.goneAt = true, time.Now().Add(s.opts.DeleteDelay)
		s.deleting = append(s.deleting, r)
	}
	return answer{status: http.StatusNoContent}
}

func (s *Server) quota(c call) answer {
	if c.PathValue("project") != ProjectID {
		return failure(http.StatusForbidden, "policy-not-authorized", "Policy doesn't allow quota:get to be performed.")
	}
	limits := map[string]int{"containers": 40, "cpu": 20, "memory": 50 << 10, "disk": 100}
	maps.Copy(limits, s.opts.Quota)
	return answer{http.StatusOK, limits}
}
