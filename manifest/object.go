package manifest

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kvalidation "k8s.io/apimachinery/pkg/util/validation"

	"github.com/podbridge/podbridge/internal/spelling"
	"github.com/podbridge/podbridge/internal/yamlnode"
	"github.com/podbridge/podbridge/manifest/internal/validation"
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
	set     *Set
	file    *file
	decoder yamlnode.Decoder

	count     int
	workloads []workload
	sources   []*source
	errs      []*Error
}

func (r *objectReader) warn(line int, format string, args ...any) {
	r.set.warn(Position{r.file.name, line}, format, args...)
}

// skipped tells of containers that give no pod.
func (r *objectReader) skipped(line int, format string, args ...any) {
	r.set.skipped(Position{r.file.name, line}, format, args...)
}

// decode returns the fields that only a later Kubernetes has. Any other unknown field is a
// problem, unless open passes over it.
func (r *objectReader) decode(n *yaml.Node, into any, open func(yamlnode.UnknownField) bool) (later []yamlnode.UnknownField, _ []yamlnode.Problem) {
	r.decoder.OnDuplicate = func(p yamlnode.Problem) {
		r.warn(p.Line, "%s: %s; the last value counts, as with kubectl", p.Field, p.Message)
	}
	r.decoder.Open = func(f yamlnode.UnknownField) bool {
		if !isLater(f) {
			return open(f)
		}
		later = append(later, f)
		return true
	}
	problems := r.decoder.Decode(n, into)
	return later, problems
}

// inStatus passes over what a cluster writes, which may be newer or older than this program.
func inStatus(f yamlnode.UnknownField) bool { return strings.HasPrefix(f.Path, "status.") }

func (r *objectReader) add(e *Error) {
	if len(r.errs) < yamlnode.MaxProblems {
		r.errs = append(r.errs, e)
	} else if len(r.errs) == yamlnode.MaxProblems {
		r.errs = append(r.errs, &Error{Position: Position{File: r.file.name}, Message: "too many errors"})
	}
}

// report records problems, and says whether there were any.
func (r *objectReader) report(problems ...yamlnode.Problem) bool {
	for _, p := range problems {
		r.add(&Error{Position: Position{r.file.name, p.Line}, Field: p.Field, Message: p.Message})
	}
	return len(problems) > 0
}

func (r *objectReader) fail(line int, field, format string, args ...any) {
	r.report(yamlnode.Problem{Line: line, Field: field, Message: fmt.Sprintf(format, args...)})
}

// document reads an object, or a bare list of objects such as jq's .items.
func (r *objectReader) document(n *yaml.Node) {
	objects := []*yaml.Node{n}
	if n.Tag == yamlnode.List {
		objects = n.Content
	}
	if r.file.found && !slices.ContainsFunc(objects, isObject) {
		r.warn(n.Line, "skipped: no apiVersion and kind, so not a Kubernetes object")
		return
	}
	for _, object := range objects {
		r.object(object, metav1.TypeMeta{})
	}
}

// object reads one object. The items of a PodList and its like imply their type.
func (r *objectReader) object(n *yaml.Node, implied metav1.TypeMeta) {
	if n.Tag != yamlnode.Map {
		r.fail(n.Line, "", "expected a Kubernetes object, with apiVersion and kind, but found %s", yamlnode.Describe(n.Tag))
		return
	}
	r.count++
	if r.runsTogether(n) {
		return
	}
	apiVersion, kind := r.typeField(n, "apiVersion", implied.APIVersion), r.typeField(n, "kind", implied.Kind)
	group, _, versioned := strings.Cut(apiVersion, "/")
	if apiVersion == "" || kind == "" {
		return
	}
	if versioned && strings.Contains(group, ".") { // The kinds that are read are all in groups without a dot.
		r.searchObject(n, kind)
		return
	}
	itemKind, isList := strings.CutSuffix(kind, kindList)
	known, ok := kinds[itemKind]
	switch {
	case kind == kindList:
		r.list(n, metav1.TypeMeta{})
	case !ok:
		if meant := spelling.Nearest(kind, kindNames); meant != "" {
			r.fail(yamlnode.Line(n, "kind"), "kind", "unknown kind; did you mean %q?", meant)
		} else {
			r.searchObject(n, kind)
		}
	case apiVersion != known.apiVersion:
		r.fail(yamlnode.Line(n, "apiVersion"), "apiVersion", "must be %s for a %s", known.apiVersion, kind)
	case isList:
		r.list(n, metav1.TypeMeta{APIVersion: apiVersion, Kind: itemKind})
	default:
		r.known(n, kind, known.empty())
	}
}

// runsTogether fails an object that has both its type and its metadata twice. It is two
// objects, and one would be lost.
func (r *objectReader) runsTogether(n *yaml.Node) bool {
	var twice *yaml.Node
	var firstLine int
	var metadataTwice bool
	for key, line := range yamlnode.Duplicates(n) {
		if twice == nil && (key.Value == "apiVersion" || key.Value == "kind") {
			twice, firstLine = key, line
		}
		metadataTwice = metadataTwice || key.Value == "metadata"
	}
	if twice == nil || !metadataTwice {
		return false
	}
	r.fail(twice.Line, twice.Value, "duplicate key, first on line %d; is a --- missing between two objects?", firstLine)
	return true
}

// typeField returns apiVersion or kind, or reports why it cannot and returns "".
func (r *objectReader) typeField(n *yaml.Node, name, implied string) string {
	text, written := yamlnode.Text(n, name), yamlnode.Get(n, name) != nil
	switch {
	case typeName.MatchString(text):
		return text
	case text != "":
		r.fail(yamlnode.Line(n, name), name, "has a space, or another character that no %s has", name)
		return ""
	case written:
		r.fail(yamlnode.Line(n, name), name, "must be a string that is not empty")
		return ""
	case implied != "":
		return implied
	}
	for key := range yamlnode.Fields(n) {
		if spelling.Nearest(key.Value, []string{name}) != "" {
			r.fail(key.Line, name, "missing; is it misspelt on this line?")
			return ""
		}
	}
	r.fail(n.Line, name, "missing; every Kubernetes object needs it")
	return ""
}

func (r *objectReader) list(n *yaml.Node, implied metav1.TypeMeta) {
	var list struct {
		metav1.TypeMeta `json:",inline"`
		Metadata        *yaml.Node   `json:"metadata"`
		Items           []*yaml.Node `json:"items"`
	}
	_, problems := r.decode(n, &list, inStatus)
	r.report(problems...)
	for _, item := range list.Items {
		r.object(item, implied)
	}
}

// settleName fills in the name and namespace as an API server would, and reports
// whether it would take them.
func (r *objectReader) settleName(n *yaml.Node, kind string, object metav1.Object) bool {
	if object.GetName() == "" && object.GetGenerateName() != "" {
		object.SetName(generatedName(object.GetGenerateName()))
	}
	object.SetNamespace(cmp.Or(object.GetNamespace(), metav1.NamespaceDefault))
	field, problem := "metadata.name", ""
	switch {
	case object.GetName() == "":
		problem = "missing; a " + kind + " needs a name"
	case len(kvalidation.IsDNS1123Subdomain(object.GetName())) > 0:
		problem = "must be at most 253 lower-case letters, digits, and inner hyphens and dots"
	case kind == kindVolume:
		object.SetNamespace(metav1.NamespaceNone)
	case len(kvalidation.IsDNS1123Label(object.GetNamespace())) > 0:
		field, problem = "metadata.namespace", "must be at most 63 lower-case letters, digits and inner hyphens"
	}
	if problem != "" {
		r.fail(yamlnode.Line(n, field), field, "%s", problem)
	}
	return problem == ""
}

// known reads an object of one of the kinds.
func (r *objectReader) known(n *yaml.Node, kind string, object metav1.Object) {
	if sign := patchSign(n, kind); r.file.found && sign != "" {
		r.warn(n.Line, "skipped: this %s has %s, so it is taken for a patch; check the output of kustomize build", kind, sign)
		return
	}
	later, problems := r.decode(n, object, inStatus)
	if r.report(problems...) || !r.settleName(n, kind, object) {
		return
	}
	from, podPath := origin{r.file, n.Line}, templatePath(kind)
	findings := r.laterFindings(later, podPath)
	switch kind {
	case kindConfigMap, kindSecret, kindService, kindClaim, kindVolume:
		r.sources = append(r.sources, &source{from, kind, object})
		return
	}
	// This comes before firstPod, which writes to the template.
	findings = append(findings, validation.Object(kind, object)...)
	pod, claims := firstPod(object)
	if len(pod.Spec.Containers) == 0 {
		field := podPath + "spec.containers"
		r.fail(yamlnode.Line(n, field), field, "missing; a pod needs a container")
		return
	}
	where := lines{object: n, template: yamlnode.Get(n, podPath)}
	if set, ok := object.(*appsv1.StatefulSet); ok {
		where.added = statefulLines(n, set, pod)
	}
	r.workloads = append(r.workloads, workload{from, kind, where, pod, claims, findings})
}

// generatedName stands for the name that an API server would make up.
func generatedName(prefix string) string {
	const longestPrefix = 58
	return prefix[:min(len(prefix), longestPrefix)] + "xxxxx"
}
