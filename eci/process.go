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

// A process puts the texts of one container that ECI may expand: env, argv and probes.
type process struct {
	*builder
	c *plan.Container
	// ipVariable is the name of a variable that holds just the pod's IP, if there is one.
	ipVariable string
}

func newProcess(b *builder, c *plan.Container) process {
	p := process{builder: b, c: c}
	for i := range c.Env {
		if p.isIP(c.Env[i].Value) && !strings.Contains(c.Env[i].Name, ")") {
			p.ipVariable = c.Env[i].Name
			break
		}
	}
	return p
}

// fills reports whether ECI has the value of a gap. Without IPv6, the list of the pod's
// addresses is its one address.
func (p *process) fills(fieldPath string) bool {
	return fieldPath == podIP || fieldPath == "status.podIPs" && !p.asked.has("Ipv6AddressCount")
}

func (p *process) isIP(text plan.Text) bool {
	if text.Deferred() == nil {
		return false
	}
	pieces := text.Pieces()
	return len(pieces) == 1 && p.fills(pieces[0].FieldPath)
}

func (p *process) env() {
	vars := p.fitLinks(p.c.Env)
	p.checkLength(p.c.Field, "env", len(vars), boundEnv)
	n, hide := 0, false
	// The pod's IP comes first, as a value can refer only to variables before it.
	for _, ips := range [...]bool{true, false} {
		for i := range vars {
			if v := &vars[i]; p.isIP(v.Value) == ips {
				n++
				p.variable(n, v, ips)
				hide = hide || v.Value.Secret()
			}
		}
	}
	if hide && !isPlainInit(p.c) {
		p.put("EnvironmentVarHide", "true")
	}
}

// fitLinks leaves out the Services' variables, but for the API server's, if there is no
// room for them. Else no pod could run in a namespace with some 35 Services.
func (p *process) fitLinks(vars []plan.EnvVar) []plan.EnvVar {
	const links = "spec.enableServiceLinks"
	if len(vars) <= maxEnv {
		return vars
	}
	kept := slices.DeleteFunc(slices.Clone(vars), func(v plan.EnvVar) bool {
		isLink := v.Field.IsNodeScope() && v.Field.String() == links
		if isLink {
			p.t.Done(v.Field)
		}
		return isLink && !strings.HasPrefix(v.Name, "KUBERNETES_")
	})
	if len(kept) < len(vars) {
		p.t.Drop(plan.At(links), podbridge.CodeUnsupported,
			"ECI takes at most 241 variables in a container, so those for the namespace's Services are not set. Reach Services by name, and set enableServiceLinks to false.")
	}
	return kept
}

func (p *process) variable(n int, v *plan.EnvVar, isIP bool) {
	defer p.leave(p.enterItem("EnvironmentVar", n))
	p.t.Done(v.Field)
	p.put("Key", v.Name)
	if !isIdentifier(v.Name) {
		p.t.Approximate(v.Field, podbridge.CodeUnconfirmed, "The name "+strconv.Quote(v.Name)+
			" is sent, but ECI's manual allows only up to 128 letters, digits and underscores, with no digit first. If ECI rejects the pod, rename it.")
	}
	if isIP {
		p.t.Done(v.Value.Deferred())
		p.put("FieldRef.FieldPath", podIP)
		return
	}
	value := p.text(v.Field, -1, v.Value)
	p.write("Value", value, v.Value.Secret())
	if isLong(value) {
		p.t.Approximate(v.Field, podbridge.CodeUnconfirmed, "The value of "+v.Name+
			" is sent whole, but ECI's manual allows only 256 characters. If ECI rejects the pod, mount the value as a file.")
	}
	if v.Value.Secret() && isPlainInit(p.c) {
		p.t.Approximate(v.Field, podbridge.CodeSecretExposed,
			"ECI can't hide an init container's env, so all who may describe the container group can read this. Limit who has eci:DescribeContainerGroups.")
	}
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

func (p *process) argv(list string, words plan.Part[[]plan.Text], limit bound) {
	p.checkLength(words.Field, "", len(words.Value), limit)
	p.words(list, words.Field, words.Take(p.t))
	if limit != boundCommand {
		return
	}
	for i, word := range words.Value {
		if isLong(word.Reveal()) {
			p.t.Approximate(words.Field.Index(i), podbridge.CodeUnconfirmed,
				"This is sent whole, but ECI's manual limits each element of command to 256 characters. If ECI rejects the pod, move it to args.")
		}
	}
}

// words puts a list of words, which f names.
func (p *process) words(list string, f *plan.Field, words []plan.Text) {
	for i, word := range words {
		p.word(list, f, i, p.text(f, i, word), word.Secret())
	}
}

func (b *builder) word(list string, f *plan.Field, i int, value string, secret bool) {
	b.writeItem(list, i+1, value, secret)
	if value == "" {
		b.t.Approximate(f.Index(i), podbridge.CodeUnconfirmed,
			"The empty word is sent in its place, but ECI does not say that it keeps one. Avoid it if you can, as in --flag= for --flag \"\".")
	}
	if secret {
		b.t.Approximate(f.Index(i), podbridge.CodeSecretExposed,
			"ECI shows commands to all who may describe the container group, and this holds a secret value. Have the process read it from its env.")
	}
}

// text returns what to send so that the process gets the text. It is that of field f, or
// of its i'th item unless i is negative.
func (p *process) text(f *plan.Field, i int, text plan.Text) string {
	field := func() *plan.Field {
		if i < 0 {
			return f
		}
		return f.Index(i)
	}
	value := text.Reveal()
	switch {
	case text.Deferred() != nil:
		value = p.withIP(text)
	case p.cfg.Expansion == ExpansionNone || !p.expands(value):
	case p.cfg.Expansion == ExpansionKubelet:
		value = escape(value)
	default:
		p.t.Approximate(field(), podbridge.CodeUnconfirmed,
			"This still holds $$ or a variable's $(NAME), and is sent so. If ECI expands text as a kubelet does, which it does not say, that changes. The operator can set expansion once that is known.")
	}
	if !utf8.ValidString(value) {
		p.t.Refuse(field(), podbridge.CodeAltered, "ECI's API carries only UTF-8 text, so other bytes here would be replaced. Mount the value as a file, or encode it.")
		value = strings.ToValidUTF8(value, string(utf8.RuneError))
	}
	return value
}

func escape(s string) string { return strings.ReplaceAll(s, "$", "$$") }

// expands reports whether a kubelet's expansion could change s.
func (p *process) expands(s string) bool {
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
		if _, known := slices.BinarySearchFunc(p.c.Env, name, func(v plan.EnvVar, name string) int { return strings.Compare(v.Name, name) }); known {
			return true
		}
		s = rest
	}
}

// withIP writes each gap of a text as a reference to the variable that holds the pod's
// IP. If that can't be done it leaves them empty and unmarked, which refuses the pod.
func (p *process) withIP(text plan.Text) string {
	if p.cfg.Expansion == ExpansionNone || p.ipVariable == "" {
		return text.Reveal()
	}
	var out strings.Builder
	for _, piece := range text.Pieces() {
		switch {
		case piece.FieldPath == "":
			out.WriteString(escape(piece.Literal.Reveal()))
		case p.fills(piece.FieldPath):
			out.WriteString("$(" + p.ipVariable + ")")
		default:
			return text.Reveal()
		}
	}
	if p.t.Done(text.Deferred()); p.cfg.Expansion == ExpansionUnknown {
		p.t.Approximate(text.Deferred(), podbridge.CodeUnconfirmed, "The pod's IP is sent as $("+p.ipVariable+
			"), for ECI to expand as a kubelet would, which it does not promise. To be sure, have the process read the variable.")
	}
	return out.String()
}
