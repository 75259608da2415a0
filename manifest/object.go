package manifest

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/podbridge/podbridge/internal/yamldoc"
)

const (
	kindConfigMap = "ConfigMap"
	kindSecret    = "Secret"
	kindService   = "Service"
	kindClaim     = "PersistentVolumeClaim"
	kindVolume    = "PersistentVolume"
	kindList      = "List"
)

// kinds are the kinds that are read, with the version that clusters serve.
var kinds = map[string]struct {
	apiVersion string
	empty      func() metav1.Object
}{
	"Pod":                   {"v1", func() metav1.Object { return new(v1.Pod) }},
	"ReplicationController": {"v1", func() metav1.Object { return new(v1.ReplicationController) }},
	"Deployment":            {"apps/v1", func() metav1.Object { return new(appsv1.Deployment) }},
	"ReplicaSet":            {"apps/v1", func() metav1.Object { return new(appsv1.ReplicaSet) }},
	"StatefulSet":           {"apps/v1", func() metav1.Object { return new(appsv1.StatefulSet) }},
	"DaemonSet":             {"apps/v1", func() metav1.Object { return new(appsv1.DaemonSet) }},
	"Job":                   {"batch/v1", func() metav1.Object { return new(batchv1.Job) }},
	"CronJob":               {"batch/v1", func() metav1.Object { return new(batchv1.CronJob) }},
	kindConfigMap:           {"v1", func() metav1.Object { return new(v1.ConfigMap) }},
	kindSecret:              {"v1", func() metav1.Object { return new(v1.Secret) }},
	kindService:             {"v1", func() metav1.Object { return new(v1.Service) }},
	kindClaim:               {"v1", func() metav1.Object { return new(v1.PersistentVolumeClaim) }},
	kindVolume:              {"v1", func() metav1.Object { return new(v1.PersistentVolume) }},
}

var kindNames = append(slices.Sorted(maps.Keys(kinds)), kindList)

// typeName matches what can be a kind or an apiVersion. Anything else would be skipped
// as some other kind, though it may look like "Pod".
var typeName = regexp.MustCompile(`^[A-Za-z0-9./-]+$`)

// objectReader sorts the documents of one file into workloads and sources.
type objectReader struct {
	file    *file
	warn    func(Position, string, ...any)
	decoder yamldoc.Decoder

	count     int
	workloads []workload
	sources   []*source
	errs      []error
}

func newObjectReader(f *file, warn func(Position, string, ...any)) *objectReader {
	return &objectReader{file: f, warn: warn, decoder: yamldoc.Decoder{
		// A status is written by a cluster, which may be newer or older than this program.
		Open: func(path string) bool { return strings.HasPrefix(path, "status.") },
		OnDuplicate: func(p yamldoc.Problem) {
			warn(Position{f.name, p.Line}, "%s: %s; the last value counts, as with kubectl", p.Field, p.Message)
		},
	}}
}

// report records problems, and says whether there were any.
func (r *objectReader) report(problems ...yamldoc.Problem) bool {
	for _, p := range problems {
		if len(r.errs) < yamldoc.MaxProblems {
			r.errs = append(r.errs, &Error{Position{r.file.name, p.Line}, p.Field, p.Message})
		} else if len(r.errs) == yamldoc.MaxProblems {
			r.errs = append(r.errs, &Error{Position: Position{File: r.file.name}, Message: "too many errors"})
		}
	}
	return len(problems) > 0
}

func (r *objectReader) fail(line int, field, format string, args ...any) {
	r.report(yamldoc.Problem{Line: line, Field: field, Message: fmt.Sprintf(format, args...)})
}

// document reads an object, or a bare list of objects such as jq's .items.
func (r *objectReader) document(n *yamldoc.Node) {
	objects := []*yamldoc.Node{n}
	if n.Kind == yamldoc.List {
		objects = n.Items
	}
	if r.file.found && !slices.ContainsFunc(objects, isObject) {
		r.warn(Position{r.file.name, n.Line}, "skipped: no apiVersion and kind, so not a Kubernetes object")
		return
	}
	for _, object := range objects {
		r.object(object, metav1.TypeMeta{})
	}
}

// object reads one object. The items of a PodList and its like imply their type.
func (r *objectReader) object(n *yamldoc.Node, implied metav1.TypeMeta) {
	if n.Kind != yamldoc.Map {
		r.fail(n.Line, "", "expected a Kubernetes object, with apiVersion and kind, but found %s", n.Kind)
		return
	}
	r.count++
	apiVersion, kind := r.typeField(n, "apiVersion", implied.APIVersion), r.typeField(n, "kind", implied.Kind)
	group, _, versioned := strings.Cut(apiVersion, "/")
	if apiVersion == "" || kind == "" {
		return
	}
	if versioned && strings.Contains(group, ".") { // The kinds that are read are all in groups without a dot.
		r.skip(n, kind)
		return
	}
	itemKind, isList := strings.CutSuffix(kind, kindList)
	known, ok := kinds[itemKind]
	switch {
	case kind == kindList:
		r.list(n, metav1.TypeMeta{})
	case !ok:
		if meant := yamldoc.Nearest(kind, kindNames); meant != "" {
			r.fail(n.Locate("kind"), "kind", "unknown kind; did you mean %q?", meant)
		} else {
			r.skip(n, kind)
		}
	case apiVersion != known.apiVersion:
		r.fail(n.Locate("apiVersion"), "apiVersion", "must be %s for a %s", known.apiVersion, kind)
	case isList:
		r.list(n, metav1.TypeMeta{APIVersion: apiVersion, Kind: itemKind})
	default:
		r.decode(n, kind, known.empty())
	}
}

func (r *objectReader) decode(n *yamldoc.Node, kind string, object metav1.Object) {
	if sign := patchSign(n, kind); r.file.found && sign != "" {
		r.warn(Position{r.file.name, n.Line}, "skipped: this %s has %s, so it is taken for a patch; check the output of kustomize build", kind, sign)
	} else if !r.report(r.decoder.Decode(n, object)...) {
		r.add(n, kind, object)
	}
}

// skip tells of an object of another kind that has a pod's spec in one of the usual places,
// since its user may think that it was checked.
func (r *objectReader) skip(n *yamldoc.Node, kind string) {
	for _, f := range n.Fields {
		if repeated := yamldoc.Duplicate(f); repeated != "" && (f.Key == "kind" || f.Key == "apiVersion") {
			r.decoder.OnDuplicate(yamldoc.Problem{Line: f.Line, Field: f.Key, Message: repeated})
		}
	}
	for _, path := range []string{"spec.template.spec.containers", "template.spec.containers", "spec.containers"} {
		if below(n, path) != nil {
			r.warn(Position{r.file.name, n.Line}, "skipped: this %s has containers, but pods are read only from Kubernetes' own workloads", kind)
			return
		}
	}
}

// below returns the value at a path of keys with dots between, or nil.
func below(n *yamldoc.Node, path string) *yamldoc.Node {
	for key := range strings.FieldsFuncSeq(path, func(r rune) bool { return r == '.' }) {
		if n == nil {
			break
		}
		n = n.Get(key)
	}
	return n
}

// typeField returns apiVersion or kind, or reports why it cannot and returns "".
// If it is written twice and metadata is too, two objects have run together, and one would be lost.
func (r *objectReader) typeField(n *yamldoc.Node, name, implied string) string {
	runTogether := slices.ContainsFunc(n.Fields, func(f yamldoc.Field) bool { return f.Key == "metadata" && yamldoc.Duplicate(f) != "" })
	for _, f := range n.Fields {
		switch {
		case f.Key != name:
			continue
		case runTogether && yamldoc.Duplicate(f) != "":
			r.fail(f.Line, name, "%s", yamldoc.Duplicate(f))
		case f.Value.Kind != yamldoc.String || f.Value.Text == "":
			r.fail(f.Line, name, "must be a string that is not empty")
		case !typeName.MatchString(f.Value.Text):
			r.fail(f.Line, name, "has a space, or another character that no %s has", name)
		default:
			return f.Value.Text
		}
		return ""
	}
	if implied != "" {
		return implied
	}
	for _, f := range n.Fields {
		if yamldoc.Nearest(f.Key, []string{name}) != "" {
			r.fail(f.Line, name, "missing; is it misspelt on this line?")
			return ""
		}
	}
	r.fail(n.Line, name, "missing; every Kubernetes object needs it")
	return ""
}

func (r *objectReader) list(n *yamldoc.Node, implied metav1.TypeMeta) {
	var list struct {
		metav1.TypeMeta `json:",inline"`
		Metadata        *yamldoc.Node   `json:"metadata"`
		Items           []*yamldoc.Node `json:"items"`
	}
	r.report(r.decoder.Decode(n, &list)...)
	for _, item := range list.Items {
		r.object(item, implied)
	}
}

// settleName fills in the name and namespace as an API server would, and reports
// whether it would take them.
func (r *objectReader) settleName(n *yamldoc.Node, kind string, object metav1.Object) bool {
	if object.GetName() == "" && object.GetGenerateName() != "" {
		object.SetName(generatedName(object.GetGenerateName()))
	}
	object.SetNamespace(cmp.Or(object.GetNamespace(), metav1.NamespaceDefault))
	field, problem := "metadata.name", ""
	switch {
	case object.GetName() == "":
		problem = "missing; a " + kind + " needs a name"
	case len(validation.IsDNS1123Subdomain(object.GetName())) > 0:
		problem = "must be at most 253 lower-case letters, digits, and inner hyphens and dots"
	case kind == kindVolume:
		object.SetNamespace(metav1.NamespaceNone)
	case len(validation.IsDNS1123Label(object.GetNamespace())) > 0:
		field, problem = "metadata.namespace", "must be at most 63 lower-case letters, digits and inner hyphens"
	}
	if problem != "" {
		r.fail(n.Locate(field), field, "%s", problem)
	}
	return problem == ""
}

func (r *objectReader) add(n *yamldoc.Node, kind string, object metav1.Object) {
	if !r.settleName(n, kind, object) {
		return
	}
	from := origin{r.file, n.Line}
	switch kind {
	case kindConfigMap, kindSecret, kindService, kindClaim, kindVolume:
		r.sources = append(r.sources, &source{from, kind, object})
		return
	}
	pod, claims := firstPod(object)
	if len(pod.Spec.Containers) == 0 {
		field := templatePath(kind) + "spec.containers"
		r.fail(n.Locate(field), field, "missing; a pod needs a container")
		return
	}
	var added map[string]int
	if set, ok := object.(*appsv1.StatefulSet); ok {
		added = statefulLines(n, set, pod)
	}
	r.workloads = append(r.workloads, workload{from, kind, lines{below(n, templatePath(kind)), added}, pod, claims})
}

// generatedName stands for the name that an API server would make up.
func generatedName(prefix string) string {
	const longestPrefix = 58
	return prefix[:min(len(prefix), longestPrefix)] + "xxxxx"
}
