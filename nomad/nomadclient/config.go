package nomadclient

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/nomad"
)

// Config says how to reach Nomad, and whose pods to run there. Printing it shows no
// credential.
type Config struct {
	// Translate also holds the region and the namespace of every call.
	Translate nomad.Config
	// Cluster and Node are the virtual node that the client serves.
	Cluster, Node string

	// Address is the HTTP API of an agent. The default is http://127.0.0.1:4646.
	Address string
	// Token is the secret ID of an ACL token.
	Token string `json:"-"`
	// HTTPAuth is "user:password", for a proxy in front of Nomad.
	HTTPAuth string `json:"-"`
	// TLS holds the certificates for an https address.
	TLS api.TLSConfig `json:"-"`

	// MaxPods is the number of pods in Capacity. The default is 1000.
	MaxPods int
	// ChecksPerList bounds the calls that one List makes for the results of Nomad's own
	// checks, which only an earlier release's pods have. Pods take turns. The default is 16.
	ChecksPerList int

	Retry backend.RetryPolicy
	// Mutate, if set, may change each request before it is sent. It must keep the
	// job's ID, region and namespace, and what the library put in Meta and Variables.
	Mutate func(podbridge.Identity, *nomad.Request) error `json:"-"`
}

// Format prints where the Config points, and nothing secret.
func (c Config) Format(f fmt.State, _ rune) {
	fmt.Fprintf(f, "nomadclient.Config{Address: %q, Cluster: %q, Node: %q}", withoutLogin(c.Address), c.Cluster, c.Node)
}

// MarshalJSON leaves out the credentials, also those in the address.
func (c Config) MarshalJSON() ([]byte, error) {
	type plain Config
	c.Address = withoutLogin(c.Address)
	return json.Marshal(plain(c))
}

func withoutLogin(address string) string {
	login := strings.LastIndexByte(address, '@')
	if login < 0 {
		return address
	}
	if scheme, _, ok := strings.Cut(address[:login], "://"); ok {
		return scheme + "://" + address[login+1:]
	}
	return address[login+1:]
}

// ConfigFromEnv reads the variables that the nomad command does: NOMAD_ADDR,
// NOMAD_REGION, NOMAD_NAMESPACE, NOMAD_TOKEN, NOMAD_HTTP_AUTH, NOMAD_CACERT,
// NOMAD_CAPATH, NOMAD_CLIENT_CERT, NOMAD_CLIENT_KEY, NOMAD_TLS_SERVER_NAME and
// NOMAD_SKIP_VERIFY.
func ConfigFromEnv(getenv func(string) string) (Config, error) {
	cfg := Config{
		Translate: nomad.Config{Region: getenv("NOMAD_REGION"), Namespace: getenv("NOMAD_NAMESPACE")},
		Address:   getenv("NOMAD_ADDR"),
		Token:     getenv("NOMAD_TOKEN"),
		HTTPAuth:  getenv("NOMAD_HTTP_AUTH"),
		TLS: api.TLSConfig{
			CACert:        getenv("NOMAD_CACERT"),
			CAPath:        getenv("NOMAD_CAPATH"),
			ClientCert:    getenv("NOMAD_CLIENT_CERT"),
			ClientKey:     getenv("NOMAD_CLIENT_KEY"),
			TLSServerName: getenv("NOMAD_TLS_SERVER_NAME"),
		},
	}
	if value := getenv("NOMAD_SKIP_VERIFY"); value != "" {
		var err error
		if cfg.TLS.Insecure, err = strconv.ParseBool(value); err != nil {
			return Config{}, podbridge.Errorf(podbridge.ErrInvalid, "NOMAD_SKIP_VERIFY is %q: want true or false", value)
		}
	}
	return cfg, nil
}
