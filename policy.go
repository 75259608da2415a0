package podbridge

import "slices"

// Policy is how the operator decides which findings refuse a pod. It never comes from
// the pod. The zero Policy refuses just the findings of severity [Refused].
//
// An entry of Allow or Refuse is a [Code], [AllowRestricted] or a field pattern. A pattern
// is a field path that matches that field and all below it, such as
// "spec.containers[*].securityContext". [*] matches any index or key, and
// "spec.containers[*]" matches init containers too. Of the entries that match, the
// longest pattern decides; a code or a name counts as shorter than any pattern, and a tie
// goes to Allow.
//
// Findings of [ScopeNode] never refuse, and refusals whose code is not
// [Code.Waivable] always do.
type Policy struct {
	// Allow lists findings that don't refuse.
	Allow []string `json:"allow,omitempty"`
	// Refuse lists findings that refuse, whatever their severity.
	Refuse []string `json:"refuse,omitempty"`
	// Strict refuses every finding that no entry matches, apart from those with [CodeAssumed].
	Strict bool `json:"strict,omitempty"`
	// Decide, if set, is asked before the lists. It may be asked about a finding
	// more than once, and from several goroutines.
	Decide func(Finding) Decision `json:"-"`
}

// AllowRestricted is an entry for [Policy.Allow]. It waives the fields that the Restricted Pod
// Security Standard asks for (runAsNonRoot, allowPrivilegeEscalation, dropped capabilities and
// the default seccomp profile), but only on a back end whose pods are machines of their own.
const AllowRestricted = "Restricted"

// Decision is an answer of [Policy.Decide].
type Decision int

const (
	// Abstain leaves the finding to the rest of the policy.
	Abstain Decision = iota
	// Allow lets the pod run.
	Allow
	// Refuse keeps the pod from running.
	Refuse
)

// Validate returns an [ErrInvalid] error if an entry is neither a code nor a field
// of a pod.
func (p Policy) Validate() error {
	_, err := p.compile()
	return err
}

// Apply returns the findings with waivers marked and severities raised, in a copy if
// that changes any. If any then refuses, it also returns an [Error] that holds them all, of kind
// [ErrMissingReference] if all refusals are missing references, else [ErrRefused].
func (p Policy) Apply(findings []Finding) ([]Finding, error) {
	rules, err := p.compile()
	if err != nil {
		return nil, err
	}
	var kind Kind
	copied := false
	for i, given := range findings {
		missing := given.Severity == Refused && given.Code == CodeMissingReference
		f := given
		p.judge(rules, &f)
		if f.Waived != given.Waived || f.Severity != given.Severity {
			if !copied {
				findings, copied = slices.Clone(findings), true
			}
			findings[i] = f
		}
		switch {
		case !f.Refuses():
		case !missing:
			kind = ErrRefused
		case kind == "":
			kind = ErrMissingReference
		}
	}
	if kind != "" {
		return findings, &Error{Kind: kind, Reason: rejectionReason(findings), Findings: findings}
	}
	return findings, nil
}

// rejectionReason returns the reason with which a kubelet rejects a pod that has these
// findings, or "" if it would admit the pod.
func rejectionReason(findings []Finding) string {
	for _, f := range findings {
		switch {
		case !f.Refuses():
		case f.Field == "spec.os.name":
			return "PodOSNotSupported"
		case f.Code == CodeSysctlForbidden:
			return string(CodeSysctlForbidden)
		}
	}
	return ""
}

func (p Policy) judge(rules []rule, f *Finding) {
	if f.Scope == ScopeNode || f.Severity == Refused && !f.Code.Waivable() {
		return
	}
	decision := Abstain
	if p.Decide != nil {
		decision = p.Decide(*f)
	}
	if decision == Abstain {
		decision = decide(rules, f)
	}
	strict := p.Strict && f.Code != CodeAssumed
	switch {
	case decision == Allow:
		f.Waived = f.Severity == Refused || strict
	case f.Severity != Refused && (decision == Refuse || strict):
		f.Message += " The operator's policy refuses this; it would be " + string(f.Severity) + " otherwise."
		f.Severity = Refused
	}
}

// A rule is a parsed entry of a policy: a code, a named waiver or a pattern.
type rule struct {
	code     Code
	name     string
	pattern  pattern
	decision Decision
}

// compile returns the rules with those of Allow last.
func (p Policy) compile() ([]rule, error) {
	var rules []rule
	for i, entry := range slices.Concat(p.Refuse, p.Allow) {
		r := rule{decision: Allow}
		if i < len(p.Refuse) {
			r.decision = Refuse
		}
		var err error
		switch {
		case Code(entry).known():
			r.code = Code(entry)
		case entry == AllowRestricted:
			r.name = entry
		default:
			r.pattern, err = parsePattern(entry)
		}
		if err != nil {
			return nil, Errorf(ErrInvalid, "policy: %q is neither a finding's code nor a field of a pod: %w", entry, err)
		}
		rules = append(rules, r)
	}
	return rules, nil
}

func (r rule) matches(f *Finding, path []string) bool {
	switch {
	case r.code != "":
		return r.code == f.Code
	case r.name != "":
		return r.name == f.NamedWaiver
	}
	return r.pattern.matches(path)
}

func decide(rules []rule, f *Finding) Decision {
	if len(rules) == 0 {
		return Abstain
	}
	path := splitPath(f.Field)
	decision, longest := Abstain, 0
	for _, r := range rules {
		if r.matches(f, path) && len(r.pattern) >= longest {
			decision, longest = r.decision, len(r.pattern)
		}
	}
	return decision
}
