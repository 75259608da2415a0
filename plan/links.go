package plan

import (
	"cmp"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"

	v1 "k8s.io/api/core/v1"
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
		b.link(f, apiService, host, []v1.ServicePort{{Name: "https", Port: port}})
	case linkable(api):
		b.link(f, apiService, api.Spec.ClusterIP, api.Spec.Ports)
	default:
		b.field(f, "", leftNoAPIServer)
		b.unlinked = true
	}
	if len(own) > 0 {
		for _, name := range slices.Sorted(maps.Keys(own)) {
			if service := own[name]; linkable(service) {
				b.link(f, name, service.Spec.ClusterIP, service.Spec.Ports)
			}
		}
	}
	// Where two Services give the same name, the later one stays.
	slices.Reverse(b.links)
	slices.SortStableFunc(b.links, byName)
	b.links = slices.CompactFunc(b.links, func(a, b EnvVar) bool { return a.Name == b.Name })
}

// absentVar is the value of a variable that is not set: none, unless a kubelet always sets
// it. The pod then counts on a default, so its loss is no longer the node's business alone.
func (b *builder) absentVar(f *Field, name string) (Text, bool) {
	if !b.unlinked || !strings.HasPrefix(name, "KUBERNETES_SERVICE_") && !strings.HasPrefix(name, "KUBERNETES_PORT") {
		return Text{}, false
	}
	if b.opts.AssumeReferences {
		b.missing(f, "Service default/kubernetes")
	} else {
		b.note(f, *leftUnlinked)
	}
	return asWritten(name), true
}

// asWritten is what stays of a reference that can't be expanded.
func asWritten(name string) Text { return PlainText("$(" + name + ")") }

func linkable(s *v1.Service) bool {
	return s != nil && isIP(s.Spec.ClusterIP) && len(s.Spec.Ports) > 0
}

func (b *builder) link(f *Field, service, host string, ports []v1.ServicePort) {
	set := func(name, value string) { b.links = append(b.links, EnvVar{f, name, PlainText(value)}) }
	b.links = slices.Grow(b.links, 3+5*len(ports))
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
}

func envName(name string) string { return strings.ToUpper(strings.ReplaceAll(name, "-", "_")) }
