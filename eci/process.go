package eci

import (
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/plan"
)

const podIP = "status.podIP"

func (b *containerBuilder) findIPVariable() string {
	for i := range b.c.Env {
		if v := &b.c.Env[i]; b.isIP(v.Value) && !strings.Contains(v.Name, ")") {
			return v.Name
		}
	}
	return ""
}

func hasVariable(c *plan.Container, name string) bool {
	_, found := slices.BinarySearchFunc(c.Env, name, func(v plan.EnvVar, name string) int { return strings.Compare(v.Name, name) })
	return found
}

// fills reports whether ECI has the value of a gap. The group is the pod's machine, so they
// have the same addresses. Without IPv6, the list of those is the one address.
func (b *containerBuilder) fills(fieldPath string) bool {
	return fieldPath == podIP || fieldPath == "status.hostIP" || b.spec.IPv6AddressCount == 0
}

func (b *containerBuilder) isIP(text plan.Text) bool {
	if text.Deferred() == nil {
		return false
	}
	pieces := text.Pieces()
	return len(pieces) == 1 && b.fills(pieces[0].FieldPath)
}

// env sets the container's variables, and after them the extra ones.
func (b *containerBuilder) env(spec *ContainerSpec, extra []EnvironmentVar) {
	vars := b.fitLinks(b.c.Env, maxEnv-len(extra))
	b.checkLength(b.c.Field, "env", len(vars)+len(extra), boundEnv)
	list := make([]EnvironmentVar, 0, len(vars)+len(extra))
	// The pod's IP comes first, as a value can refer only to variables before it.
	for _, ips := range [...]bool{true, false} {
		for i := range vars {
			v := &vars[i]
			if b.isIP(v.Value) != ips {
				continue
			}
			list = append(list, b.variable(v))
			if v.Value.Secret() {
				spec.EnvironmentVarHide = !isPlainInit(b.c)
				b.markSecret("%s.%d.EnvironmentVar.%d.Value", b.list, b.n, len(list))
			}
		}
	}
	list = append(list, extra...)
	spec.EnvironmentVar = list
}

// fitLinks leaves out the Services' variables, but for the API server's, if there is no
// room for them. Else no pod could run in a namespace with some 35 Services.
func (b *containerBuilder) fitLinks(vars []plan.EnvVar, room int) []plan.EnvVar {
	const links = "spec.enableServiceLinks"
	if len(vars) <= room {
		return vars
	}
	kept := slices.DeleteFunc(slices.Clone(vars), func(v plan.EnvVar) bool {
		isLink := v.Field.IsNodeScope() && v.Field.String() == links
		if isLink {
			b.t.Done(v.Field)
		}
		return isLink && !strings.HasPrefix(v.Name, "KUBERNETES_")
	})
	if len(kept) < len(vars) {
		b.t.Drop(plan.At(links), podbridge.CodeUnsupported,
			"ECI takes at most 241 variables in a container, so those for the namespace's Services are not set. Set enableServiceLinks to false.")
	}
	return kept
}

func (b *containerBuilder) variable(v *plan.EnvVar) EnvironmentVar {
	b.t.Done(v.Field)
	if !isIdentifier(v.Name) {
		b.t.Approximate(v.Field, podbridge.CodeUnconfirmed, "The name "+strconv.Quote(v.Name)+
			" is sent, but ECI's manual allows only up to 128 letters, digits and underscores, with no digit first. If ECI rejects the pod, rename it.")
	}
	if b.isIP(v.Value) {
		b.t.Done(v.Value.Deferred())
		return EnvironmentVar{Key: v.Name, FieldRef: FieldRef{podIP}}
	}
	value := b.text(v.Field, -1, v.Value)
	if isLong(value) {
		b.t.Approximate(v.Field, podbridge.CodeUnconfirmed, "The value of "+v.Name+
			" is sent whole, but ECI's manual allows only 256 characters. If ECI rejects the pod, mount the value as a file.")
	}
	if v.Value.Secret() && isPlainInit(b.c) {
		b.expose(v.Field, "ECI can't hide an init container's env, so all who may describe the container group can read this.")
	}
	return EnvironmentVar{Key: v.Name, Value: value}
}

func isLong(s string) bool { return len(s) > maxText && utf8.RuneCountInString(s) > maxText }

func isIdentifier(name string) bool {
	for i := range len(name) {
		c := name[i]
		if letter := 'A' <= c && c <= 'Z' || 'a' <= c && c <= 'z' || c == '_'; !letter && (i == 0 || c < '0' || c > '9') {
			return false
		}
	}
	return len(name) <= maxEnvName
}

func (b *containerBuilder) argv(list string, lead []string, words plan.Part[[]plan.Text], limit bound) []string {
	b.checkLength(words.Field, "", len(lead)+len(words.Value), limit)
	for i, word := range words.Value {
		if limit == boundCommand && isLong(word.Reveal()) {
			b.t.Approximate(words.Field.Index(i), podbridge.CodeUnconfirmed,
				"This is sent whole, but ECI's manual limits each element of command to 256 characters. If ECI rejects the pod, move it to args.")
		}
	}
	return b.words(list, lead, words.Field, words.Take(b.t))
}

// words returns what to send for a list of words that ECI may expand, after the lead. F names
// the list in the pod, and list names it in the container's parameters.
func (b *containerBuilder) words(list string, lead []string, f *plan.Field, words []plan.Text) []string {
	values := slices.Grow(lead, len(words))
	for i, word := range words {
		values = append(values, b.text(f, i, word))
		b.checkLastWord(list, values, f, i, word.Secret())
	}
	return values
}

// checkLastWord looks at the last of the values, which is the i'th item of f.
func (b *containerBuilder) checkLastWord(list string, values []string, f *plan.Field, i int, secret bool) {
	if values[len(values)-1] == "" {
		b.t.Approximate(f.Index(i), podbridge.CodeUnconfirmed,
			"The empty word is sent in its place, but ECI does not say that it keeps one. Avoid it if you can, as in --flag= for --flag \"\".")
	}
	if secret {
		b.markSecret("%s.%d.%s.%d", b.list, b.n, list, len(values))
		b.expose(f.Index(i), "ECI shows commands to all who may describe the container group, and this holds a secret value. Have the process read it from its env.")
	}
}

// text returns what to send so that the process gets the text. It is that of field f, or
// of its i'th item unless i is negative.
func (b *containerBuilder) text(f *plan.Field, i int, text plan.Text) string {
	field := func() *plan.Field {
		if i < 0 {
			return f
		}
		return f.Index(i)
	}
	value := text.Reveal()
	switch {
	case text.Deferred() != nil:
		value = b.withIP(text)
	case b.cfg.Expansion == ExpansionNone || !b.expands(value):
	case b.cfg.Expansion == ExpansionKubelet:
		value = escape(value)
	default:
		b.t.Approximate(field(), podbridge.CodeUnconfirmed,
			"This still holds $$ or a variable's $(NAME), and is sent so. If ECI expands text as a kubelet does, which it does not say, that changes. The operator can set expansion once that is known.")
	}
	if !utf8.ValidString(value) {
		b.t.Refuse(field(), podbridge.CodeAltered, "ECI's API carries only UTF-8 text, so other bytes here would be replaced. Mount the value as a file, or encode it.")
		value = strings.ToValidUTF8(value, string(utf8.RuneError))
	}
	return value
}

func escape(s string) string { return strings.ReplaceAll(s, "$", "$$") }

// expands reports whether a kubelet's expansion could change s.
func (b *containerBuilder) expands(s string) bool {
	if strings.IndexByte(s, '$') < 0 {
		return false
	}
	if strings.Contains(s, "$$") {
		return true
	}
	for {
		_, s, _ = strings.Cut(s, "$(")
		name, rest, closed := strings.Cut(s, ")")
		if !closed {
			return false
		}
		if hasVariable(b.c, name) {
			return true
		}
		s = rest
	}
}

// withIP writes each gap of a text as a reference to the variable that holds the pod's
// IP. If that can't be done it leaves them empty and unmarked, which refuses the pod.
func (b *containerBuilder) withIP(text plan.Text) string {
	if b.cfg.Expansion == ExpansionNone || b.ipVariable == "" {
		return text.Reveal()
	}
	var out strings.Builder
	for _, piece := range text.Pieces() {
		switch {
		case piece.FieldPath == "":
			out.WriteString(escape(piece.Literal.Reveal()))
		case b.fills(piece.FieldPath):
			out.WriteString("$(" + b.ipVariable + ")")
		default:
			return text.Reveal()
		}
	}
	b.t.Done(text.Deferred())
	if b.cfg.Expansion == ExpansionUnknown {
		b.t.Approximate(text.Deferred(), podbridge.CodeUnconfirmed, "The pod's IP is sent as $("+b.ipVariable+
			"), for ECI to expand as a kubelet would, which it does not promise. To be sure, have the process read the variable.")
	}
	return out.String()
}
