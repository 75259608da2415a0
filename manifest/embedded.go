package manifest

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/distribution/reference"
	"go.yaml.in/yaml/v4"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kvalidation "k8s.io/apimachinery/pkg/util/validation"

	"github.com/podbridge/podbridge/internal/yamlnode"
	"github.com/podbridge/podbridge/manifest/internal/validation"
)

// A kind that this package does not know may hold pod templates anywhere. They are found by
// their shape. Its controller completes them, so what they lack is no mistake.

// placeholder matches what a controller or a script would replace.
var placeholder = regexp.MustCompile(`\{\{|\$`)

// A search looks through one object for containers.
type search struct {
	*objectReader
	kind  string
	owner metav1.ObjectMeta
	found []workload
}

// searchObject adds the pods of an object of any kind.
func (r *objectReader) searchObject(n *yaml.Node, kind string) {
	s := search{objectReader: r, kind: kind, owner: ownerOf(n, kind)}
	for key, value := range yamlnode.Fields(n) {
		if key.Value != "metadata" && key.Value != "status" {
			s.walk(n, key, value, true)
		}
	}
	for i, w := range s.found {
		if len(s.found) > 1 {
			w.pod.Name = fmt.Sprintf("%s-%d", w.pod.Name, i+1)
		}
		r.workloads = append(r.workloads, w)
	}
}

// ownerOf returns the name and namespace for an object's pods. Either may be absent, or a placeholder.
func ownerOf(n *yaml.Node, kind string) metav1.ObjectMeta {
	owner := metav1.ObjectMeta{Name: yamlnode.Text(n, "metadata.name"), Namespace: yamlnode.Text(n, "metadata.namespace")}
	if prefix := yamlnode.Text(n, "metadata.generateName"); owner.Name == "" && prefix != "" {
		owner.Name = generatedName(prefix)
	}
	if len(kvalidation.IsDNS1123Subdomain(owner.Name)) > 0 {
		owner.Name = strings.ToLower(kind)
	}
	if len(kvalidation.IsDNS1123Label(owner.Namespace)) > 0 {
		owner.Namespace = metav1.NamespaceDefault
	}
	return owner
}

// walk looks at n, which is the value of a key of parent, or an item of that value. With
// top, parent is the object itself.
func (s *search) walk(parent, key, n *yaml.Node, top bool) {
	for _, item := range yamlnode.Items(n) {
		s.walk(n, item, item, false)
	}
	kind, containers := yamlnode.Text(n, "kind"), yamlnode.Items(yamlnode.Get(n, "containers"))
	switch {
	case n.Tag != yamlnode.Map:
	case typeName.MatchString(kind) && yamlnode.Get(n, "apiVersion") != nil && yamlnode.Get(n, "metadata.name") != nil:
		s.searchObject(n, kind)
	case slices.ContainsFunc(containers, func(c *yaml.Node) bool { return c.Tag == yamlnode.Map }):
		template := parent
		if key.Value != "spec" || top && s.kind != podType.Kind {
			template = nil
		}
		if why := s.read(template, key, n); why != "" {
			s.skip(key.Line, why)
			s.walkFields(n, false)
		}
	case yamlnode.Text(n, "image") != "":
		s.skip(key.Line, "a container outside a pod template")
		s.walkFields(n, false)
	default:
		s.walkFields(n, true)
	}
}

// walkFields leaves out the lists of containers, if their map has been told of already.
func (s *search) walkFields(n *yaml.Node, withContainers bool) {
	for key, value := range yamlnode.Fields(n) {
		if withContainers || key.Value != "containers" && key.Value != "initContainers" {
			s.walk(n, key, value, false)
		}
	}
}

func (s *search) skip(line int, what string) {
	s.skipped(line, "not checked: this %s has %s", s.kind, what)
}

// read adds the pod of a spec, or says why it can't. The template is what holds the spec and
// its metadata. Without one, only a map with nothing but a pod's fields counts as a spec.
func (s *search) read(template, key, spec *yaml.Node) (why string) {
	root := &yaml.Node{Kind: yaml.MappingNode, Tag: yamlnode.Map, Line: key.Line}
	root.Content = append(root.Content, &yaml.Node{Value: "spec", Line: key.Line}, spec)
	for name, value := range yamlnode.Fields(template) {
		if name.Value == "metadata" {
			root.Content = append(root.Content, name, value)
		}
	}
	var pod v1.PodTemplateSpec
	var foreign []yamlnode.UnknownField
	later, problems := s.decode(root, &pod, func(f yamlnode.UnknownField) bool {
		foreign = append(foreign, f)
		return true
	})
	switch {
	case len(problems) > 0:
		return fmt.Sprintf("containers that are no pod's, since %s on line %d %s", problems[0].Field, problems[0].Line, problems[0].Message)
	case template == nil && len(foreign) > 0:
		return "containers outside a pod template"
	}
	standIns, why := completeContainers(&pod.Spec)
	if why != "" {
		return why
	}
	w := workload{origin: origin{s.file, key.Line}, kind: s.kind, lines: lines{template: root}, pod: fromTemplate(&s.owner, pod)}
	w.findings = validation.Pod(&w.pod.ObjectMeta, &w.pod.Spec)
	for _, f := range w.findings {
		if placeholder.MatchString(yamlnode.Text(root, f.Field)) {
			return fmt.Sprintf("a pod template with a placeholder on line %d", yamlnode.Line(root, f.Field))
		}
	}
	w.findings = append(w.findings, s.laterFindings(later, "")...)
	if standIns {
		s.warn(key.Line, "an image is a placeholder, so %s stands in for it", standInImage)
	}
	for _, f := range foreign {
		s.warn(f.Key.Line, "%s: not checked: a pod has no such field, so it is taken to be the %s's own", f.Path, s.kind)
	}
	for _, name := range addAbsentVolumes(&w.pod.Spec) {
		s.warn(key.Line, "the pod template has no volume %q, so it is taken to be a claim that the %s adds", name, s.kind)
	}
	s.found = append(s.found, w)
	return ""
}

const standInImage = "placeholder.invalid/image:1"

// completeContainers names the containers that have no name, and replaces images that are
// placeholders. It says why the pod can't be judged, if a container has no image at all.
func completeContainers(spec *v1.PodSpec) (standIns bool, why string) {
	for i, c := range containersOf(spec) {
		c.Name = cmp.Or(c.Name, fmt.Sprint("container-", i))
		if placeholder.MatchString(c.Image) {
			c.Image, standIns = standInImage, true
		}
		if c.Image == "" {
			return false, "a container without an image"
		}
		if _, err := reference.ParseNormalizedNamed(c.Image); err != nil { // A policy has patterns there.
			return false, "a container whose image is no image's name"
		}
	}
	return standIns, ""
}

// addAbsentVolumes gives a claim to each mount that names no volume, and returns their names.
func addAbsentVolumes(spec *v1.PodSpec) (added []string) {
	known := map[string]bool{}
	for i := range spec.Volumes {
		known[spec.Volumes[i].Name] = true
	}
	for _, c := range containersOf(spec) {
		for _, mount := range c.VolumeMounts {
			if !known[mount.Name] {
				claim := &v1.PersistentVolumeClaimVolumeSource{ClaimName: mount.Name}
				spec.Volumes = append(spec.Volumes, v1.Volume{Name: mount.Name, VolumeSource: v1.VolumeSource{PersistentVolumeClaim: claim}})
				known[mount.Name], added = true, append(added, mount.Name)
			}
		}
	}
	return added
}

func containersOf(spec *v1.PodSpec) (all []*v1.Container) {
	for _, containers := range [][]v1.Container{spec.InitContainers, spec.Containers} {
		for i := range containers {
			all = append(all, &containers[i])
		}
	}
	return all
}
