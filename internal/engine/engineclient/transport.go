package engineclient

import (
	"encoding/json"
	"errors"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/internal/httpx"
)

// A transport lies under Docker's client. It signs requests, bounds answers, and
// reports failures with their status and headers, which that client would drop.
type transport struct {
	base http.RoundTripper
	sign func(*http.Request) (*http.Request, error)
	// podman is set while the answers come from Podman's copy of Docker's API.
	podman atomic.Bool
}

// refusePodman is for calls that would put pods on the engine. Those that are there can still
// be read and deleted.
func (t *transport) refusePodman() error {
	if !t.podman.Load() {
		return nil
	}
	return podbridge.Errorf(podbridge.ErrUnsupported, "the engine is Podman, which ignores the labels and drivers of a container's volumes, "+
		"so Secret files would stay on its disk after their pod; use Docker Engine")
}

// A failure is a request that got no answer, or a failing one. Its text says
// little, since Docker's client replaces errors in which it finds certain words.
type failure struct {
	cause  error
	status int
	header http.Header
	// detail is the engine's message, which may quote secrets.
	detail string
}

func (f *failure) Error() string { return "status " + strconv.Itoa(f.status) }

func (t *transport) RoundTrip(r *http.Request) (*http.Response, error) {
	var err error
	if t.sign != nil {
		r, err = t.sign(r)
		if err != nil {
			return nil, &failure{cause: err}
		}
	}
	resp, err := t.base.RoundTrip(r)
	if err != nil {
		return nil, &failure{cause: err}
	}
	t.podman.Store(resp.Header.Get("Libpod-Api-Version") != "")
	switch {
	case resp.StatusCode >= http.StatusMultipleChoices && resp.StatusCode != http.StatusNotModified:
		return nil, &failure{status: resp.StatusCode, header: resp.Header, detail: message(httpx.ErrorBody(resp))}
	case resp.StatusCode != http.StatusSwitchingProtocols && !strings.HasSuffix(r.URL.Path, "/logs") && !strings.HasSuffix(r.URL.Path, "/events"):
		resp.Body = httpx.Limit(resp.Body, httpx.MaxBody)
	}
	return resp, nil
}

// message reads an error's body, which is JSON since API 1.24 and text before.
func message(body []byte) string {
	var answer struct{ Message string }
	if json.Unmarshal(body, &answer) == nil && answer.Message != "" {
		return answer.Message
	}
	return string(body)
}

// answered is the cause of an error for which the engine gave a status.
type answered int

func (a answered) Error() string { return http.StatusText(int(a)) }

func conflict(err error) bool { return errors.Is(err, answered(http.StatusConflict)) }

// outOfReach tells trouble on the way to the engine from the engine's own "no", which
// is often a 500.
func outOfReach(err error) bool {
	return podbridge.KindOf(err) == podbridge.ErrTransient && !errors.Is(err, answered(http.StatusInternalServerError))
}

// classify gives an error of Docker's client its kind, and takes secrets out of it.
func (e engine) classify(op string, err error) error {
	var f *failure
	ok := errors.As(err, &f)
	switch {
	case err == nil || !ok && podbridge.KindOf(err) != "":
		return err
	case !ok:
		return httpx.TransportError(op, err)
	case f.cause != nil:
		return httpx.TransportError(op, f.cause)
	}
	classified := httpx.StatusError(op, f.status, f.header, e.clean(f.detail))
	classified.Err = answered(f.status)
	switch {
	case f.status == http.StatusBadRequest && strings.HasPrefix(f.detail, "client version ") && e.forget():
		classified.Kind = podbridge.ErrTransient
	case strings.Contains(f.detail, "port is already allocated"), strings.Contains(f.detail, "address already in use"),
		strings.Contains(f.detail, "no space left on device"), strings.Contains(f.detail, "addresses on this network's address pools"):
		classified.Kind = podbridge.ErrNoCapacity
	}
	return classified
}
