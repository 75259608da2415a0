package nomad

import (
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/plan"
)

const resolvPath = "/etc/resolv.conf"

// groupDNS returns the resolver settings that Nomad writes for all tasks, or nil.
func (x *translator) groupDNS() *api.DNSConfig {
	dns := &x.p.DNS
	if x.cfg.Driver == DriverRawExec || !dns.Servers.Set() && !dns.Searches.Set() && !dns.Options.Set() {
		return nil
	}
	// The driver would mount its file beside a container's own, which Docker refuses.
	if x.docker() && x.network != "" && slices.ContainsFunc(x.all, mountsResolvConf) {
		x.rendersResolvConf = true
		return nil
	}
	if !dns.Inherit.Set() && (!dns.Searches.Set() || !dns.Options.Set()) {
		x.t.Approximate(plan.At("spec.dnsConfig"), podbridge.CodeDiffers, "Where the pod lists no search domains or options, the Nomad machine's apply. List some.")
	}
	if x.network == "" {
		return nil
	}
	return &api.DNSConfig{Servers: x.literals(dns.Servers), Searches: x.literals(dns.Searches), Options: x.literals(dns.Options)}
}

func mountsResolvConf(c *plan.Container) bool {
	return slices.ContainsFunc(c.Mounts, func(m plan.Mount) bool { return m.Path == resolvPath })
}

// literals takes a list unless Nomad would interpolate it, for which there is no escape here.
func (x *translator) literals(list plan.Part[[]string]) []string {
	if slices.ContainsFunc(list.Value, func(s string) bool { return strings.Contains(s, "${") }) {
		return nil
	}
	return slices.Clone(list.Take(x.t))
}

// resolvConf gives a container the pod's resolver settings where the group has none, unless it mounts its own.
// Without servers they would add to the machine's, which no template knows, so they are left over.
func (k *task) resolvConf() {
	dns := &k.p.DNS
	if !k.rendersResolvConf || !dns.Servers.Set() {
		return
	}
	k.t.Done(dns.Servers.Field, dns.Searches.Field, dns.Options.Field)
	if !mountsResolvConf(k.c) {
		k.render("resolv.conf", "{{ print "+strconv.Quote(dns.ResolvConf())+" }}").Wait = neverAgain()
		k.addMount("bind", "resolv.conf", resolvPath, k.c.Security.ReadOnlyRoot.Value)
	}
}
