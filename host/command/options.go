package command

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/host"
	"github.com/podbridge/podbridge/settings"
)

var backends = []string{"nomad", "eci", "zun", "docker", "hyper", "web"}

type options struct {
	backend, nomadDriver, configFile string
	broker, asNode                   bool
	host                             host.Config

	// These go into host once all flags are read.
	node     string
	allow    []string
	noTaint  bool
	election host.LeaderElection
}

func newOptions() *options {
	o := &options{host: host.Config{Labels: map[string]string{}, Taints: []v1.Taint{}}}
	o.host.Provider.SystemReserved = v1.ResourceList{}
	return o
}

func (o *options) addFlags(cmd *cobra.Command) {
	h, f := &o.host, cmd.Flags()
	f.SortFlags = false
	f.StringVar(&o.backend, "backend", "", "where pods run: "+strings.Join(backends, ", "))
	f.StringVar(&o.node, "node", "", "the node's name")
	f.BoolVar(&o.asNode, "as-node", false, "act as the user system:node:NAME, which reaches only the node's own pods and what they name")
	f.StringVar(&o.configFile, "config", "", "a YAML `file` with the node's facts, the policy and the back ends' settings")
	f.StringArrayVar(&o.allow, "allow", nil, "run pods despite the refusals that match this `pattern` (repeatable)")
	f.TextVar(&h.Provider.DisabledDuties, "disable-duties", podbridge.Duties(0), "the `duties` not to do in the back end's place, of "+podbridge.AllDuties().String())
	f.StringVar(&o.nomadDriver, "nomad-driver", "", "Nomad's task driver: docker (the default), exec or raw_exec")
	f.DurationVar(&h.Source.TokenLifetime, "token-lifetime", 0, "how long a pod's default service-account token lasts, for a back end that can't renew it")

	f.StringVar(&h.Source.Architecture, "arch", "amd64", "the `architecture` of the machines that run pods")
	f.IntVar(&h.Provider.MaxPods, "max-pods", 0, "the most pods that the node takes (default: the back end's number)")
	f.Func("system-reserved", "keep this much of each machine from pods, as `cpu=500m,memory=1Gi` (default: by the machine's size)", o.addReserved)
	f.Func("node-label", "give the node this label, as `key=value` (repeatable)", o.addLabels)
	f.Func("node-taint", "register the node with this taint too, as `key[=value]:effect` (repeatable)", o.addTaint)
	f.BoolVar(&o.noTaint, "no-default-taint", false, "register the node without the taint "+host.TaintKey)

	f.TextVar(&h.Listen, "listen", netip.MustParseAddrPort("127.0.0.1:10250"), "the `IP:port` to serve on, which is also the node's address")
	f.StringVar(&h.ClientCAFile, "client-ca", "", "the CA `file` of the API server's kubelet client certificate (default: the cluster's client CA)")
	f.StringVar(&h.CertFile, "tls-cert", "", "the serving certificate's `file` (default: self-signed; for --broker, plain HTTP)")
	f.StringVar(&h.KeyFile, "tls-key", "", "the serving key's `file`")
	f.StringVar(&h.HealthListen, "health-listen", "", "the `host:port` that serves /healthz, /readyz and /metrics over plain HTTP, to anyone")

	f.Bool("leader-elect", true, "")
	f.StringVar(&o.election.Namespace, "leader-elect-namespace", "kube-system", "the `namespace` of the Lease that lets one process at a time work for the node")
	f.DurationVar(&o.election.LeaseDuration, "leader-elect-lease-duration", 15*time.Second, "how long the others wait for a leader that has gone silent")

	f.BoolVar(&o.broker, "broker", false, "serve the back end as a web broker, to callers with $WEB_ENDPOINT_TOKEN, and register no node")
	f.BoolVar(&h.Provider.EnvResolved, "web-resolve-env", false, "send pods with their env resolved, for a broker that can't read the cluster")

	// These fail only for a flag that does not exist.
	cobra.CheckErr(errors.Join(
		f.MarkDeprecated("leader-elect", "the Lease is always held"),
		cmd.RegisterFlagCompletionFunc("backend", cobra.FixedCompletions(backends, cobra.ShellCompDirectiveNoFileComp)),
		cmd.RegisterFlagCompletionFunc("nomad-driver", cobra.FixedCompletions([]string{"docker", "exec", "raw_exec"}, cobra.ShellCompDirectiveNoFileComp)),
		cmd.MarkFlagFilename("config", "yaml", "yml", "json"),
	))
}

func (o *options) addLabels(text string) error {
	parsed, err := labels.ConvertSelectorToLabelsMap(text)
	maps.Copy(o.host.Labels, parsed)
	return err
}

func (o *options) addReserved(text string) error {
	for pair := range strings.SplitSeq(text, ",") {
		name, value, _ := strings.Cut(pair, "=")
		amount, err := resource.ParseQuantity(value)
		if err != nil || amount.Sign() < 0 || !slices.Contains([]string{"cpu", "memory", "ephemeral-storage"}, name) {
			return fmt.Errorf("%q must be cpu, memory or ephemeral-storage with an amount, as in memory=1Gi", pair)
		}
		o.host.Provider.SystemReserved[v1.ResourceName(name)] = amount
	}
	return nil
}

func (o *options) addTaint(text string) error {
	pair, effect, ok := strings.Cut(text, ":")
	if !ok {
		return errors.New("the form is key[=value]:effect")
	}
	key, value, _ := strings.Cut(pair, "=")
	o.host.Taints = append(o.host.Taints, v1.Taint{Key: key, Value: value, Effect: v1.TaintEffect(effect)})
	return nil
}

// complete reads --config, and puts it and the flags into the host's settings.
func (o *options) complete() error {
	var file settings.File
	if err := file.Read(o.configFile); err != nil {
		return err
	}
	h := &o.host
	h.BackendName, h.Source.RegistryMirrors = o.backend, file.RegistryMirrors
	h.Provider.Node, h.Provider.Policy = file.Node, file.Policy
	h.Provider.Node.Name = o.node
	h.Provider.Policy.Allow = append(h.Provider.Policy.Allow, o.allow...)
	if !o.noTaint {
		h.Taints = append(h.Taints, v1.Taint{Key: host.TaintKey, Value: o.backend, Effect: v1.TaintEffectNoSchedule})
	}
	h.LeaderElection = &o.election
	return o.check()
}

// check refuses, in the flags' words, what can't work or is unsafe.
func (o *options) check() error {
	h := &o.host
	exposed := !h.Listen.Addr().IsLoopback()
	runsPods := o.broker || o.configFile != "" || h.Source.TokenLifetime != 0 || h.Provider.DisabledDuties != 0
	switch {
	case !slices.Contains(backends, o.backend):
		return fmt.Errorf("--backend must be one of %s", strings.Join(backends, ", "))
	case validation.IsDNS1123Subdomain(o.node) != nil:
		return errors.New("--node must be a node's name: lower-case letters, digits, - and dots")
	case o.nomadDriver != "" && o.backend != "nomad":
		return errors.New("--nomad-driver needs --backend nomad")
	case h.Provider.EnvResolved && o.backend != "web":
		return errors.New("--web-resolve-env needs --backend web")
	case o.backend == "web" && runsPods:
		return errors.New("--broker, --config, --disable-duties and --token-lifetime are for the broker's end, not for --backend web")
	case o.backend == "web" && h.Provider.MaxPods+len(h.Provider.SystemReserved) != 0:
		return errors.New("--max-pods and --system-reserved are for the broker's end, not for --backend web")
	case h.Provider.MaxPods < 0:
		return errors.New("--max-pods can't be negative")
	case h.Source.TokenLifetime != 0 && h.Source.TokenLifetime < 10*time.Minute:
		return errors.New("--token-lifetime must be at least 10m, the API server's minimum")
	case !h.Listen.IsValid() || h.Listen.Addr().IsUnspecified() || h.Listen.Port() == 0:
		return errors.New("--listen must be the IP and port at which others reach this process")
	case (h.CertFile == "") != (h.KeyFile == ""):
		return errors.New("--tls-cert and --tls-key go together")
	case o.broker && h.ClientCAFile != "":
		return errors.New("--client-ca has no effect on --broker, which asks for $WEB_ENDPOINT_TOKEN")
	case o.election.LeaseDuration < 2*time.Second:
		return errors.New("--leader-elect-lease-duration must be at least 2s")
	case o.broker && exposed && h.CertFile == "":
		return errors.New("--listen is not on loopback, so --broker needs --tls-cert to keep its token secret")
	}
	return h.Provider.Policy.Validate()
}
