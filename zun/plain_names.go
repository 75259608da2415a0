package zun

import (
	"encoding/base64"
	"strings"

	"github.com/podbridge/podbridge"
)

// nameFiles returns the mounts that replace Docker's own resolv.conf and hosts file, where the
// pod asks for more than those hold.
func (b *builder) nameFiles() []PlainMount {
	var mounts []PlainMount
	// Without servers the pod adds to the cloud's own settings, which are not known here.
	if b.plan.DNS.Servers.Set() {
		mounts = append(mounts, fileMount("/etc/resolv.conf", b.resolvConf()))
	}
	if aliases := b.plan.HostAliases; aliases.Set() {
		b.Approximate(aliases.Field, podbridge.CodeDiffers,
			"Zun takes /etc/hosts before the pod has an address, so the file has these entries but not the pod's own name. Have the process read its address from its network interface.")
		mounts = append(mounts, fileMount("/etc/hosts", b.plan.HostsFile(nil, "")))
	}
	return mounts
}

func (b *builder) resolvConf() string {
	var text strings.Builder
	if searches := b.plan.DNS.Searches.Take(b.Tracker); len(searches) > 0 {
		text.WriteString("search " + strings.Join(searches, " ") + "\n")
	}
	for _, server := range b.plan.DNS.Servers.Take(b.Tracker) {
		text.WriteString("nameserver " + server + "\n")
	}
	if options := b.plan.DNS.Options.Take(b.Tracker); len(options) > 0 {
		text.WriteString("options " + strings.Join(options, " ") + "\n")
	}
	return text.String()
}

func fileMount(path, content string) PlainMount {
	return PlainMount{Type: "bind", Destination: path, Source: base64.StdEncoding.EncodeToString([]byte(content))}
}
