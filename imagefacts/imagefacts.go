// Package imagefacts asks registries for what a kubelet's runtime reads from an image: its
// user, its entrypoint and its digest. It downloads no layer.
package imagefacts

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"net/http"
	"time"

	"github.com/distribution/reference"
	"golang.org/x/sync/singleflight"
	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/lru"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/internal/clientkit"
	"github.com/podbridge/podbridge/plan"
)

const (
	// tagLifetime is how long a tag is taken not to have moved, unless the pull policy is Always.
	tagLifetime = 10 * time.Minute
	cacheSize   = 4096
)

// Options holds a client's settings. The zero value works.
type Options struct {
	// Mirrors holds, by a registry's host or "*" for all others, the URLs that are asked in
	// its place, in order. To fall back on the registry, list its own URL too. Only that one
	// gets the pod's logins.
	Mirrors map[string][]string
	// Architecture picks the Linux image of a multi-platform index. The default is "amd64".
	Architecture string
}

// Client looks images up, and remembers the answers. It is safe for concurrent use.
type Client struct {
	mirrors      map[string][]endpoint
	architecture string
	transport    http.RoundTripper
	now          func() time.Time

	cache   *lru.Cache
	flights singleflight.Group
}

type cached struct {
	facts plan.ImageFacts
	at    time.Time
}

// New returns a client, or a podbridge.ErrInvalid error for a malformed mirror.
func New(opts Options) (*Client, error) {
	mirrors, err := parseMirrors(opts.Mirrors)
	if err != nil {
		return nil, err
	}
	return &Client{
		mirrors:      mirrors,
		architecture: cmp.Or(opts.Architecture, "amd64"),
		transport:    clientkit.NewTransport(nil),
		now:          time.Now,
		cache:        lru.New(cacheSize),
	}, nil
}

// LookUp returns the facts about a container's image, for which it tries each of the
// container's credentials. The caller must not change their slices.
//
// An error holds no secret, and has the Reason that a kubelet's pod would wait with:
// InvalidImageName or ErrImagePull. Its kind is podbridge.ErrTransient if the registry is
// away, podbridge.ErrNotFound or podbridge.ErrDenied if it said so, and else podbridge.ErrInvalid.
func (c *Client) LookUp(ctx context.Context, container *plan.Container) (plan.ImageFacts, error) {
	image, logins := container.Image.Value, container.Credentials
	ref, err := reference.ParseDockerRef(image)
	if err != nil {
		return plan.ImageFacts{}, failure(image, "InvalidImageName", podbridge.Errorf(podbridge.ErrInvalid, "%w", err))
	}
	key := cacheKey(ref, logins)
	value, known := c.cache.Get(key)
	last, _ := value.(cached)
	_, byDigest := ref.(reference.Digested)
	always := container.PullPolicy.Value == v1.PullAlways
	if known && !always && (byDigest || c.now().Sub(last.at) < tagLifetime) {
		return last.facts, nil
	}

	// Pods that start together share one look-up, which outlives any one of them.
	flight := c.flights.DoChan(key, func() (any, error) {
		facts, err := c.ask(context.WithoutCancel(ctx), ref, logins, last.facts)
		if err == nil {
			c.cache.Add(key, cached{facts, c.now()})
		}
		return facts, err
	})
	select {
	case <-ctx.Done():
		err = podbridge.Errorf(podbridge.ErrTransient, "%w", ctx.Err())
	case result := <-flight:
		if result.Err == nil {
			return result.Val.(plan.ImageFacts), nil
		}
		err = result.Err
	}
	// A kubelet runs an image that it has while the registry is away.
	if known && !always && podbridge.KindOf(err) == podbridge.ErrTransient {
		return last.facts, nil
	}
	return plan.ImageFacts{}, failure(image, "ErrImagePull", err)
}

// cacheKey includes the logins, so that a pod learns nothing by another's pull secret.
func cacheKey(ref reference.Named, logins []plan.Credential) string {
	hash := sha256.New()
	for _, login := range logins {
		fmt.Fprintf(hash, "%q%q", login.Username.Reveal(), login.Password.Reveal())
	}
	return fmt.Sprintf("%s %x", ref, hash.Sum(nil))
}

func failure(image, reason string, cause error) error {
	err := podbridge.Errorf(podbridge.KindOf(cause), "looking up the image %q: %w", image, cause)
	err.Reason = reason
	return err
}
