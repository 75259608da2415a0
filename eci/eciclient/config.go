package eciclient

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/eci"
	"github.com/podbridge/podbridge/internal/clientkit"
	"github.com/podbridge/podbridge/internal/scrub"
)

// Config configures a [Client]. Region and Credentials are required.
type Config struct {
	// Cluster and Node say whose container groups the client may see and delete.
	Cluster, Node string
	// Region is a region ID, such as "cn-hangzhou".
	Region string
	// Endpoint is an https URL or a host. The default is the region's public endpoint.
	Endpoint    string
	Credentials CredentialsFunc
	// CAFile names a PEM file of authorities to trust in place of the system's.
	CAFile string
	// Transport, if set, carries the calls, through a proxy for example. The default
	// connects to the endpoint and ignores the proxy variables. Exec needs an *http.Transport.
	Transport http.RoundTripper
	// DialPod, if set, opens the connections to pods that Translate.InVPC allows, through a
	// tunnel for example. The default dials the pod's address.
	DialPod func(ctx context.Context, network, address string) (net.Conn, error)

	Translate eci.Config
	// Mutate, if set, may change a request before it is sent. It can't change the
	// group's name, client token or identity tags, on which finding the group depends.
	Mutate func(podbridge.Identity, *eci.Request) error
	// Retry holds for all calls but exec. Unless its Attempts is 1, a call that ECI throttles
	// is repeated for 12 times its MaxDelay, which is two minutes by default.
	Retry backend.RetryPolicy
	// RateShare is the part of ECI's documented calls a minute that the client may make.
	// The default is 1. Give each of four nodes of one account 0.25, and more than 1 if the
	// account's quotas were raised. math.Inf(1) turns pacing off.
	RateShare float64
	// PollInterval is the time between two looks for changes, and at a log that is followed.
	// The default is 2 s.
	PollInterval time.Duration

	// Capacity is what [Client.Capacity] reports. Resources that it leaves out are the account's
	// quota of vCPUs, 4Ti of memory, 1000 pods, 100Ti of ephemeral storage and, if Translate
	// names GPU instance types, 100 GPUs.
	Capacity v1.ResourceList
}

// Credentials are an access key, with a security token if they come from STS.
type Credentials struct {
	AccessKeyID     string
	AccessKeySecret string `json:"-"`
	SecurityToken   string `json:"-"`
}

// Format prints no part of the credentials, whatever the verb.
func (Credentials) Format(f fmt.State, _ rune) {
	_, _ = io.WriteString(f, scrub.Redacted) // A Formatter has no way to report an error.
}

// A CredentialsFunc returns the credentials to use now. It is called for every request,
// from several goroutines, so it should keep them until they near their end. Its errors
// count as podbridge.ErrTransient unless they have another kind, and must hold no secret.
type CredentialsFunc func(context.Context) (Credentials, error)

// Static returns a CredentialsFunc that always gives the same credentials.
func Static(c Credentials) CredentialsFunc {
	return func(context.Context) (Credentials, error) { return c, nil }
}

func invalid(format string, args ...any) error {
	return podbridge.Errorf(podbridge.ErrInvalid, "eci: "+format, args...)
}

// endpoint returns the one URL that the client calls.
func (c *Config) endpoint() (string, error) {
	if c.Region == "" || strings.Trim(c.Region, "abcdefghijklmnopqrstuvwxyz0123456789-") != "" {
		return "", invalid("Region (ECI_REGION) must be a region ID such as cn-hangzhou, not %q", c.Region)
	}
	text := cmp.Or(c.Endpoint, "eci."+c.Region+".aliyuncs.com")
	if !strings.Contains(text, "://") {
		text = "https://" + text
	}
	u, err := url.Parse(text)
	if err != nil || u.Scheme != "https" || u.Hostname() == "" || u.User != nil || u.RawQuery != "" || u.Fragment != "" {
		// The text is not quoted, as it may hold a password.
		return "", invalid("Endpoint (ECI_ENDPOINT) must be a host or an https URL, with no user or query")
	}
	u.Path = cmp.Or(u.Path, "/")
	return u.String(), nil
}

func (c *Config) transport() (http.RoundTripper, error) {
	if c.Transport != nil {
		if c.CAFile != "" {
			return nil, invalid("CAFile has no effect on a Transport: set only one")
		}
		return c.Transport, nil
	}
	settings, err := clientkit.Trusting(c.CAFile)
	if err != nil {
		return nil, invalid("CAFile (ECI_CA_FILE): %w", err)
	}
	transport := clientkit.NewTransport(settings)
	transport.Proxy = nil
	return transport, nil
}
