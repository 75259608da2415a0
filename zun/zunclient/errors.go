package zunclient

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"

	"github.com/gophercloud/gophercloud/v2"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/httpx"
)

// Causes of errors.
var (
	// errAnswered is for an error that Zun itself sent, and not a gateway before it. Zun
	// has then finished with the request.
	errAnswered = errors.New("answered by Zun")
	// errConflict is for a name that several have, a login that is in use, or a container
	// whose state does not allow the call.
	errConflict = fmt.Errorf("%w: conflict", errAnswered)
	// errInternal is for a failure inside Zun or Docker, of which Zun hides the reason.
	errInternal = fmt.Errorf("%w: internal error", errAnswered)
	// errExecTimeout is for a command that ran for longer than Zun waits.
	errExecTimeout = fmt.Errorf("%w: the command timed out", errAnswered)
	// errTaken is for a name or a volume that another capsule holds. That may be a twin,
	// for the next try to find, or the volume's last pod on its way out.
	errTaken = fmt.Errorf("%w: taken", errAnswered)
)

// zunError sorts a failed call. Gophercloud's errors quote the whole answer, which may
// quote the request, so none of them stays in the chain.
func zunError(c call, err error, hideCredentials func(string) string) error {
	var signIn *gophercloud.ErrUnableToReauthenticate
	if errors.As(err, &signIn) {
		return signInError(signIn.ErrReauth)
	}
	var again *gophercloud.ErrErrorAfterReauthentication
	if errors.As(err, &again) {
		err = again.ErrOriginal
	}
	var resp gophercloud.ErrUnexpectedResponseCode
	if !errors.As(err, &resp) {
		return httpx.TransportError(c.op, err)
	}
	code, detail, fromZun := parseFailure(resp.Body)
	if strings.HasPrefix(detail, "Timeout on executing command") { // The rest quotes the command.
		return podbridge.Errorf(podbridge.ErrTransient, "%s: %w", c.op, errExecTimeout)
	}
	detail = hideCredentials(withoutEcho(detail))
	if c.scrub != nil {
		detail = c.scrub(detail)
	}
	e := httpx.StatusError(c.op, resp.Actual, resp.ResponseHeader, detail)
	kind, advice := classify(c, resp.Actual, code)
	e.Kind = kind
	if advice != "" {
		e.Message += " (" + advice + ")"
	}
	switch {
	case !fromZun:
	case code == "volume-in-use", code == "container-already-exists":
		e.Kind, e.Err = podbridge.ErrTransient, errTaken
	case code == "over-quota":
		e.Reason, e.Err = backend.ReasonQuotaExceeded, errAnswered
	case resp.Actual == http.StatusConflict:
		e.Err = errConflict
	case resp.Actual == http.StatusInternalServerError:
		e.Err = errInternal
	default:
		e.Err = errAnswered
	}
	return e
}

// forbidden reports whether Zun's own policy denied a call.
func forbidden(err error) bool {
	return podbridge.KindOf(err) == podbridge.ErrDenied && errors.Is(err, errAnswered)
}

func classify(c call, status int, code string) (kind podbridge.Kind, advice string) {
	switch {
	case status == http.StatusUnauthorized:
		return podbridge.ErrTransient, "Zun rejected a token that Keystone had just issued"
	case status == http.StatusNotAcceptable:
		return podbridge.ErrUnsupported, "this takes Zun's API version " + c.version + " or later"
	case code == "no-interactive-flag":
		return podbridge.ErrUnsupported, "Zun attaches only to a container that has stdin: true"
	case code == "over-quota":
		return podbridge.ErrNoCapacity, ""
	case status == http.StatusConflict && c.method == http.MethodPost && strings.HasPrefix(c.path, "containers/"):
		return podbridge.ErrTransient, "" // The container's state will change.
	case code == "registry-not-found" && c.method == http.MethodPost:
		return podbridge.ErrTransient, "" // The next try stores the login again.
	case status != http.StatusNotFound && status != http.StatusGone:
		return httpx.KindOfStatus(status), ""
	case !strings.HasSuffix(code, "-not-found"):
		// It says nothing of the workload, which must not be taken for gone.
		return podbridge.ErrTransient, "the answer is not about a capsule or container; check Zun's endpoint"
	case c.method == http.MethodPost && code != "container-not-found":
		return podbridge.ErrInvalid, ""
	}
	return podbridge.ErrNotFound, ""
}

// parseFailure reads Zun's error document. Any other body is left out of errors.
func parseFailure(body []byte) (code, detail string, ok bool) {
	var doc struct {
		Errors []struct{ Code, Detail string }
	}
	if json.Unmarshal(body, &doc) != nil || len(doc.Errors) == 0 {
		return "", "", false
	}
	// A failure on the compute host comes with Python's traceback.
	detail, _, _ = strings.Cut(doc.Errors[0].Detail, "Traceback (most recent call last):")
	return strings.TrimPrefix(doc.Errors[0].Code, "container."), strings.TrimSpace(detail), true
}

var (
	echoStart = regexp.MustCompile(`\.?\s*Value: `)
	// violation matches the parts of a validation message that quote nothing of the request.
	violation = regexp.MustCompile(`(is too (?:short|long)|is (?:less|greater) than the m(?:in|ax)imum of [0-9.]+)?\n\nFailed validating '(\w+)' in schema`)
)

// withoutEcho cuts the offending value out of a validation message. Zun quotes it as
// Python does, so a search for the secrets as they were sent could miss them.
func withoutEcho(detail string) string {
	at := echoStart.FindStringIndex(detail)
	if at == nil {
		return detail
	}
	why := violation.FindStringSubmatch(detail)
	switch {
	case why == nil:
		return detail[:at[0]]
	case why[1] == "":
		return detail[:at[0]] + ": the value breaks the schema's rule '" + why[2] + "'"
	default:
		return detail[:at[0]] + ": the value " + why[1]
	}
}

func keystoneError(op string, err error, hideCredentials func(string) string) error {
	var resp gophercloud.ErrUnexpectedResponseCode
	if !errors.As(err, &resp) {
		return httpx.TransportError(op, err)
	}
	var doc struct{ Error struct{ Message string } }
	_ = json.Unmarshal(resp.Body, &doc) // Any other body is left out.
	e := httpx.StatusError(op, resp.Actual, resp.ResponseHeader, hideCredentials(doc.Error.Message))
	if e.Kind == podbridge.ErrNotFound { // This must not read as a pod that is gone.
		e.Kind, e.Message = podbridge.ErrDenied, e.Message+" (check OS_AUTH_URL and the credentials)"
	}
	return e
}

// signInError gives a kind to the end of a wait for another call's sign-in.
func signInError(err error) error {
	if podbridge.KindOf(err) != "" {
		return err
	}
	return httpx.TransportError("zun: sign in to Keystone", err)
}
