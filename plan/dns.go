package plan

import (
	"cmp"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// A resolver reads no more than these.
const (
	maxNameservers = 3
	maxSearches    = 32
	maxSearchLine  = 2048
)

// ResolvConf returns the settings as the text of /etc/resolv.conf. An adapter that mounts the file
// marks the three lists, and leaves it out of a container that mounts its own.
func (d *DNS) ResolvConf() string {
	var text strings.Builder
	if d.Searches.Set() {
		text.WriteString("search " + strings.Join(d.Searches.Value, " ") + "\n")
	}
	for _, server := range d.Servers.Value {
		text.WriteString("nameserver " + server + "\n")
	}
	if d.Options.Set() {
		text.WriteString("options " + strings.Join(d.Options.Value, " ") + "\n")
	}
	return text.String()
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
		kept, _ := fitting(servers, maxNameservers)
		dns.Servers = byPolicy(kept...)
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
	extend := func(list *Part[[]string], name string, values []string, most int) {
		kept, cut := fitting(slices.Concat(list.Value, values), most)
		replace(list, name, kept)
		if cut {
			b.note(list.Field, *leftDNSOverflow)
		}
	}
	if len(config.Nameservers) > 0 {
		extend(&dns.Servers, "nameservers", config.Nameservers, maxNameservers)
	}
	for i, server := range config.Nameservers {
		b.checkIP(dns.Servers.Field.Index(i), server)
	}
	if len(config.Searches) > 0 {
		extend(&dns.Searches, "searches", config.Searches, maxSearches)
	}
	for i, search := range config.Searches {
		b.checkWord(dns.Searches.Field.Index(i), search)
	}
	if len(config.Options) > 0 {
		replace(&dns.Options, "options", b.mergeOptions(f, dns.Options.Value, config.Options))
	}
	if first := cmp.Or(dns.Servers.Field, dns.Searches.Field, dns.Options.Field); inherit && first != nil {
		dns.Inherit = Part[bool]{b.field(b.root, "dnsConfig", leftDNSInherit).inside(first), true}
	}
}

// fitting returns the first few different values that fit in a line of resolv.conf, in a
// slice of its own, and whether any others were cut.
func fitting(values []string, most int) (kept []string, cut bool) {
	kept, length := make([]string, 0, min(len(values), most)), -1
	for _, value := range values {
		if slices.Contains(kept, value) {
			continue
		}
		length += 1 + len(value)
		if len(kept) == most || length > maxSearchLine {
			return kept, true
		}
		kept = append(kept, value)
	}
	return kept, false
}

// mergeOptions adds options to a list, each in place of an earlier one of its name. An
// API server takes any text, and a kubelet writes it out as it is, so a space parts two.
func (b *builder) mergeOptions(config *Field, list []string, options []v1.PodDNSConfigOption) []string {
	places := map[string]int{}
	given, list := list, nil
	add := func(word string) {
		name, _, _ := strings.Cut(word, ":")
		if i, ok := places[name]; ok {
			list[i] = word
		} else {
			places[name] = len(list)
			list = append(list, word)
		}
	}
	for _, word := range given {
		add(word)
	}
	for i, option := range options {
		text := option.Name
		if value := strings.Trim(ptr.Deref(option.Value, ""), " "); value != "" {
			text += ":" + value
		}
		switch {
		case option.Name == "":
			b.invalid(config.Child("options").Index(i), "An option needs a name.")
		case !isWord(strings.ReplaceAll(text, " ", "")):
			b.note(config.Child("options").Index(i), *leftDNSOption)
		default:
			for word := range strings.FieldsSeq(text) {
				add(word)
			}
		}
	}
	return list
}
