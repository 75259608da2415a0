// Package validation finds the mistakes in a pod or workload for which an API server rejects it.
//
// It leaves out the rules that package plan applies to every pod, such as that a mount names
// a volume. It takes the objects as they are written, without defaults. A value that any
// Kubernetes release or feature gate allows is no mistake here.
package validation

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	kvalidation "k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/podbridge/podbridge"
)

// A place is a field's path, and the list that its mistakes go to.
type place struct {
	path     string
	findings *[]podbridge.Finding
}

func (p place) child(name string) place {
	if p.path != "" {
		name = p.path + "." + name
	}
	return place{name, p.findings}
}

func (p place) index(i int) place    { return place{fmt.Sprintf("%s[%d]", p.path, i), p.findings} }
func (p place) key(key string) place { return place{p.path + "[" + key + "]", p.findings} }

// maxFindings bounds the mistakes of one object, since each takes a search to find its line.
const maxFindings = 100

// rejectIf records a mistake. No message holds a value, since any value may be secret.
func (p place) rejectIf(wrong bool, message string) {
	if wrong && len(*p.findings) < maxFindings {
		*p.findings = append(*p.findings, podbridge.Finding{
			Field: p.path, Code: podbridge.CodeInvalid, Severity: podbridge.Refused, Scope: podbridge.ScopePod, Message: message,
		})
	}
}

func (p place) require(given bool) { p.rejectIf(!given, "This is required.") }

// A format is a kind of name, with the sentence that describes it.
type format struct {
	problems func(string) []string
	rule     string
}

var (
	dnsLabel     = format{kvalidation.IsDNS1123Label, "This must be 1 to 63 lower-case letters, digits and inner hyphens."}
	dnsSubdomain = format{kvalidation.IsDNS1123Subdomain, "This must be 1 to 253 lower-case letters, digits, and inner hyphens and dots."}
	labelKey     = format{kvalidation.IsQualifiedName, "A key must be 1 to 63 letters, digits and inner '-', '_' and '.', which may follow a domain and a slash."}
	labelValue   = format{kvalidation.IsValidLabelValue, "A label's value must be at most 63 letters, digits and inner '-', '_' and '.'."}
	portName     = format{kvalidation.IsValidPortName, "A port's name must be at most 15 lower-case letters, digits and single inner hyphens, with at least one letter."}
	dataKey      = format{kvalidation.IsConfigMapKey, "A key must be 1 to 253 letters, digits, '-', '_' and '.'."}
	headerName   = format{kvalidation.IsHTTPHeaderName, "A header's name must be letters, digits and hyphens."}
	envName      = format{kvalidation.IsRelaxedEnvVarName, "This must be printable ASCII without \"=\"."}
)

func (p place) is(f format, text string) { p.rejectIf(len(f.problems(text)) > 0, f.rule) }

func (p place) isIfSet(f format, text string) {
	if text != "" {
		p.is(f, text)
	}
}

// oneOf checks a required value.
func oneOf[T ~string](p place, value T, allowed ...string) {
	p.rejectIf(!slices.Contains(allowed, string(value)), "This must be one of "+strings.Join(allowed, ", ")+".")
}

// oneOfIfSet checks a value whose default stands in for the empty string.
func oneOfIfSet[T ~string](p place, value T, allowed ...string) {
	if value != "" {
		oneOf(p, value, allowed...)
	}
}

// oneOfIfGiven checks a value whose default stands in for nil.
func oneOfIfGiven[T ~string](p place, value *T, allowed ...string) {
	if value != nil {
		oneOf(p, *value, allowed...)
	}
}

func atLeast[T int32 | int64](p place, n *T, least T) {
	if n != nil && *n < least {
		p.rejectIf(true, fmt.Sprintf("This must be at least %d.", least))
	}
}

// seen holds the values that a list has had so far.
type seen map[string]bool

func (s seen) once(p place, value string) {
	p.rejectIf(s[value], "This is used twice.")
	s[value] = true
}

func count(set ...bool) (n int) {
	for _, isSet := range set {
		if isSet {
			n++
		}
	}
	return n
}

func hasBackstep(name string) bool { return slices.Contains(strings.Split(name, "/"), "..") }

func (p place) relativePath(name string) {
	p.rejectIf(path.IsAbs(name) || hasBackstep(name), "The path must be relative, with no \"..\" in it.")
}

func (p place) labels(labels map[string]string) {
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		p.key(key).is(labelKey, key)
		p.key(key).is(labelValue, labels[key])
	}
}

func (p place) metadata(meta metav1.Object) {
	p.child("labels").labels(meta.GetLabels())
	var size int
	annotations := meta.GetAnnotations()
	for _, key := range slices.Sorted(maps.Keys(annotations)) {
		p.child("annotations").key(key).is(labelKey, strings.ToLower(key))
		size += len(key) + len(annotations[key])
	}
	p.child("annotations").rejectIf(size > 256<<10, "All annotations together can have at most 256 KiB.")
}

func (p place) selector(selector *metav1.LabelSelector) {
	if selector == nil {
		return
	}
	p.child("matchLabels").labels(selector.MatchLabels)
	for i, expression := range selector.MatchExpressions {
		errs := metavalidation.ValidateLabelSelectorRequirement(expression, metavalidation.LabelSelectorValidationOptions{}, field.NewPath(""))
		p.child("matchExpressions").index(i).rejectIf(len(errs) > 0,
			"This needs a label's key, and either In or NotIn with labels' values, or Exists or DoesNotExist without any.")
	}
}
