package nomad

import (
	"strconv"
	"strings"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/plan"
)

const hostsPath = "/etc/hosts"

// hosts gives the container its /etc/hosts, unless it mounts its own.
func (k *task) hosts() {
	if k.place == 1 {
		k.t.Approximate(plan.At("spec.hostAliases"), podbridge.CodeDiffers, "Each container has an /etc/hosts of its own, so none sees what another adds to it. List such names in hostAliases.")
	}
	if !k.isolated() {
		k.dockerHosts()
		return
	}
	// Left to choose the network itself, the driver would mount Nomad's own file.
	k.Config["network_mode"] = "container:nomad_init_${NOMAD_ALLOC_ID}"
	k.t.Done(k.p.Domain.Field, k.p.HostAliases.Field)
	if k.mountAt(hostsPath) != nil {
		return
	}
	const gap = "\x00"
	before, after, _ := strings.Cut(k.p.HostsFile([]string{gap}, ""), gap)
	template := k.render("hosts", k.lookUpIP()+"{{ print "+strconv.Quote(before)+" $ip "+strconv.Quote(after)+" }}")
	template.Wait = neverAgain()
	k.addMount("bind", "hosts", hostsPath, k.c.Security.ReadOnlyRoot.Value)
}

// dockerHosts leaves the file to Docker, which alone knows the address or the machine's own file.
func (k *task) dockerHosts() {
	aliases := k.p.HostAliases
	var hosts []string
	for _, alias := range aliases.Take(k.t) {
		if len(alias.Hostnames) > 0 {
			// Docker writes the name as it is, so one line can hold several.
			hosts = append(hosts, k.hcl(aliases.Field, strings.Join(alias.Hostnames, "\t")+":"+alias.IP))
		}
	}
	k.setList("extra_hosts", hosts)
	if k.place == 0 {
		k.t.Approximate(plan.At("spec.hostAliases").NodeScope(), podbridge.CodeDiffers,
			"In Docker's own network and in the machine's, /etc/hosts is Docker's: it has a kubelet's names in another order, and no comments.")
	}
}
