package plan

import "strings"

// loopbackHosts are the lines that a kubelet writes for every pod.
const loopbackHosts = "127.0.0.1\tlocalhost\n" +
	"::1\tlocalhost ip6-localhost ip6-loopback\n" +
	"fe00::0\tip6-localnet\n" +
	"fe00::0\tip6-mcastprefix\n" +
	"fe00::1\tip6-allnodes\n" +
	"fe00::2\tip6-allrouters\n"

// HostsFile returns the /etc/hosts that a kubelet gives a pod with these addresses. With
// HostNetwork it holds nodeHosts, the node's own file, in their place. An adapter that
// mounts the file marks Domain and HostAliases, and leaves it out of a container that
// mounts its own.
func (p *Plan) HostsFile(ips []string, nodeHosts string) string {
	var b strings.Builder
	if p.HostNetwork.Value {
		b.WriteString("# Kubernetes-managed hosts file (host network).\n" + nodeHosts)
	} else {
		b.WriteString("# Kubernetes-managed hosts file.\n" + loopbackHosts)
		for _, ip := range ips {
			b.WriteString(ip + "\t" + p.hostNames() + "\n")
		}
	}
	if len(p.HostAliases.Value) > 0 {
		b.WriteString("\n# Entries added by HostAliases.\n")
	}
	for _, alias := range p.HostAliases.Value {
		b.WriteString(alias.IP + "\t" + strings.Join(alias.Hostnames, "\t") + "\n")
	}
	return b.String()
}

// hostNames returns the pod's full name, if it has a domain, and its short one.
func (p *Plan) hostNames() string {
	if !p.Domain.Set() {
		return p.Hostname.Value
	}
	short := strings.TrimSuffix(p.Hostname.Value, "."+p.Domain.Value)
	return short + "." + p.Domain.Value + "\t" + short
}
