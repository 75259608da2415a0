package zun

import (
	"encoding/base64"

	"github.com/podbridge/podbridge"
)

// nameFiles returns the mounts that replace Docker's own resolv.conf and hosts file, where the
// pod asks for more than those hold.
func (b *builder) nameFiles() []PlainMount {
	var mounts []PlainMount
	// Without servers the pod adds to the cloud's own settings, which are not known here.
	if dns := &b.plan.DNS; dns.Servers.Set() {
		b.Done(dns.Servers.Field, dns.Searches.Field, dns.Options.Field)
		mounts = append(mounts, fileMount("/etc/resolv.conf", dns.ResolvConf()))
	}
	if aliases := b.plan.HostAliases; aliases.Set() {
		b.Approximate(aliases.Field, podbridge.CodeDiffers,
			"Zun takes /etc/hosts before the pod has an address, so the file has these entries but not the pod's own name. Have the process read its address from its network interface.")
		mounts = append(mounts, fileMount("/etc/hosts", b.plan.HostsFile(nil, "")))
	}
	return mounts
}

func fileMount(path, content string) PlainMount {
	return PlainMount{Type: "bind", Destination: path, Source: base64.StdEncoding.EncodeToString([]byte(content))}
}
