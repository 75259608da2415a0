package engineclient

import (
	"cmp"
	"crypto/tls"
	"net"
	"net/http"
	"net/url"
	"strings"

	"github.com/docker/docker/client"
	"github.com/docker/go-connections/sockets"
	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/docker"
	"github.com/podbridge/podbridge/internal/clientkit"
	"github.com/podbridge/podbridge/plan"
)

const hyperVersion = "1.23"

// Config sets up a Client. The fields without a comment are as in dockerclient.Config.
type Config struct {
	// Settings are those of Translate, and name the dialect.
	Settings  docker.Config
	Translate func(*plan.Plan, docker.Config) (*docker.Request, []podbridge.Finding, error)
	// Sign, if set, returns a signed copy of a request, and Secret is the key that it uses.
	Sign   func(*http.Request) (*http.Request, error)
	Secret string

	Cluster, Node, Host string
	TLS                 *tls.Config
	Capacity            v1.ResourceList
	Retry               backend.RetryPolicy
	Mutate              func(podbridge.Identity, *docker.Request) error
}

func (c *Config) hyperSh() bool { return c.Settings.Dialect == docker.HyperSh }

func (c *Config) pinnedVersion() string {
	if c.hyperSh() {
		return hyperVersion
	}
	return c.Settings.APIVersion
}

// An endpoint is where requests go.
type endpoint struct {
	// host is the address as Docker's client takes it, and url as net/http does.
	host      string
	url       url.URL
	transport *http.Transport
}

func (c *Config) endpoint() (endpoint, error) {
	host := c.Host
	end := endpoint{host: host, transport: clientkit.NewTransport(c.TLS.Clone())}
	scheme, address, _ := strings.Cut(host, "://")
	switch scheme {
	case "unix", "npipe":
		end.url, end.transport.Proxy = url.URL{Scheme: "http", Host: client.DummyHost}, nil
	case "tcp", "http", "https":
		parsed, err := url.Parse(host)
		if err != nil || parsed.User != nil || parsed.Hostname() == "" {
			return end, podbridge.Errorf(podbridge.ErrInvalid, "the engine's address is malformed, or holds a user name")
		}
		end.url = url.URL{Scheme: scheme, Host: parsed.Host, Path: parsed.Path}
		if scheme == "tcp" {
			end.url.Scheme, end.url.Host = c.tcpDefaults(parsed)
		}
		end.host = "tcp://" + end.url.Host + parsed.EscapedPath()
	default:
		address = ""
	}
	if address == "" {
		return end, podbridge.Errorf(podbridge.ErrInvalid, "the engine's address (Host, DOCKER_HOST) must have the form unix://, npipe://, tcp://, http:// or https://; for ssh, forward the socket")
	}
	if err := sockets.ConfigureTransport(end.transport, scheme, address); err != nil {
		return end, podbridge.Errorf(podbridge.ErrInvalid, "the engine's address: %w", err)
	}
	return end, nil
}

// tcpDefaults returns the scheme, host and port that a tcp:// address stands for.
func (c *Config) tcpDefaults(u *url.URL) (scheme, host string) {
	scheme, port := "http", "2375"
	switch {
	case c.hyperSh():
		scheme, port = "https", "443"
	case c.TLS != nil:
		scheme, port = "https", "2376"
	}
	return scheme, net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), port))
}
