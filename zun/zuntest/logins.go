package zuntest

import (
	"net/http"
	"slices"
)

// Login is a registry's credentials, as Zun stores them.
type Login struct {
	UUID, Name, Domain, Username, Password string
}

// maxPassword is the most bytes that fit Zun's column once they are encrypted.
const maxPassword = 127

var loginRule = fields(map[string]rule{
	"registry": fields(map[string]rule{"name": nameRule, "domain": text(1, 255, ``), "username": text(1, 255, ``), "password": anyText}, "domain"),
}, "registry")

// Logins returns a copy of every stored login, oldest first.
func (s *Server) Logins() []Login {
	defer s.lock()()
	return slices.Clone(s.logins)
}

func (s *Server) routeLogins(v1 string) {
	s.mux.Handle("POST "+v1+"registries", s.api(s.createLogin))
	s.mux.Handle("GET "+v1+"registries", s.api(s.listLogins))
	s.mux.Handle("DELETE "+v1+"registries/{ref}", s.api(s.deleteLogin))
}

func (s *Server) createLogin(c call) answer {
	var body struct{ Registry Login }
	if bad, ok := c.decode(loginRule, &body); !ok {
		return bad
	}
	if len(body.Registry.Password) > maxPassword {
		return serverError()
	}
	body.Registry.UUID = s.newUUID()
	s.logins = append(s.logins, body.Registry)
	return answer{http.StatusCreated, object{"registry": body.Registry.view()}}
}

func (l Login) view() object {
	return object{"uuid": l.UUID, "name": l.Name, "domain": l.Domain, "username": l.Username, "password": "***"}
}

func (s *Server) listLogins(c call) answer {
	name := c.URL.Query().Get("name")
	logins := slices.DeleteFunc(slices.Clone(s.logins), func(l Login) bool { return name != "" && l.Name != name })
	return page(s, c, "registries", logins, func(l Login) string { return l.UUID }, Login.view)
}

func (s *Server) findLogin(ref string) (*Login, answer) {
	found := slices.DeleteFunc(slices.Clone(s.logins), func(l Login) bool { return l.UUID != ref && l.Name != ref })
	switch len(found) {
	case 0:
		return nil, failure(http.StatusNotFound, "registry-not-found", "Registry "+ref+" could not be found.")
	case 1:
		return &found[0], answer{}
	}
	return nil, failure(http.StatusConflict, "conflict", "Multiple registries exist with same name. Please use the registry uuid instead.")
}

func (s *Server) deleteLogin(c call) answer {
	login, bad := s.findLogin(c.PathValue("ref"))
	if login == nil {
		return bad
	}
	if slices.ContainsFunc(s.plain, func(r *plainRow) bool { return r.Login == login.UUID }) {
		return failure(http.StatusConflict, "conflict", "Failed to delete registry "+login.UUID+" since it is in use.")
	}
	s.logins = slices.DeleteFunc(s.logins, func(l Login) bool { return l.UUID == login.UUID })
	return answer{status: http.StatusNoContent}
}
