package podbridge

import (
	"cmp"
	"slices"
	"strings"
)

// A Finding tells of one field of a pod that does not mean on a back end what it
// means on a kubelet. It never holds a secret value.
type Finding struct {
	// Field is the path of the field, such as
	// "spec.containers[0].securityContext.runAsUser".
	Field    string   `json:"field"`
	Code     Code     `json:"code"`
	Severity Severity `json:"severity"`
	Scope    Scope    `json:"scope"`
	// Message says what happens instead, and what the user can do. Its wording may
	// change between releases; the code does not.
	Message string `json:"message"`
	// Waived is set when the finding would refuse the pod, had the [Policy] not
	// allowed it.
	Waived bool `json:"waived,omitempty"`
	// NamedWaiver, if set, is an entry for [Policy.Allow] that waives this refusal
	// together with others of its kind, such as [AllowRestricted].
	NamedWaiver string `json:"namedWaiver,omitempty"`
	// Missing is set if the code is [CodeMissingReference].
	Missing Missing `json:"-"`
	// Duties is set on the one finding that names what a request leaves to the host.
	Duties Duties `json:"-"`
}

// Missing holds what a host needs to report a missing reference as a kubelet does.
type Missing struct {
	// Volume or Container is the name of what waits for the object. Both are empty if the
	// whole pod does.
	Volume, Container string
	// Problem is the finding's message without its advice, such as
	// `Secret "login" was not found.`
	Problem string
}

// Severity is how far a back end departs from a kubelet.
type Severity string

const (
	// Approximated is for what is carried out, but not exactly or not for certain.
	Approximated Severity = "approximated"
	// Dropped is for what is left out while argv, env, files and confinement stay
	// the same.
	Dropped Severity = "dropped"
	// Refused is for what would give the process other argv, env, files or
	// confinement, lose data that it was promised to keep, expose a secret, skip a hook, or
	// call it Ready when it may not be. The pod does not run.
	Refused Severity = "refused"
)

// Scope says whether a finding is about one pod, or about all pods of a node.
type Scope string

const (
	// ScopePod is for what this pod asked for.
	ScopePod Scope = "pod"
	// ScopeNode is for a default that is not honoured. It holds for every ordinary
	// pod, is worth showing once per node, and never refuses.
	ScopeNode Scope = "node"
)

// Code is the kind of a finding. Codes are stable, and the same on every back end.
type Code string

const (
	// CodeUnsupported means that the back end has no way to do this.
	CodeUnsupported Code = "Unsupported"
	// CodeUnknownField means that the field is newer than this library.
	CodeUnknownField Code = "UnknownField"
	// CodeNotConfigured means that the field needs a setting that the operator has not given.
	CodeNotConfigured Code = "NotConfigured"
	// CodeRounded means that an amount was moved to one that the back end offers.
	CodeRounded Code = "Rounded"
	// CodeDefaulted means that a default stands in where a kubelet would need none.
	CodeDefaulted Code = "Defaulted"
	// CodeDiffers means that the field is carried out, but behaves differently.
	CodeDiffers Code = "Differs"
	// CodeUnconfirmed means that the field is sent, but what the back end makes of it is
	// not known for certain.
	CodeUnconfirmed Code = "Unconfirmed"
	// CodeIgnored means that the value is accepted and has no effect.
	CodeIgnored Code = "Ignored"
	// CodeAltered means that text or bytes would not arrive exactly.
	CodeAltered Code = "Altered"
	// CodeSecretExposed means that a secret value goes where more people can read it.
	CodeSecretExposed Code = "SecretExposed"
	// CodeNotRenewed means that files or env keep the content they had when the pod started.
	CodeNotRenewed Code = "NotRenewed"
	// CodeUnobservable means that the back end does not report what a status needs.
	CodeUnobservable Code = "Unobservable"
	// CodeAssumed means that an object was not given, and was assumed to exist.
	CodeAssumed Code = "Assumed"

	// CodeMissingReference means that an object or key was not given, or that a pull secret
	// can't be read. That may change, so the pod waits.
	CodeMissingReference Code = "MissingReference"
	// CodeInvalid means that the value is wrong on any node.
	CodeInvalid Code = "Invalid"
	// CodePathEscape means that a path leaves its volume.
	CodePathEscape Code = "PathEscape"
	// CodeTooLarge means that a size limit is passed.
	CodeTooLarge Code = "TooLarge"
	// CodeSysctlForbidden means that a sysctl could affect other pods, and that the
	// operator has not allowed it.
	CodeSysctlForbidden Code = "SysctlForbidden"
)

func (c Code) known() bool {
	switch c {
	case CodeUnsupported, CodeUnknownField, CodeNotConfigured, CodeRounded, CodeDefaulted,
		CodeDiffers, CodeUnconfirmed, CodeIgnored, CodeAltered, CodeSecretExposed,
		CodeNotRenewed, CodeUnobservable, CodeAssumed:
		return true
	}
	return !c.Waivable()
}

// Waivable reports whether a [Policy] can waive a refusal with this code. Missing
// references, invalid values, path escapes, size limits and forbidden sysctls can't be waived.
func (c Code) Waivable() bool {
	return c != CodeMissingReference && c != CodeInvalid && c != CodePathEscape && c != CodeTooLarge && c != CodeSysctlForbidden
}

// Refuses reports whether the finding keeps its pod from running.
func (f Finding) Refuses() bool {
	return f.Severity == Refused && !f.Waived && f.Scope != ScopeNode
}

// Waiver returns the pattern for [Policy.Allow] that waives this refusal and its
// like in other containers and volumes. It is empty if the finding does not refuse,
// or can't be waived.
func (f Finding) Waiver() string {
	if !f.Refuses() || !f.Code.Waivable() {
		return ""
	}
	return generalize(f.Field)
}

// Waivers returns the fewest entries for [Policy.Allow] that waive all refusals among the
// findings that can be waived: a named waiver where there is one, and each pattern once.
func Waivers(findings []Finding) []string {
	var entries []string
	for _, f := range findings {
		if pattern := f.Waiver(); pattern != "" {
			entries = append(entries, cmp.Or(f.NamedWaiver, pattern))
		}
	}
	slices.Sort(entries)
	entries = slices.Compact(entries)
	// A pattern for containers matches init containers too.
	return slices.DeleteFunc(slices.Clone(entries), func(entry string) bool {
		rest, isInit := strings.CutPrefix(entry, "spec.initContainers[*]")
		_, covered := slices.BinarySearch(entries, "spec.containers[*]"+rest)
		return isInit && covered
	})
}

// String returns the finding as one line for people to read.
func (f Finding) String() string { return f.describe() + suggestion(f.Waiver()) }

func (f Finding) describe() string {
	code := string(f.Code)
	if f.Waived {
		code += ", waived"
	}
	return f.Field + ": " + string(f.Severity) + " (" + code + "): " + f.Message
}

func suggestion(waivers string) string {
	if waivers == "" {
		return ""
	}
	return " [to waive, allow " + waivers + "]"
}
