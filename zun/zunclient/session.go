package zunclient

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack"
	"github.com/gophercloud/gophercloud/v2/openstack/identity/v3/tokens"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/internal/clientkit"
	"github.com/podbridge/podbridge/internal/httpx"
	"github.com/podbridge/podbridge/internal/retry"
	"github.com/podbridge/podbridge/internal/scrub"
)

// baseVersion is the first microversion at which a capsule shows its name and labels
// under those keys.
const baseVersion = "1.32"

// A session makes single, authenticated calls to Zun.
type session struct {
	cfg      *Config
	keystone *gophercloud.ServiceClient
	zun      *gophercloud.ProviderClient
	project  atomic.Pointer[project] // nil before the first sign-in
}

// A project is what Keystone told of the place where the workloads live.
type project struct {
	id       string
	endpoint string // ends in "/v1/"
	cinder   string // empty if the catalog has none
}

func newSession(cfg *Config) (*session, error) {
	identity, err := openstack.NewClient(cfg.Auth.IdentityEndpoint)
	if err != nil {
		return nil, invalid("Keystone's address (OS_AUTH_URL): %w", err)
	}
	// Signing in changes no workload, and a host without the lease may still read.
	identity.HTTPClient = http.Client{Transport: bounded{cfg.Transport}, CheckRedirect: httpx.NoRedirects}
	s := &session{cfg: cfg, zun: &gophercloud.ProviderClient{HTTPClient: *clientkit.NewHTTPClient(bounded{cfg.Transport})}}
	s.keystone, err = openstack.NewIdentityV3(identity, gophercloud.EndpointOpts{})
	if err != nil {
		return nil, invalid("Keystone's address (OS_AUTH_URL): %w", err)
	}
	s.zun.UseTokenLock()
	s.zun.UserAgent.Prepend("podbridge")
	s.zun.ReauthFunc = s.signIn
	return s, nil
}

// signIn gets a new token. Gophercloud runs one at a time, and shares the result.
func (s *session) signIn(ctx context.Context) error {
	const op = "zun: sign in to Keystone"
	auth := s.cfg.Auth
	result := tokens.Create(ctx, s.keystone, &auth)
	if result.Err != nil {
		return keystoneError(op, result.Err, s.scrub)
	}
	token, tokenErr := result.ExtractTokenID()
	catalog, catalogErr := result.ExtractServiceCatalog()
	scope, scopeErr := result.ExtractProject()
	if token == "" || cmp.Or(tokenErr, catalogErr, scopeErr) != nil {
		return podbridge.Errorf(podbridge.ErrTransient, "%s: the answer holds no token", op)
	}
	if scope == nil {
		return invalid("Keystone's token is for no project; set OS_PROJECT_ID or OS_PROJECT_NAME")
	}
	endpoint := cmp.Or(s.cfg.Endpoint, s.locate(ctx, catalog, "application-container"))
	if endpoint == "" {
		return invalid("Keystone's catalog has no %s endpoint of type container in region %q; check OS_REGION_NAME and OS_INTERFACE",
			cmp.Or(s.cfg.Interface, gophercloud.AvailabilityPublic), s.cfg.Region)
	}
	s.zun.SetToken(token)
	s.project.Store(&project{
		id:       scope.ID,
		endpoint: strings.TrimSuffix(strings.TrimSuffix(endpoint, "/"), "/v1") + "/v1/",
		cinder:   s.locate(ctx, catalog, "block-storage"),
	})
	return nil
}

// locate returns a service's endpoint in the catalog, or "" if it has none.
func (s *session) locate(ctx context.Context, catalog *tokens.ServiceCatalog, service string) string {
	// With no Version, this reads the catalog and calls nothing.
	opts := gophercloud.EndpointOpts{Region: s.cfg.Region, Availability: s.cfg.Interface}
	opts.ApplyDefaults(service)
	endpoint, _ := openstack.V3Endpoint(ctx, s.zun, catalog, opts)
	return endpoint
}

// open returns the project, after a first sign-in if need be.
func (s *session) open(ctx context.Context) (*project, error) {
	if s.project.Load() == nil {
		if err := s.zun.Reauthenticate(ctx, ""); err != nil {
			return nil, signInError(err)
		}
	}
	return s.project.Load(), nil
}

// A call is one request to Zun.
type call struct {
	op           string // for errors
	method, path string
	version      string // baseVersion if empty
	body         any
	scrub        func(string) string // takes the body's secrets out of a message
	extraTime    time.Duration       // for Zun to answer, beyond the usual timeout
}

// send makes the call once, but for a repeat with a new token, and returns the
// answer's body.
func (s *session) send(ctx context.Context, c call) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, s.timeout()+c.extraTime)
	defer cancel()
	project, err := s.open(ctx)
	if err != nil {
		return nil, err
	}
	c.op, c.version = "zun: "+c.op, cmp.Or(c.version, baseVersion)
	// The type goes into the version header, where Zun refuses gophercloud's own word.
	service := gophercloud.ServiceClient{ProviderClient: s.zun, Type: "container", Microversion: c.version}
	resp, err := service.Request(ctx, c.method, project.endpoint+c.path, &gophercloud.RequestOpts{ //nolint:bodyclose // ReadBody closes it, and gophercloud after an error.
		JSONBody:         c.body,
		MoreHeaders:      map[string]string{},
		OkCodes:          []int{http.StatusOK, http.StatusCreated, http.StatusAccepted, http.StatusNoContent},
		KeepResponseBody: true,
	})
	if err != nil {
		return nil, zunError(c, err, s.scrub)
	}
	return httpx.ReadBody(c.op, resp)
}

func (s *session) timeout() time.Duration { return retry.Timeout(s.cfg.Retry) }

// scrub takes the credentials out of a server's text.
func (s *session) scrub(text string) string {
	auth := &s.cfg.Auth
	return scrub.Text(text, auth.Password, auth.Passcode, auth.ApplicationCredentialSecret, auth.TokenID, s.zun.Token())
}

// volumeAttached asks Cinder whether a volume is attached, and can't be attached again.
func (s *session) volumeAttached(ctx context.Context, uuid string) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, s.timeout())
	defer cancel()
	project, err := s.open(ctx)
	if err != nil || project.cinder == "" {
		return false, err
	}
	var answer struct {
		Volume struct {
			Attachments []struct{}
			Multiattach bool
		}
	}
	service := gophercloud.ServiceClient{ProviderClient: s.zun, Endpoint: project.cinder}
	_, err = service.Get(ctx, service.ServiceURL("volumes", url.PathEscape(uuid)), &answer, nil) //nolint:bodyclose // Gophercloud closes it.
	var resp gophercloud.ErrUnexpectedResponseCode
	if errors.As(err, &resp) && bytes.Contains(resp.Body, []byte(`"itemNotFound"`)) {
		return false, podbridge.ErrNotFound
	}
	return len(answer.Volume.Attachments) > 0 && !answer.Volume.Multiattach, err
}

// bounded limits the bodies that gophercloud would read whole.
type bounded struct{ http.RoundTripper }

func (b bounded) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := b.RoundTripper.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	limit := int64(httpx.MaxBody)
	if resp.StatusCode >= http.StatusMultipleChoices {
		limit = 16 * httpx.MaxErrorBody // A 400 quotes the request three times.
	}
	resp.Body = httpx.Limit(resp.Body, limit)
	return resp, nil
}
