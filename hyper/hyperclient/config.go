package hyperclient

import (
	"cmp"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/docker/docker/client"
	"github.com/docker/go-connections/sockets"
	"github.com/docker/go-connections/tlsconfig"
	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/hyper"
	"github.com/podbridge/podbridge/internal/clientkit"
	"github.com/podbridge/podbridge/internal/jsontext"
	"github.com/podbridge/podbridge/internal/scrub"
)

const hyperVersion = "1.23"

// Config sets up a Client.
type Config struct {
	// Translate holds the settings of translation, the dialect among them. Its
	// APIVersion, if set, is spoken without negotiation.
	Translate hyper.Config
	// Cluster and Node say whose pods the client sees.
	Cluster, Node string

	// Host is the engine's address: unix://path, npipe://path, tcp://host:port, or an
	// http or https URL. Docker needs it. Hyper.sh's default is https://REGION.hyper.sh.
	Host string
	// TLS, if set, is used for an https Host, and makes a tcp one https.
	TLS *tls.Config `json:"-"`
	// AccessKey, SecretKey and Region are those of a Hyper.sh account. The default
	// region is us-west-1.
	AccessKey, SecretKey, Region string

	// Capacity replaces what the engine reports, resource by resource.
	Capacity v1.ResourceList
	// RestartDelay is the first pause in the back-off of the restarts that Advance makes,
	// which are those that a pod does not leave to the host. As on a kubelet, the first
	// restart comes at once, and the pause doubles up to 30 times this. The default is 10 s.
	RestartDelay time.Duration
	Retry        backend.RetryPolicy
	// Mutate, if set, may change each request before it is sent, in Create and in Update.
	// It may add labels and mounts. To change the containers' names or order, or a label that
	// podbridge gave a container or a volume, is an error.
	Mutate func(podbridge.Identity, *hyper.Request) error `json:"-"`
}

// MarshalJSON leaves the secret key out.
func (c Config) MarshalJSON() ([]byte, error) {
	type plain Config
	if c.SecretKey != "" {
		c.SecretKey = scrub.Redacted
	}
	return json.Marshal(plain(c))
}

// Format prints the settings without the secret key, whatever the verb.
func (c Config) Format(f fmt.State, _ rune) { jsontext.Format(f, c) }

func (c *Config) hyperSh() bool { return c.Translate.Dialect == hyper.HyperSh }

func (c *Config) pinnedVersion() string {
	if c.hyperSh() {
		return hyperVersion
	}
	return c.Translate.APIVersion
}

// ConfigFromEnv returns the settings for a Docker Engine, from the variables that
// the docker command reads (DOCKER_HOST, DOCKER_API_VERSION, DOCKER_CERT_PATH,
// DOCKER_TLS_VERIFY), PODBRIDGE_DOCKER_SANDBOX_IMAGE and PODBRIDGE_DOCKER_NETWORK.
// Without DOCKER_HOST it names the local engine. The certificate of an engine that
// is reached over TLS is always verified.
func ConfigFromEnv(getenv func(string) string) (Config, error) {
	cfg := Config{
		Host: cmp.Or(getenv(client.EnvOverrideHost), client.DefaultDockerHost),
		Translate: hyper.Config{
			APIVersion:   strings.TrimPrefix(getenv(client.EnvOverrideAPIVersion), "v"),
			SandboxImage: getenv("PODBRIDGE_DOCKER_SANDBOX_IMAGE"),
			Network:      getenv("PODBRIDGE_DOCKER_NETWORK"),
		},
	}
	dir := getenv(client.EnvOverrideCertPath)
	if dir == "" && getenv(client.EnvTLSVerify) != "" {
		dir = cmp.Or(getenv("DOCKER_CONFIG"), filepath.Join(getenv("HOME"), ".docker"))
	}
	if dir == "" {
		return cfg, nil
	}
	options := tlsconfig.Options{CAFile: filepath.Join(dir, "ca.pem"), ExclusiveRootPools: true}
	if _, err := os.Stat(filepath.Join(dir, "cert.pem")); err == nil {
		options.CertFile, options.KeyFile = filepath.Join(dir, "cert.pem"), filepath.Join(dir, "key.pem")
	}
	var err error
	cfg.TLS, err = tlsconfig.Client(options)
	if err != nil {
		return Config{}, podbridge.Errorf(podbridge.ErrInvalid, "%s: %w", client.EnvOverrideCertPath, err)
	}
	return cfg, nil
}

// HyperShConfigFromEnv returns the settings for Hyper.sh, from HYPERSH_ACCESS_KEY,
// HYPERSH_SECRET_KEY, HYPERSH_REGION, HYPERSH_INSTANCE_TYPE and HYPERSH_HOST.
func HyperShConfigFromEnv(getenv func(string) string) (Config, error) {
	cfg := Config{
		Translate: hyper.Config{Dialect: hyper.HyperSh, DefaultSize: getenv("HYPERSH_INSTANCE_TYPE")},
		Host:      getenv("HYPERSH_HOST"),
		AccessKey: getenv("HYPERSH_ACCESS_KEY"),
		SecretKey: getenv("HYPERSH_SECRET_KEY"),
		Region:    getenv("HYPERSH_REGION"),
	}
	if cfg.AccessKey == "" || cfg.SecretKey == "" {
		return Config{}, podbridge.Errorf(podbridge.ErrInvalid, "HYPERSH_ACCESS_KEY and HYPERSH_SECRET_KEY must both be set")
	}
	if err := cfg.Translate.Validate(); err != nil {
		return Config{}, podbridge.Errorf(podbridge.ErrInvalid, "HYPERSH_INSTANCE_TYPE: %w", err)
	}
	return cfg, nil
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
	if host == "" && c.hyperSh() {
		host = "https://" + cmp.Or(c.Region, defaultRegion) + hyperDomain
	}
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
