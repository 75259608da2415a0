package eci

import (
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/plan"
)

// identity names and tags the group.
func (b *builder) identity() {
	name := GroupName(b.p.Identity)
	// The token leaves the rest of the request out: a pod that is planned again, with a
	// newer Secret or token, must not get a second group.
	b.spec.ContainerGroupName, b.spec.ClientToken = name, name

	tags := make([]Tag, 0, 8)
	for key, value := range b.p.Identity.AllLabels() {
		tags = append(tags, Tag{key, value})
	}
	for _, key := range sortedKeys(b.cfg.Tags) {
		tags = append(tags, Tag{key, b.cfg.Tags[key]})
	}
	switch {
	case b.running != nil: // An update sends no tags.
	case len(tags) > maxTags:
		b.t.Refuse(plan.At("metadata.name"), podbridge.CodeTooLarge,
			"The names of the pod, node and cluster and the operator's tags take more than ECI's 20 tags. Shorten the names, or set fewer tags.")
	case len(tags)+len(b.annotatedTags) > maxTags:
		b.t.Refuse(annotationField(annotationTags), podbridge.CodeTooLarge,
			"With those of the pod's identity and the operator's, these are more than ECI's 20 tags. Use fewer.")
	}
	tags = append(tags, b.annotatedTags...)
	if b.duties != 0 {
		tags = append(tags, Tag{podbridge.DutiesLabel, b.duties.String()})
	}
	b.spec.Tag = tags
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
	b.spec.RestartPolicy = string(b.p.RestartPolicy.Take(b.t))
	b.spec.TerminationGracePeriodSeconds = b.takeOptional(inSeconds(b.p.GracePeriod))
	b.spec.ActiveDeadlineSeconds = b.takeOptional(inSeconds(b.p.ActiveDeadline))
	b.spec.ShareProcessNamespace = b.p.ShareProcessNamespace.Take(b.t)
}

func (b *builder) network() {
	spec, dns := b.spec, &b.p.DNS
	spec.HostName = b.p.Hostname.Take(b.t)
	for _, alias := range b.p.HostAliases.Take(b.t) {
		spec.HostAliase = append(spec.HostAliase, HostAlias{alias.IP, alias.Hostnames})
	}
	spec.IngressBandwidth = b.bandwidth(b.p.IngressBandwidth)
	spec.EgressBandwidth = b.bandwidth(b.p.EgressBandwidth)

	switch {
	case dns.Inherit.Value:
		spec.DNSPolicy = "Default"
		b.t.Approximate(dns.Inherit.Field, podbridge.CodeUnconfirmed,
			"These settings are sent to be added to the VPC's resolver settings, but ECI does not say that it adds them. To be sure, list all with dnsPolicy None.")
	case dns.Servers.Set():
		spec.DNSPolicy = "None"
	}
	spec.DNSConfig = DNSConfig{NameServer: dns.Servers.Take(b.t), Search: dns.Searches.Take(b.t)}
	for _, option := range dns.Options.Take(b.t) {
		name, value, _ := strings.Cut(option, ":")
		spec.DNSConfig.Option = append(spec.DNSConfig.Option, NameValue{name, value})
	}
}

func (b *builder) bandwidth(limit plan.Part[int64]) int64 {
	b.t.Approximate(limit.Field, podbridge.CodeUnconfirmed,
		"The limit is sent in bits per second, but some editions of ECI's manual say bytes, so the pod may get 8 times as much. Measure it once in a running pod.")
	return limit.Value
}

// credentials sends one login for each registry, which is all that ECI can tell apart.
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
				b.credential(login)
			case sent[at].Username.Equal(login.Username) && sent[at].Password.Equal(login.Password):
				b.t.Done(login.Field)
			default:
				b.t.Drop(login.Field, podbridge.CodeUnsupported, "ECI gets one login for "+login.Registry+", the first that a kubelet would try, from "+
					sent[at].Field.String()+". Others are not tried. Use one login for all of the pod's images there.")
			}
		}
	}
}

func (b *builder) credential(login *plan.Credential) {
	b.t.Done(login.Field)
	b.spec.ImageRegistryCredential = append(b.spec.ImageRegistryCredential, RegistryCredential{login.Registry, login.Username.Reveal(), login.Password.Reveal()})
	n := len(b.spec.ImageRegistryCredential)
	b.markSecret("ImageRegistryCredential.%d.UserName", n)
	b.markSecret("ImageRegistryCredential.%d.Password", n)
}
