package eci

import (
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/plan"
)

// placement puts the annotations' parameters, and the operator's that they don't replace.
func (b *builder) placement() {
	for _, name := range sortedKeys(b.asked.params) {
		b.putIfSet(name, b.asked.params[name])
	}
	byDefault := func(name, value string) {
		if !b.asked.has(name) {
			b.putIfSet(name, value)
		}
	}
	byDefault("VSwitchId", strings.Join(b.cfg.VSwitches, ","))
	byDefault("SecurityGroupId", b.cfg.SecurityGroup)
	byDefault("ResourceGroupId", b.cfg.ResourceGroup)
}

// identity names and tags the group.
func (b *builder) identity() {
	name := GroupName(b.p.Identity)
	b.put("ContainerGroupName", name)
	// The token leaves the rest of the request out: a pod that is planned again, with a
	// newer Secret or token, must not get a second group.
	b.put("ClientToken", name)

	n := 0
	tag := func(key, value string) {
		n++
		outer := b.enterItem("Tag", n)
		b.put("Key", key)
		b.put("Value", value)
		b.leave(outer)
	}
	for key, value := range b.p.Identity.AllLabels() {
		tag(key, value)
	}
	for _, key := range sortedKeys(b.cfg.Tags) {
		tag(key, b.cfg.Tags[key])
	}
	if n > maxTags {
		b.t.Refuse(plan.At("metadata.name"), podbridge.CodeTooLarge,
			"The names of the pod, node and cluster and the operator's tags take more than ECI's 20 tags. Shorten the names, or set fewer tags.")
	} else if n+len(b.asked.tags) > maxTags {
		b.t.Refuse(annotationField(annotationTags), podbridge.CodeTooLarge,
			"With those of the pod's identity and the operator's, these are more than ECI's 20 tags. Use fewer.")
	}
	for _, t := range b.asked.tags {
		tag(t.Key, t.Value)
	}
}

// tagProblem says what is wrong with a tag that is not the library's own, if anything.
func tagProblem(key, value string) string {
	hasURL := func(s string) bool { return strings.Contains(s, "http://") || strings.Contains(s, "https://") }
	switch {
	case key == "" || utf8.RuneCountInString(key) > maxTagKey || utf8.RuneCountInString(value) > maxTagValue:
		return "a key must have 1 to 64 characters, and a value at most 128"
	case strings.HasPrefix(key, "podbridge."), strings.HasPrefix(key, "aliyun"), strings.HasPrefix(key, "acs:"), strings.HasPrefix(value, "acs:"):
		return `a key must not start with "podbridge.", "aliyun" or "acs:", nor a value with "acs:"`
	case hasURL(key), hasURL(value):
		return "a tag must hold no URL"
	}
	return ""
}

func (b *builder) lifetime() {
	b.put("RestartPolicy", string(b.p.RestartPolicy.Take(b.t)))
	b.putSeconds("TerminationGracePeriodSeconds", b.p.GracePeriod)
	b.putSeconds("ActiveDeadlineSeconds", b.p.ActiveDeadline)
	b.putFlag("ShareProcessNamespace", b.p.ShareProcessNamespace)
}

func (b *builder) network() {
	b.putIfSet("HostName", b.p.Hostname.Take(b.t))
	for i, alias := range b.p.HostAliases.Take(b.t) {
		outer := b.enterItem("HostAliase", i+1)
		b.put("Ip", alias.IP)
		b.putList("Hostname", alias.Hostnames)
		b.leave(outer)
	}

	b.bandwidth("IngressBandwidth", b.p.IngressBandwidth)
	b.bandwidth("EgressBandwidth", b.p.EgressBandwidth)

	dns := &b.p.DNS
	switch {
	case dns.Inherit.Value:
		b.put("DnsPolicy", "Default")
		b.t.Approximate(dns.Inherit.Field, podbridge.CodeUnconfirmed,
			"These settings are sent to be added to the VPC's resolver settings, but ECI does not say that it adds them. To be sure, list all with dnsPolicy None.")
	case dns.Servers.Set():
		b.put("DnsPolicy", "None")
	}
	b.putList("DnsConfig.NameServer", dns.Servers.Take(b.t))
	b.putList("DnsConfig.Search", dns.Searches.Take(b.t))
	for i, option := range dns.Options.Take(b.t) {
		name, value, _ := strings.Cut(option, ":")
		b.putPair("DnsConfig.Option", i+1, name, value)
	}
}

func (b *builder) bandwidth(name string, limit plan.Part[int64]) {
	if limit.Set() {
		b.putInt(name, limit.Value)
		b.t.Approximate(limit.Field, podbridge.CodeUnconfirmed,
			"The limit is sent in bits per second, but some editions of ECI's manual say bytes, so the pod may get 8 times as much. Measure it once in a running pod.")
	}
}

// credentials puts one login for each registry, which is all that ECI can tell apart.
func (b *builder) credentials() {
	var sent []*plan.Credential
	for _, c := range b.all {
		for i := range c.Credentials {
			login := &c.Credentials[i]
			switch at := slices.IndexFunc(sent, func(first *plan.Credential) bool { return first.Registry == login.Registry }); {
			case at < 0 && len(sent) == maxRegistries:
				b.t.Drop(login.Field, podbridge.CodeUnsupported, "ECI takes logins for 11 registries, so this one is not tried. Pull from fewer registries.")
			case at < 0:
				sent = append(sent, login)
				b.credential(len(sent), login)
			case sent[at].Username.Equal(login.Username) && sent[at].Password.Equal(login.Password):
				b.t.Done(login.Field)
			default:
				b.t.Drop(login.Field, podbridge.CodeUnsupported, "ECI gets one login for "+login.Registry+", the first that a kubelet would try, from "+
					sent[at].Field.String()+". Others are not tried. Use one login for all of the pod's images there.")
			}
		}
	}
}

func (b *builder) credential(n int, login *plan.Credential) {
	defer b.leave(b.enterItem("ImageRegistryCredential", n))
	b.t.Done(login.Field)
	b.put("Server", login.Registry)
	b.write("UserName", login.Username.Reveal(), true)
	b.write("Password", login.Password.Reveal(), true)
}
