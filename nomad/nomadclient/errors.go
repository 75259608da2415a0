package nomadclient

import (
	"errors"
	"net/http"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/internal/clientkit"
	"github.com/podbridge/podbridge/internal/httpx"
	"github.com/podbridge/podbridge/internal/scrub"
)

// errConflict is the cause of an error that says that someone else wrote first.
var errConflict = errors.New("conflict")

// permanent lists what Nomad says, with status 500, when trying again won't help.
var permanent = []struct {
	text string
	kind podbridge.Kind
}{
	{"Permission denied", podbridge.ErrDenied},
	{"ACL token", podbridge.ErrDenied},
	{"Unknown allocation", podbridge.ErrNotFound},
	{"EventBroker not configured", podbridge.ErrUnsupported},
	{"No path to region", podbridge.ErrInvalid},
	{"nonexistent namespace", podbridge.ErrInvalid},
	{"nonexistent node pool", podbridge.ErrInvalid},
	{"validation failed", podbridge.ErrInvalid},
	{"error in job mutator", podbridge.ErrInvalid},
	{"variables are limited", podbridge.ErrInvalid},
}

// failure reads and closes a failing answer.
func (c *conn) failure(r call, resp *http.Response) error {
	text := string(httpx.ErrorBody(resp))
	if resp.StatusCode == http.StatusConflict || strings.Contains(text, api.RegisterEnforceIndexErrPrefix) {
		// The body of a conflict is the Variable that is there, secrets and all.
		return podbridge.Errorf(podbridge.ErrInvalid, "%s: %w", r, errConflict)
	}
	detail := scrub.Text(text, c.secrets...)
	if r.scrub != nil {
		detail = r.scrub(detail)
	}
	err := httpx.StatusError(r.String(), resp.StatusCode, resp.Header, strings.Join(strings.Fields(detail), " "))
	if resp.StatusCode != http.StatusInternalServerError {
		return err
	}
	if r.path == "/v1/jobs" && r.body != nil && (strings.Contains(text, " error occurred:") || strings.Contains(text, " errors occurred:")) {
		err.Kind = podbridge.ErrInvalid
	}
	for _, p := range permanent {
		if strings.Contains(text, p.text) {
			err.Kind = p.kind
			break
		}
	}
	return err
}

// ignoreConflict returns err, or nil if someone else wrote first.
func ignoreConflict(err error) error {
	if errors.Is(err, errConflict) {
		return nil
	}
	return err
}

// waitFor returns an error of Create with which the pod stays Pending, and is tried again.
func waitFor(reason, format string, args ...any) error {
	return clientkit.Because(reason, podbridge.ErrTransient, format, args...)
}
