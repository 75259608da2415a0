package plan

import (
	"cmp"
	"maps"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
)

// apiService is the Service in the default namespace that every pod is linked to.
const apiService = "kubernetes"

// serviceLinks plans the variables that give Services' addresses.
func (b *builder) serviceLinks() {
	if b.opts.EnvResolved {
		return
	}
	f := b.field(b.root, "enableServiceLinks", nil).defaultIf(true)
	services := b.opts.Sources.Services
	var own map[string]*v1.Service
	if *b.spec.EnableServiceLinks && len(services) > 0 {
		own = (&catalog[*v1.Service]{objects: services, namespace: b.plan.Identity.Namespace}).index()
	}
	api := (&catalog[*v1.Service]{objects: services, namespace: v1.NamespaceDefault}).find(apiService)
	// A Service of that name in the pod's own namespace takes the API server's place.
	shadowed := linkable(own[apiService]) && own[apiService] != api
	if !shadowed {
		delete(own, apiService)
	}

	switch host, port, ok := splitAddress(b.opts.Node.APIServer); {
	case shadowed:
	case ok:
		b.links = appendLinks(b.links, f, apiService, host, []v1.ServicePort{{Name: "https", Port: port}})
	case linkable(api):
		b.links = appendLinks(b.links, f, apiService, api.Spec.ClusterIP, api.Spec.Ports)
	default:
		b.field(f, "", leftNoAPIServer)
		b.unlinked = true
	}
	for _, name := range slices.Sorted(maps.Keys(own)) {
		switch service := own[name]; {
		case linkable(service):
			b.links = appendLinks(b.links, f, name, service.Spec.ClusterIP, service.Spec.Ports)
		case service.Spec.ClusterIP == "" && service.Spec.Type != v1.ServiceTypeExternalName:
			b.assumedLinks = appendLinks(b.assumedLinks, f, name, placeholder, service.Spec.Ports)
		}
	}
	slices.SortStableFunc(b.assumedLinks, byName)
	// Where two Services give the same name, the later one stays.
	slices.Reverse(b.links)
	slices.SortStableFunc(b.links, byName)
	b.links = slices.CompactFunc(b.links, func(a, b EnvVar) bool { return a.Name == b.Name })
}

// linkName matches the variables that give a Service's address.
var linkName = regexp.MustCompile(`^[A-Z0-9_]+_(SERVICE_HOST|SERVICE_PORT(_[A-Z0-9_]+)?|PORT_\d+_(TCP|UDP|SCTP)(_ADDR|_PORT|_PROTO)?)$`)

// absentVar is the value of a variable that is not set: none, unless a cluster would set it.
// The pod then counts on a service link, so its loss is no longer the node's business alone.
func (b *builder) absentVar(f *Field, name string) (Text, bool) {
	if value, ok := findVar(b.assumedLinks, name); ok {
		b.report(f, podbridge.Approximated, podbridge.CodeAssumed, "$("+name+") comes from a Service that has no cluster IP yet, so "+
			quote(placeholder)+" stands in for its address. In a cluster the real one is filled in.")
		return value, true
	}
	ofAPIServer := b.unlinked && (strings.HasPrefix(name, "KUBERNETES_SERVICE_") || strings.HasPrefix(name, "KUBERNETES_PORT"))
	switch {
	case ofAPIServer && b.opts.AssumeReferences:
		b.missing(f, "Service default/kubernetes")
	case ofAPIServer:
		b.note(f, *leftUnlinked)
	case b.plan.Identity.UID == "" && *b.spec.EnableServiceLinks && linkName.MatchString(name):
		b.report(f, podbridge.Approximated, podbridge.CodeAssumed, quote(name)+
			" looks like the address of a Service that was not given, so the reference stays as it is written. In a cluster that has the Service it is filled in.")
	default:
		return Text{}, false
	}
	return asWritten(name), true
}

// asWritten is what stays of a reference that can't be expanded.
func asWritten(name string) Text { return PlainText("$(" + name + ")") }

func linkable(s *v1.Service) bool {
	return s != nil && isIP(s.Spec.ClusterIP) && len(s.Spec.Ports) > 0
}

func appendLinks(links []EnvVar, f *Field, service, host string, ports []v1.ServicePort) []EnvVar {
	set := func(name, value string) { links = append(links, EnvVar{f, name, PlainText(value)}) }
	links = slices.Grow(links, 3+5*len(ports))
	prefix := envName(service)
	set(prefix+"_SERVICE_HOST", host)
	for i, port := range ports {
		number, protocol := strconv.Itoa(int(port.Port)), string(cmp.Or(port.Protocol, v1.ProtocolTCP))
		scheme := strings.ToLower(protocol)
		url := scheme + "://" + net.JoinHostPort(host, number)
		if i == 0 {
			set(prefix+"_SERVICE_PORT", number)
			set(prefix+"_PORT", url)
		}
		if port.Name != "" {
			set(prefix+"_SERVICE_PORT_"+envName(port.Name), number)
		}
		name := prefix + "_PORT_" + number + "_" + strings.ToUpper(protocol)
		set(name, url)
		set(name+"_PROTO", scheme)
		set(name+"_PORT", number)
		set(name+"_ADDR", host)
	}
	return links
}

func envName(name string) string { return strings.ToUpper(strings.ReplaceAll(name, "-", "_")) }
