package zunclient

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"strings"

	"github.com/gophercloud/gophercloud/v2"
	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/clientkit"
	"github.com/podbridge/podbridge/zun"
)

// Config holds a [Client]'s settings. Neither fmt nor JSON shows its credentials.
type Config struct {
	// Translate describes the cloud, and chooses the kind of workload.
	Translate zun.Config
	// Cluster and Node name the virtual node whose workloads the client manages.
	Cluster, Node string

	// Auth holds Keystone's address and the credentials. The client signs in at its
	// first call and again when its token is rejected, whatever AllowReauth says.
	Auth gophercloud.AuthOptions `json:"-"`
	// Region and Interface choose Zun's endpoint in Keystone's catalog. The defaults
	// are any region and the public interface.
	Region    string
	Interface gophercloud.Availability
	// Endpoint, if set, is Zun's URL, in place of the catalog's.
	Endpoint string
	// Transport carries the requests. The default is like http.DefaultTransport.
	Transport http.RoundTripper `json:"-"`
	Retry     backend.RetryPolicy

	// Capacity holds the node's size, where it is not to follow the project's quota.
	Capacity v1.ResourceList
	// Mutate, if set, may change each request for a capsule before it is sent. It may add
	// labels, and must keep the name, the other labels and the order of the containers.
	Mutate func(podbridge.Identity, *zun.Request) error `json:"-"`
	// MutatePlain is Mutate for a plain container.
	MutatePlain func(podbridge.Identity, *zun.PlainRequest) error `json:"-"`
	// Logger gets a warning for each thing that Zun leaves behind and that only the cloud's
	// operator can remove. The default is slog.Default().
	Logger *slog.Logger `json:"-"`
}

// Format prints the settings that are not secret.
func (c Config) Format(f fmt.State, _ rune) {
	_, _ = fmt.Fprintf(f, "zunclient.Config{Cluster: %q, Node: %q, Region: %q}", c.Cluster, c.Node, c.Region) // A Formatter has no way to fail.
}

// ConfigFromEnv reads the OS_* variables of an openrc file, and these:
//
//	ZUN_CLUSTER_NAME       Config.Cluster
//	ZUN_ENDPOINT           Config.Endpoint
//	ZUN_PLAIN_CONTAINERS   zun.Config.PlainContainers
//	ZUN_CAPSULES_ONLY      zun.Config.CapsulesOnly
//	ZUN_NETWORK_DRIVER     zun.Config.NetworkDriver
//	ZUN_DRIVER             zun.Config.Driver
//	ZUN_AVAILABILITY_ZONE  zun.Config.AvailabilityZone
//	ZUN_QUOTA_CPU, ZUN_QUOTA_MEMORY, ZUN_QUOTA_POD  Config.Capacity
//
// The caller sets Node.
func ConfigFromEnv(getenv func(string) string) (Config, error) {
	env := clientkit.Env{Getenv: getenv}
	cfg := Config{
		Translate: zun.Config{
			Driver:           zun.Driver(env.Text("ZUN_DRIVER")),
			NetworkDriver:    zun.NetworkDriver(env.Text("ZUN_NETWORK_DRIVER")),
			AvailabilityZone: env.Text("ZUN_AVAILABILITY_ZONE"),
			PlainContainers:  env.Bool("ZUN_PLAIN_CONTAINERS"),
			CapsulesOnly:     env.Bool("ZUN_CAPSULES_ONLY"),
		},
		Cluster:   getenv("ZUN_CLUSTER_NAME"),
		Region:    env.Text("OS_REGION_NAME"),
		Interface: gophercloud.Availability(strings.TrimSuffix(cmp.Or(env.Text("OS_INTERFACE"), env.Text("OS_ENDPOINT_TYPE")), "URL")),
		Endpoint:  env.Text("ZUN_ENDPOINT"),
		Capacity: env.Quota(map[v1.ResourceName]string{
			v1.ResourceCPU: "ZUN_QUOTA_CPU", v1.ResourceMemory: "ZUN_QUOTA_MEMORY", v1.ResourcePods: "ZUN_QUOTA_POD",
		}),
	}
	if env.Err != nil {
		return Config{}, invalid("%w", env.Err)
	}
	var authErr, tlsErr error
	cfg.Auth, authErr = authFromEnv(getenv)
	cfg.Transport, tlsErr = transportFromEnv(getenv)
	return cfg, cmp.Or(authErr, tlsErr)
}

// authFromEnv reads both the names that gophercloud knows and those that OpenStack's
// own tools write. Keystone takes an ID or a name, never both, so an ID wins.
func authFromEnv(getenv func(string) string) (gophercloud.AuthOptions, error) {
	domain := func(prefix string) (id, name string) {
		for _, p := range []string{prefix, "OS_"} {
			if id := getenv(p + "DOMAIN_ID"); id != "" {
				return id, ""
			}
			if name := getenv(p + "DOMAIN_NAME"); name != "" {
				return "", name
			}
		}
		return getenv("OS_DEFAULT_DOMAIN"), ""
	}
	auth := gophercloud.AuthOptions{
		IdentityEndpoint:            getenv("OS_AUTH_URL"),
		UserID:                      cmp.Or(getenv("OS_USER_ID"), getenv("OS_USERID")),
		ApplicationCredentialID:     getenv("OS_APPLICATION_CREDENTIAL_ID"),
		ApplicationCredentialName:   getenv("OS_APPLICATION_CREDENTIAL_NAME"),
		ApplicationCredentialSecret: getenv("OS_APPLICATION_CREDENTIAL_SECRET"),
		Scope:                       &gophercloud.AuthScope{ProjectID: cmp.Or(getenv("OS_PROJECT_ID"), getenv("OS_TENANT_ID"))},
	}
	if auth.UserID == "" {
		auth.Username = getenv("OS_USERNAME")
		auth.DomainID, auth.DomainName = domain("OS_USER_")
	}
	if name := cmp.Or(getenv("OS_PROJECT_NAME"), getenv("OS_TENANT_NAME")); name != "" && auth.Scope.ProjectID == "" {
		auth.Scope.ProjectName = name
		auth.Scope.DomainID, auth.Scope.DomainName = domain("OS_PROJECT_")
	}
	switch {
	case auth.IdentityEndpoint == "":
		return auth, invalid("OS_AUTH_URL is not set")
	case auth.ApplicationCredentialSecret != "":
	case getenv("OS_PASSWORD") != "" || getenv("OS_PASSCODE") != "":
		auth.Password, auth.Passcode = getenv("OS_PASSWORD"), getenv("OS_PASSCODE")
	case getenv("OS_TOKEN") != "":
		auth = gophercloud.AuthOptions{IdentityEndpoint: auth.IdentityEndpoint, Scope: auth.Scope, TokenID: getenv("OS_TOKEN")}
	default:
		return auth, invalid("none of OS_PASSWORD, OS_APPLICATION_CREDENTIAL_SECRET and OS_TOKEN is set")
	}
	return auth, nil
}

func transportFromEnv(getenv func(string) string) (http.RoundTripper, error) {
	trust, err := clientkit.Trusting(getenv("OS_CACERT"))
	if err != nil {
		return nil, invalid("OS_CACERT: %w", err)
	}
	if cert := getenv("OS_CERT"); cert != "" {
		pair, err := tls.LoadX509KeyPair(cert, cmp.Or(getenv("OS_KEY"), cert))
		if err != nil {
			return nil, invalid("OS_CERT and OS_KEY: %w", err)
		}
		trust.Certificates = []tls.Certificate{pair}
	}
	return clientkit.NewTransport(trust), nil
}

func (c *Config) validate() error {
	if err := c.Translate.Validate(); err != nil {
		return err
	}
	if c.Node == "" {
		return invalid("Config.Node is not set")
	}
	if !isHTTP(c.Auth.IdentityEndpoint) {
		return invalid("Keystone's address (OS_AUTH_URL) must be an http or https URL with no user or query")
	}
	if c.Endpoint != "" && !isHTTP(c.Endpoint) {
		return invalid("Zun's address (ZUN_ENDPOINT) must be an http or https URL with no user or query")
	}
	switch c.Interface {
	case "", gophercloud.AvailabilityPublic, gophercloud.AvailabilityInternal, gophercloud.AvailabilityAdmin:
	default:
		return invalid("the interface (OS_INTERFACE) is %q; want public, internal or admin", c.Interface)
	}
	auth := c.Auth // Building the request changes the options.
	scope, err := auth.ToTokenV3ScopeMap()
	if err != nil {
		return invalid("the project (OS_PROJECT_*): %w", err)
	}
	if _, err := auth.ToTokenV3CreateMap(scope); err != nil {
		return invalid("the credentials (OS_USER*, OS_APPLICATION_CREDENTIAL_*): %w", err)
	}
	return nil
}

func isHTTP(address string) bool {
	u, err := url.Parse(address)
	return err == nil && (u.Scheme == "http" || u.Scheme == "https") && u.Host != "" && u.User == nil && u.RawQuery == ""
}

func invalid(format string, args ...any) error {
	return podbridge.Errorf(podbridge.ErrInvalid, "zun: "+format, args...)
}
