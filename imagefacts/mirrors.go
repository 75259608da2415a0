package imagefacts

import (
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/distribution/reference"
	"github.com/google/go-containerregistry/pkg/name"

	"github.com/podbridge/podbridge"
)

const anyRegistry = "*"

// An endpoint is a server that answers for a registry.
type endpoint struct {
	registry name.Registry
	// prefix comes before a repository's path.
	prefix string
	// plain is set if the operator has allowed HTTP.
	plain bool
}

func parseMirrors(settings map[string][]string) (map[string][]endpoint, error) {
	mirrors := map[string][]endpoint{}
	for _, host := range slices.Sorted(maps.Keys(settings)) {
		key := anyRegistry
		if host != anyRegistry {
			registry, err := name.NewRegistry(host, name.StrictValidation)
			if err != nil {
				return nil, podbridge.Errorf(podbridge.ErrInvalid, "registryMirrors: a key must be a registry's host, with its port if it has one, or *")
			}
			key = registry.Name()
		}
		for i, address := range settings[host] {
			mirror, ok := parseMirror(address)
			if !ok {
				return nil, podbridge.Errorf(podbridge.ErrInvalid, "registryMirrors[%s][%d]: the form is http[s]://HOST[:PORT][/PREFIX], with no login", host, i)
			}
			mirrors[key] = append(mirrors[key], mirror)
		}
	}
	return mirrors, nil
}

func parseMirror(address string) (endpoint, bool) {
	u, err := url.Parse(address)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.User != nil || u.RawQuery != "" {
		return endpoint{}, false
	}
	mirror := endpoint{prefix: strings.Trim(u.Path, "/"), plain: u.Scheme == "http"}
	options := []name.Option{name.StrictValidation}
	if mirror.plain {
		options = append(options, name.Insecure)
	}
	mirror.registry, err = name.NewRegistry(u.Host, options...)
	return mirror, err == nil
}

// endpoints returns the servers to ask about a registry's images.
func (c *Client) endpoints(origin name.Registry) []endpoint {
	for _, key := range []string{origin.Name(), anyRegistry} {
		if mirrors := c.mirrors[key]; len(mirrors) > 0 {
			return mirrors
		}
	}
	return []endpoint{{registry: origin}}
}

// locate returns an image's name at the endpoint.
func (e endpoint) locate(ref reference.Named) name.Reference {
	repository := e.registry.Repo(e.prefix, reference.Path(ref))
	if digested, ok := ref.(reference.Digested); ok {
		return repository.Digest(digested.Digest().String())
	}
	return repository.Tag(ref.(reference.Tagged).Tag()) // ParseDockerRef gives one or the other.
}
