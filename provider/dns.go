package provider

import "slices"

// SetClusterDNS gives new pods the DNS servers and the domain that the host has found in the
// cluster. Config.Node's own values win. With no servers and no domain, it takes them back.
func (p *Provider) SetClusterDNS(servers []string, domain string) {
	own := &p.cfg.Node
	if len(own.ClusterDNS) > 0 {
		servers = own.ClusterDNS
	}
	if own.ClusterDomain != "" {
		domain = own.ClusterDomain
	}
	p.locked(func() {
		p.node.Options.Node.ClusterDNS, p.node.Options.Node.ClusterDomain = slices.Clone(servers), domain
	})
}
