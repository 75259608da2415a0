package main

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"net/netip"
	"os"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/yaml"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/plan"
)

var backends = []string{"nomad", "eci", "zun", "docker", "hyper", "web"}

type options struct {
	backend, node, nomadDriver string
	broker, resolveEnv         bool
	tokenLifetime              time.Duration
	listen                     netip.AddrPort
	clientCA, tlsCert, tlsKey  string
	config                     config
}

// config is the file of --config, which the podbridge command reads too.
type config struct {
	Node   plan.Node        `json:"node"`
	Policy podbridge.Policy `json:"policy"`
	// A back end's section is laid over what its variables say.
	Nomad  json.RawMessage `json:"nomad"`
	ECI    json.RawMessage `json:"eci"`
	Zun    json.RawMessage `json:"zun"`
	Docker json.RawMessage `json:"docker"`
	Hyper  json.RawMessage `json:"hyper"`
}

func parseOptions(args []string, help io.Writer) (*options, error) {
	o := &options{}
	var configFile string
	var allow []string
	f := flag.NewFlagSet("kubelet", flag.ContinueOnError)
	f.StringVar(&o.backend, "backend", "", "where pods run: "+strings.Join(backends, ", "))
	f.StringVar(&o.node, "node", "", "the node's name")
	f.StringVar(&configFile, "config", "", "a YAML `file` with the node's facts, the policy and the back ends' settings")
	f.Func("allow", "run pods despite the refusals that match this `pattern` (repeatable)", func(s string) error {
		allow = append(allow, s)
		return nil
	})
	f.StringVar(&o.nomadDriver, "nomad-driver", "", "Nomad's task driver: docker (the default), exec or raw_exec")
	f.DurationVar(&o.tokenLifetime, "token-lifetime", 0, "how long service-account tokens last; they are not renewed (default: what the pod asks for)")
	f.TextVar(&o.listen, "listen", netip.MustParseAddrPort("127.0.0.1:10250"), "the `IP:port` to serve on, which is also the node's address")
	f.StringVar(&o.clientCA, "client-ca", "", "the CA `file` of the API server's kubelet client certificate; turns authentication on")
	f.StringVar(&o.tlsCert, "tls-cert", "", "the serving certificate's `file` (default: self-signed; for --broker, plain HTTP)")
	f.StringVar(&o.tlsKey, "tls-key", "", "the serving key's `file`")
	f.BoolVar(&o.broker, "broker", false, "serve the back end as a web broker, to callers with $WEB_ENDPOINT_TOKEN, and register no node")
	f.BoolVar(&o.resolveEnv, "web-resolve-env", false, "send pods with their env resolved, for a broker that can't read the cluster")
	f.SetOutput(io.Discard)
	if err := f.Parse(args); err != nil {
		if errors.Is(err, flag.ErrHelp) {
			f.SetOutput(help)
			f.Usage()
		}
		return nil, err
	}
	if f.NArg() > 0 {
		return nil, fmt.Errorf("unexpected argument %q", f.Arg(0))
	}
	if configFile != "" {
		text, err := os.ReadFile(configFile)
		if err == nil {
			err = yaml.UnmarshalStrict(text, &o.config)
		}
		if err != nil {
			return nil, fmt.Errorf("--config %s: %w", configFile, err)
		}
	}
	o.config.Policy.Allow = append(o.config.Policy.Allow, allow...)
	return o, o.check(configFile != "" || allow != nil || o.tokenLifetime != 0)
}

// check refuses what can't work or is unsafe. runsPods says that settings were
// given which only the process that runs the pods can use.
func (o *options) check(runsPods bool) error {
	exposed := !o.listen.Addr().IsLoopback()
	switch {
	case !slices.Contains(backends, o.backend):
		return fmt.Errorf("--backend must be one of %s", strings.Join(backends, ", "))
	case validation.IsDNS1123Subdomain(o.node) != nil:
		return errors.New("--node must be a node's name: lower-case letters, digits, - and dots")
	case o.nomadDriver != "" && o.backend != "nomad":
		return errors.New("--nomad-driver needs --backend nomad")
	case o.resolveEnv && o.backend != "web":
		return errors.New("--web-resolve-env needs --backend web")
	case o.backend == "web" && (runsPods || o.broker):
		return errors.New("--broker, --config, --allow and --token-lifetime are for the broker's end, not for --backend web")
	case o.tokenLifetime != 0 && o.tokenLifetime < 10*time.Minute:
		return errors.New("--token-lifetime must be at least 10m, the API server's minimum")
	case !o.listen.IsValid() || o.listen.Addr().IsUnspecified() || o.listen.Port() == 0:
		return errors.New("--listen must be the IP and port at which others reach this process")
	case (o.tlsCert == "") != (o.tlsKey == ""):
		return errors.New("--tls-cert and --tls-key go together")
	case o.broker && o.clientCA != "":
		return errors.New("--client-ca has no effect on --broker, which asks for $WEB_ENDPOINT_TOKEN")
	case o.broker && exposed && o.tlsCert == "":
		return errors.New("--listen is not on loopback, so --broker needs --tls-cert to keep its token secret")
	case !o.broker && exposed && o.clientCA == "":
		return errors.New("--listen is not on loopback, so it needs --client-ca: anyone could exec in pods")
	}
	return o.config.Policy.Validate()
}
