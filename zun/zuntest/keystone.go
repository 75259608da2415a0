package zuntest

import (
	"encoding/json"
	"net/http"
	"time"
)

// The one account that a [Server] knows. User and project are both in the
// domain named "Default", whose ID is "default".
const (
	Username    = "demo"
	UserID      = "5e1f0000000000000000000000000001"
	Password    = "zuntest-password"
	ProjectName = "pods"
	ProjectID   = "5e1f0000000000000000000000000002"
	Region      = "RegionOne"

	ApplicationCredentialID     = "5e1f0000000000000000000000000003"
	ApplicationCredentialName   = "kubelet"
	ApplicationCredentialSecret = "zuntest-application-secret"
)

const tokensPath = "/identity/v3/auth/tokens"

// Env returns the OS_* variables that lead a client to a [Server] at baseURL.
func Env(baseURL string) map[string]string {
	return map[string]string{
		"OS_AUTH_URL":            baseURL + "/identity/v3",
		"OS_USERNAME":            Username,
		"OS_PASSWORD":            Password,
		"OS_USER_DOMAIN_NAME":    "Default",
		"OS_PROJECT_NAME":        ProjectName,
		"OS_PROJECT_DOMAIN_NAME": "Default",
		"OS_REGION_NAME":         Region,
	}
}

// ExpireTokens ends every token issued so far.
func (s *Server) ExpireTokens() {
	defer s.lock()()
	clear(s.tokens)
}

// A named is how Keystone refers to a user or a project.
type named struct {
	ID, Name string
	Domain   struct{ ID, Name string }
}

func (n named) is(id, name string) bool {
	if n.ID != "" {
		return n.ID == id
	}
	return n.Name == name && (n.Domain.ID == "default" || n.Domain.Name == "Default")
}

type authRequest struct {
	Identity struct {
		Methods  []string
		Password struct {
			User struct {
				named
				Password string
			}
		}
		Token       struct{ ID string }
		Application struct {
			ID, Name, Secret string
			User             named
		} `json:"application_credential"`
	}
	Scope *struct{ Project named }
}

func (s *Server) accepts(a authRequest) bool {
	if len(a.Identity.Methods) != 1 {
		return false
	}
	scoped := a.Scope != nil && a.Scope.Project.is(ProjectID, ProjectName)
	switch a.Identity.Methods[0] {
	case "password":
		user := a.Identity.Password.User
		return scoped && user.is(UserID, Username) && user.Password == Password
	case "token":
		return scoped && s.tokens[a.Identity.Token.ID]
	case "application_credential":
		app := a.Identity.Application
		known := app.ID == ApplicationCredentialID || app.Name == ApplicationCredentialName && app.User.is(UserID, Username)
		return a.Scope == nil && known && app.Secret == ApplicationCredentialSecret
	}
	return false
}

func (s *Server) issueToken(w http.ResponseWriter, r *http.Request) {
	body, ok := readBody(w, r)
	if !ok {
		return
	}
	var req struct{ Auth authRequest }
	if json.Unmarshal(body, &req) != nil {
		keystoneFailure(http.StatusBadRequest, "Invalid JSON in request body.").write(w)
		return
	}
	token := ""
	unlock := s.lock()
	if s.accepts(req.Auth) {
		s.calls.Auth++
		token = "gAAAAA" + s.newUUID()
		s.tokens[token] = true
	}
	unlock()
	s.describeToken(w, r, token, http.StatusCreated)
}

func (s *Server) showToken(w http.ResponseWriter, r *http.Request) {
	token := r.Header.Get("X-Subject-Token")
	unlock := s.lock()
	if !s.tokens[token] || !s.tokens[r.Header.Get("X-Auth-Token")] {
		token = ""
	}
	unlock()
	s.describeToken(w, r, token, http.StatusOK)
}

func (s *Server) describeToken(w http.ResponseWriter, r *http.Request, token string, status int) {
	if token == "" {
		unauthorized().write(w)
		return
	}
	domain := object{"id": "default", "name": "Default"}
	endpoint := func(kind, region, path string) object {
		return object{"id": kind + region, "interface": kind, "region": region, "region_id": region, "url": origin(r) + path}
	}
	w.Header().Set("X-Subject-Token", token)
	answer{status, object{"token": object{
		"expires_at": time.Now().UTC().Add(time.Hour).Format("2006-01-02T15:04:05.000000Z"),
		"user":       object{"id": UserID, "name": Username, "domain": domain},
		"project":    object{"id": ProjectID, "name": ProjectName, "domain": domain},
		"catalog": []object{
			{"type": "identity", "name": "keystone", "endpoints": []object{endpoint("public", Region, "/identity")}},
			{"type": "block-storage", "name": "cinder", "endpoints": []object{endpoint("public", Region, cinderPath)}},
			{"type": "container", "name": "zun", "endpoints": []object{
				endpoint("admin", Region, "/not-served/v1"),
				endpoint("public", Region, s.opts.Prefix+"/v1"),
				endpoint("internal", Region, s.opts.Prefix),
				endpoint("public", "RegionTwo", "/not-served/v1"),
			}},
		},
	}}}.write(w)
}

func unauthorized() answer {
	return keystoneFailure(http.StatusUnauthorized, "The request you have made requires authentication.")
}

func keystoneFailure(status int, message string) answer {
	return answer{status, object{"error": object{"code": status, "title": http.StatusText(status), "message": message}}}
}
