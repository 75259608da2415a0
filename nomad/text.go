package nomad

import (
	"strings"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/plan"
)

// Nomad interprets text in three ways: a driver's config is an HCL template, a task's
// Env and paths have ${NAME} replaced, and a template is a Go template.

// hcl returns the text of a driver's config that arrives as s, and refuses the field if
// none does.
func (x *translator) hcl(f *plan.Field, s string) string {
	x.checkNormal(f, s)
	return escapeHCL(s)
}

func (x *translator) hclList(f *plan.Field, list []string) []string {
	escaped := make([]string, len(list))
	for i, s := range list {
		escaped[i] = x.hcl(f, s)
	}
	return escaped
}

func (x *translator) checkNormal(f *plan.Field, s string) {
	if !x.checkUTF8(f, s) || norm.NFC.QuickSpanString(s) == len(s) || norm.NFC.IsNormalString(s) {
		return
	}
	x.t.Refuse(f, podbridge.CodeAltered, "Nomad would compose the accents and other marks in this text (Unicode NFC). Compose them yourself, or pass the text in env or a file.")
}

func (x *translator) checkUTF8(f *plan.Field, s string) bool {
	valid := utf8.ValidString(s)
	if !valid {
		x.t.Refuse(f, podbridge.CodeAltered, "Nomad would replace the bytes that are not UTF-8. Encode the value, or pass it in a file.")
	}
	return valid
}

// escapeHCL doubles the sign of each "${" and "%{". HCL misreads that after another
// sign, so there each sign of the run becomes an expression.
func escapeHCL(s string) string {
	if !strings.Contains(s, "${") && !strings.Contains(s, "%{") {
		return s
	}
	var b strings.Builder
	for s != "" {
		text, rest, brace := strings.Cut(s, "{")
		start := len(strings.TrimRight(text, "$%"))
		if signs := text[start:]; !brace || signs == "" {
			b.WriteString(text)
		} else if len(signs) == 1 {
			b.WriteString(text + signs)
		} else {
			b.WriteString(text[:start] + `${"` + signs + `"}`)
		}
		s = rest
		if brace {
			b.WriteByte('{')
		}
	}
	return b.String()
}

// metaDollar is a key of the job's Meta whose value is "$". Nomad does not scan what it
// has put in, which makes up for the escape that ${NAME} lacks.
const metaDollar = "podbridge_dollar"

// uninterpolated returns the text of an Env value or a path that arrives as s.
func (x *translator) uninterpolated(s string) string {
	if !strings.Contains(s, "${") {
		return s
	}
	x.job.Meta[metaDollar] = "$"
	return strings.ReplaceAll(s, "${", "${NOMAD_META_"+metaDollar+"}{")
}

// expose reports that a secret has no private way to the task, and returns the string
// of the job that holds it if that is waived.
func (x *translator) expose(f *plan.Field, why, inJob string) string {
	x.t.Refuse(f, podbridge.CodeSecretExposed, why+" The value would be in the job, where all who can read jobs see it.")
	if x.exposed == nil {
		x.exposed = map[string]bool{}
	}
	// A Request looks for the string as it comes back from JSON.
	x.exposed[string([]rune(inJob))] = true
	return inJob
}
