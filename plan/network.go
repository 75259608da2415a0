package plan

import (
	"cmp"
	"strings"

	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge/internal/newer"
)

const (
	maxHostname = 63
	maxFQDN     = 64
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
	override := newer.HostnameOverride(b.given)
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
	p.Hostname = part(b, b.root, from, leftHostname, name)
	if !p.Hostname.Set() {
		return
	}
	if asked := full || override != "" || spec.Hostname != ""; !asked {
		p.Hostname.Field.defaultIf(true)
		return
	}
	b.checkWord(p.Hostname.Field, name)
	if len(name) > maxFQDN {
		b.invalid(p.Hostname.Field, "The full name "+name+" is longer than the 64 characters that a host name can have.")
	}
}
