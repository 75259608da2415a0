package manifest

import (
	"regexp"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// A pod gets variables for each Service of its namespace that has an address. Most Services
// in files have none yet, and matter only to a pod that writes $(NAME_SERVICE_HOST) or the like.

var (
	apiServer = key{kindService, metav1.NamespaceDefault, "kubernetes"}
	// variable matches a reference to a variable whose name is short enough to be a Service's.
	variable = regexp.MustCompile(`\$\(([A-Z0-9_]{1,150})\)`)
)

// links are the Services of one namespace that have an address.
type links struct {
	// shared are the same for every pod, so that pods times Services is no cost.
	shared   []*v1.Service
	isShared map[*v1.Service]bool
	// rivals are the names that are given more than once, with differences.
	rivals []string
}

func hasAddress(s *v1.Service) bool {
	return s.Spec.ClusterIP != "" && s.Spec.ClusterIP != v1.ClusterIPNone
}

func (l *links) share(service *v1.Service) {
	if !l.isShared[service] {
		l.isShared[service], l.shared = true, append(l.shared, service)
	}
}

// linksByNamespace sorts the Services that have an address in any of the files.
func (x *index) linksByNamespace() map[string]*links {
	byNamespace := map[string]*links{}
	for _, k := range x.addressed {
		if byNamespace[k.namespace] == nil {
			byNamespace[k.namespace] = &links{isShared: map[*v1.Service]bool{}}
		}
		if l, n := byNamespace[k.namespace], x.byKey[k]; n.rival != nil {
			l.rivals = append(l.rivals, k.name)
		} else {
			l.share(n.last.object.(*v1.Service))
		}
	}
	// Every pod is told of the API server's Service.
	if n := x.byKey[apiServer]; n != nil && n.rival == nil {
		for _, l := range byNamespace {
			l.share(n.last.object.(*v1.Service))
		}
	}
	return byNamespace
}

// services returns the Services that the pod names, and all that it gets variables for.
func (r resolver) services(withLinks bool) (named, all []*v1.Service) {
	if r.byKey[apiServer] != nil {
		named = append(named, r.find(apiServer).(*v1.Service))
	}
	if !withLinks {
		return named, named
	}
	namespace := r.pod.Namespace
	for _, name := range serviceNames(&r.pod.Spec) {
		if k := (key{kindService, namespace, name}); r.byKey[k] != nil && k != apiServer {
			named = append(named, r.find(k).(*v1.Service))
		}
	}
	l := r.links[namespace]
	if l == nil {
		return named, named
	}
	all = slices.Clip(l.shared)
	for _, service := range slices.Concat(named, findAll[*v1.Service](r, kindService, namespace, l.rivals)) {
		if !l.isShared[service] {
			all = append(all, service)
		}
	}
	return named, all
}

// serviceNames returns the name of each Service that could give a variable that the pod refers to.
func serviceNames(spec *v1.PodSpec) (names []string) {
	for _, c := range containersOf(spec) {
		texts := slices.Concat(c.Command, c.Args)
		for _, entry := range c.Env {
			texts = append(texts, entry.Value)
		}
		for _, mount := range c.VolumeMounts {
			texts = append(texts, mount.SubPathExpr)
		}
		for _, match := range variable.FindAllStringSubmatch(strings.Join(texts, " "), -1) {
			words := strings.Split(strings.ToLower(match[1]), "_")
			for i, word := range words {
				if word == "service" || word == "port" {
					names = append(names, strings.Join(words[:i], "-"))
				}
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
