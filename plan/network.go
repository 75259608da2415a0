package plan

import (
	"cmp"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

const (
	maxHostname = 63
	maxFQDN     = 64
	// A resolver reads no more than these.
	maxNameservers = 3
	maxSearches    = 32
)

func (b *builder) network() {
	p, spec := b.plan, &b.spec
	p.HostNetwork = part(b, b.root, "hostNetwork", leftHostNetwork, spec.HostNetwork)
	if !spec.HostNetwork {
		b.hostname()
	}
	p.HostAliases = partIf(b, len(spec.HostAliases) > 0, b.root, "hostAliases", leftHostAliases, deepCopies(spec.HostAliases))
	for i, alias := range spec.HostAliases {
		f := p.HostAliases.Field.Index(i)
		b.checkIP(f.Child("ip"), alias.IP)
		for j, name := range alias.Hostnames {
			b.checkWord(f.Child("hostnames").Index(j), name)
		}
	}
	b.dns()
}

func (b *builder) clusterDomain() string { return cmp.Or(b.opts.Node.ClusterDomain, "cluster.local") }

func (b *builder) hostname() {
	p, spec := b.plan, &b.spec
	override := ptr.Deref(spec.HostnameOverride, "")
	name, from := cmp.Or(override, spec.Hostname, p.Identity.Name), "hostname"
	if len(name) > maxHostname {
		name = strings.TrimRight(name[:maxHostname], "-.")
	}
	if override != "" {
		from = "hostnameOverride"
	} else if spec.Subdomain != "" {
		p.Domain = part(b, b.root, "subdomain", leftDomain, spec.Subdomain+"."+p.Identity.Namespace+".svc."+b.clusterDomain())
		b.checkWord(p.Domain.Field, spec.Subdomain)
	}
	full := p.Domain.Set() && ptr.Deref(spec.SetHostnameAsFQDN, false)
	if full {
		name, from = name+"."+p.Domain.Value, "setHostnameAsFQDN"
	}
	if p.Hostname = part(b, b.root, from, leftHostname, name); !p.Hostname.Set() {
		return
	}
	if asked := full || override != "" || spec.Hostname != ""; !asked {
		p.Hostname.Field.defaultIf(true)
	} else if b.checkWord(p.Hostname.Field, name); len(name) > maxFQDN {
		b.invalid(p.Hostname.Field, "The full name "+name+" is longer than the 64 characters that a host name can have.")
	}
}

func (b *builder) dns() {
	dns, policy := &b.plan.DNS, b.spec.DNSPolicy
	// The lists have a field each, so that an adapter that takes one has not taken all.
	byPolicy := func(values ...string) Part[[]string] {
		return Part[[]string]{b.field(b.root, "dnsPolicy", leftClusterDNS).defaultIf(policy == v1.DNSClusterFirst), values}
	}
	f := b.field(b.root, "dnsPolicy", nil).defaultIf(policy == v1.DNSClusterFirst)
	oneOf(b, Part[v1.DNSPolicy]{f, policy}, v1.DNSClusterFirst, v1.DNSClusterFirstWithHostNet, v1.DNSDefault, v1.DNSNone)

	inherit := policy != v1.DNSNone
	switch servers := b.opts.Node.ClusterDNS; {
	case policy != v1.DNSClusterFirstWithHostNet && (policy != v1.DNSClusterFirst || b.spec.HostNetwork):
	case len(servers) == 0:
		f.left = leftNoClusterDNS
	default:
		domain := b.clusterDomain()
		dns.Servers = byPolicy(distinct(servers, maxNameservers)...)
		dns.Searches = byPolicy(b.plan.Identity.Namespace+".svc."+domain, "svc."+domain, domain)
		dns.Options = byPolicy("ndots:5")
		dns.Searches.Field.inside(dns.Servers.Field)
		dns.Options.Field.inside(dns.Servers.Field)
		inherit = false
	}
	if b.spec.DNSConfig != nil {
		b.dnsConfig(b.spec.DNSConfig, inherit)
	}
	if policy == v1.DNSNone && !dns.Servers.Set() {
		b.invalid(b.root.Child("dnsConfig.nameservers"), "With dnsPolicy None, a pod needs at least one name server.")
	}
}

// dnsConfig adds the pod's own settings to those of its policy.
func (b *builder) dnsConfig(config *v1.PodDNSConfig, inherit bool) {
	dns, f := &b.plan.DNS, b.field(b.root, "dnsConfig", nil)
	replace := func(list *Part[[]string], name string, values []string) {
		if list.Set() {
			list.Field.left = nil
		}
		*list = Part[[]string]{b.field(f, name, leftDNSConfig), values}
	}
	if len(config.Nameservers) > 0 {
		replace(&dns.Servers, "nameservers", distinct(slices.Concat(dns.Servers.Value, config.Nameservers), maxNameservers))
	}
	for i, server := range config.Nameservers {
		b.checkIP(dns.Servers.Field.Index(i), server)
	}
	if len(config.Searches) > 0 {
		replace(&dns.Searches, "searches", distinct(slices.Concat(dns.Searches.Value, config.Searches), maxSearches))
	}
	for i, search := range config.Searches {
		b.checkWord(dns.Searches.Field.Index(i), search)
	}
	if len(config.Options) > 0 {
		replace(&dns.Options, "options", mergeOptions(dns.Options.Value, config.Options))
	}
	for i, option := range config.Options {
		b.checkWord(dns.Options.Field.Index(i), option.Name+ptr.Deref(option.Value, ""))
	}
	if first := cmp.Or(dns.Servers.Field, dns.Searches.Field, dns.Options.Field); inherit && first != nil {
		dns.Inherit = Part[bool]{b.field(b.root, "dnsConfig", leftDNSInherit).inside(first), true}
	}
}

// distinct returns the first few different values, in a slice of its own.
func distinct(values []string, most int) []string {
	kept := make([]string, 0, min(len(values), most))
	for _, value := range values {
		if len(kept) < most && !slices.Contains(kept, value) {
			kept = append(kept, value)
		}
	}
	return kept
}

// mergeOptions adds options to a list, each in place of an earlier one of its name.
func mergeOptions(list []string, options []v1.PodDNSConfigOption) []string {
	places := make(map[string]int, len(list)+len(options))
	for i, text := range list {
		name, _, _ := strings.Cut(text, ":")
		places[name] = i
	}
	for _, option := range options {
		text := option.Name
		if value := ptr.Deref(option.Value, ""); value != "" {
			text += ":" + value
		}
		if i, ok := places[option.Name]; ok {
			list[i] = text
		} else {
			places[option.Name], list = len(list), append(list, text)
		}
	}
	return list
}
