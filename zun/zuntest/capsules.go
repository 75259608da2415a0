package zuntest

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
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
	return nil, ambiguous()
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
	return page(s, c, "capsules", s.rows, func(r *row) string { return r.UUID }, func(r *row) object { return r.view(c) })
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
		if r.networked {
			s.leaked = append(s.leaked, r.UUID)
		}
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
	return answer{http.StatusOK, s.limits()}
}

func (s *Server) limits() map[string]int {
	limits := map[string]int{"containers": 40, "cpu": 20, "memory": 50 << 10, "disk": 100}
	maps.Copy(limits, s.opts.Quota)
	return limits
}
