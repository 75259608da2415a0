package imagefacts

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"time"

	"github.com/distribution/reference"
	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	registryv1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/internal/httpx"
	"github.com/podbridge/podbridge/plan"
)

const (
	// tryTimeout bounds the questions to one endpoint with one login.
	tryTimeout = 20 * time.Second
	// maxAnswer is twice the size of manifest that the OCI specification has clients expect.
	maxAnswer = 8 << 20
)

// ask tries each endpoint, and each login at the image's own registry. Of the failures it
// returns one that may pass, if there is one, or else the last.
func (c *Client) ask(ctx context.Context, ref reference.Named, logins []plan.Credential, last plan.ImageFacts) (plan.ImageFacts, error) {
	origin, err := name.NewRegistry(reference.Domain(ref))
	if err != nil {
		return plan.ImageFacts{}, podbridge.Errorf(podbridge.ErrInvalid, "%w", err)
	}
	var failed error
	for _, at := range c.endpoints(origin) {
		tries := []authn.Authenticator{authn.Anonymous}
		if at.registry.Name() == origin.Name() && len(logins) > 0 {
			tries = nil
			for _, login := range logins {
				tries = append(tries, &authn.Basic{Username: login.Username.Reveal(), Password: login.Password.Reveal()})
			}
		}
		for _, login := range tries {
			facts, err := c.read(ctx, at, ref, login, last)
			if err == nil {
				return facts, nil
			}
			if podbridge.KindOf(failed) != podbridge.ErrTransient {
				failed = describe(at, err)
			}
		}
	}
	return plan.ImageFacts{}, failed
}

// read returns last if the name still has its digest. Registries that count pulls do not
// count that question.
func (c *Client) read(ctx context.Context, at endpoint, ref reference.Named, login authn.Authenticator, last plan.ImageFacts) (plan.ImageFacts, error) {
	ctx, cancel := context.WithTimeout(ctx, tryTimeout)
	defer cancel()
	puller, err := remote.NewPuller(
		remote.WithAuth(login),
		remote.WithTransport(guardedTransport{c.transport, at.plain}),
		remote.WithPlatform(registryv1.Platform{OS: "linux", Architecture: c.architecture}),
		// The caller tries again, with its own back-off.
		remote.WithRetryPredicate(func(error) bool { return false }),
		remote.WithRetryStatusCodes(),
	)
	if err != nil {
		return plan.ImageFacts{}, err
	}
	if last.Digest != "" {
		if head, err := puller.Head(ctx, at.locate(ref)); err == nil && head.Digest.String() == last.Digest {
			return last, nil
		}
	}
	descriptor, err := puller.Get(ctx, at.locate(ref))
	if err != nil {
		return plan.ImageFacts{}, err
	}
	image, err := descriptor.Image()
	if err != nil {
		return plan.ImageFacts{}, err
	}
	file, err := image.ConfigFile()
	if err != nil {
		return plan.ImageFacts{}, err
	}
	return plan.ImageFacts{Digest: descriptor.Digest.String(), User: file.Config.User, Entrypoint: file.Config.Entrypoint, Cmd: file.Config.Cmd}, nil
}

// describe leaves out what the server wrote. A pod can name any server as its registry,
// and a server can echo a login.
func describe(at endpoint, err error) error {
	host := at.registry.Name()
	var status *transport.Error
	if errors.As(err, &status) {
		return httpx.StatusError(host, status.StatusCode, nil, "")
	}
	var request *url.Error
	if errors.As(err, &request) {
		return httpx.TransportError(host, request.Err)
	}
	if errors.As(err, new(net.Error)) || errors.Is(err, io.ErrUnexpectedEOF) {
		return httpx.TransportError(host, err)
	}
	return podbridge.Errorf(podbridge.ErrInvalid, "%s: the answer is no image for Linux on this architecture", host)
}

// guardedTransport bounds answers, and keeps logins from going out in the clear: the
// library would fall back on HTTP for any private address. Docker does so only on loopback.
type guardedTransport struct {
	next  http.RoundTripper
	plain bool
}

func (t guardedTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	host := req.URL.Hostname()
	if req.URL.Scheme != "https" && !t.plain && host != "localhost" && !net.ParseIP(host).IsLoopback() {
		return nil, errors.New("plain HTTP needs an http:// URL in registryMirrors")
	}
	resp, err := t.next.RoundTrip(req)
	if err == nil {
		resp.Body = httpx.Limit(resp.Body, maxAnswer)
	}
	return resp, err
}
