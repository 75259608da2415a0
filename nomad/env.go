package nomad

import (
	"strconv"
	"strings"
	"unicode"

	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/plan"
)

const (
	// carrierPrefix starts the variables that carry a value into a driver's config.
	carrierPrefix = "NOMAD_PODBRIDGE_"
	// maxEnvLine is the longest line that Nomad reads from an env template, less room
	// for the pod's IP.
	maxEnvLine = 63 << 10
)

// An envFile is a template whose lines Nomad adds to a task's env, literally.
type envFile struct {
	lines    strings.Builder
	stores   [2]bool
	podIP    bool
	carriers int
}

func (k *task) environment() {
	k.t.Approximate(k.c.Field.NodeScope().Child("env"), podbridge.CodeDiffers, "Nomad adds its own NOMAD_* variables.")
	if len(k.c.Env) > 0 {
		k.Env = make(map[string]string, len(k.c.Env))
	}
	for _, e := range k.c.Env {
		k.t.Done(e.Field)
		value := e.Value.Reveal()
		if reservedName(e.Name) {
			k.t.Refuse(e.Field, podbridge.CodeUnsupported, "The variable "+e.Name+" would keep Nomad's own value, which the job depends on. Rename it.")
			continue
		}
		k.checkUTF8(e.Field, value)
		plain := !e.Value.Secret() && e.Value.Deferred() == nil
		if plain && !strings.Contains(value, "${") {
			k.Env[e.Name] = value
			continue
		}
		problem := k.export(e.Name, e.Value)
		if problem == "" {
			continue
		}
		// The gaps of such a value stay unmarked, and so are refused.
		k.Env[e.Name] = k.uninterpolated(value)
		if e.Value.Secret() && value != "" {
			k.expose(e.Field, problem, k.Env[e.Name])
		}
	}
}

// reservedName reports whether setting a variable would mislead the gate or the driver.
func reservedName(name string) bool {
	switch name {
	case "NOMAD_ALLOC_ID", envAllocDir, envTaskDir, envSecretsDir:
		return true
	}
	return strings.HasPrefix(name, carrierPrefix) || strings.HasPrefix(name, "NOMAD_META_podbridge")
}

// export puts a variable in the env template, or says why it can't.
func (k *task) export(name string, value plan.Text) (problem string) {
	switch {
	case !templateName(name):
		return "Nomad takes a secret variable only if its name is made of letters, digits, _ and dots, unlike " + name + ". Rename it."
	case len(name)+jsonLength(value.Reveal()) > maxEnvLine:
		return "Nomad takes a secret variable or argument only up to 63 KiB. Mount it as a file."
	}
	pieces := []plan.Piece{{Literal: value}}
	if value.Deferred() != nil {
		pieces = value.Pieces()
	}
	operands := make([]string, len(pieces))
	for i, piece := range pieces {
		operands[i] = k.operand(name, piece)
		if operands[i] == "" {
			return noRoomForSecret
		}
	}
	k.t.Done(value.Deferred())
	expression := operands[0]
	if len(operands) > 1 {
		expression = "(print " + strings.Join(operands, " ") + ")"
	}
	k.env.lines.WriteString(name + "={{ toJSON " + expression + " }}\n")
	return ""
}

// operand returns the template expression of a piece, or "" if there is no room for it.
func (k *task) operand(name string, piece plan.Piece) string {
	switch text := piece.Literal.Reveal(); {
	case isPodIP(piece):
		k.env.podIP = true
		return "$ip"
	case piece.FieldPath != "":
		return `(env "` + machineIP + `")`
	case !piece.Literal.Secret() || text == "":
		return strconv.Quote(text)
	}
	ref, ok := k.secrets.put(strings.TrimPrefix(name, carrierPrefix), piece.Literal.Reveal())
	if !ok {
		return ""
	}
	k.env.stores[ref.store] = true
	return ref.expression()
}

func templateName(name string) bool {
	for i := range len(name) {
		c := name[i]
		letter := 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || c == '_'
		if !letter && (i == 0 || c != '.' && (c < '0' || c > '9')) {
			return false
		}
	}
	return name != ""
}

// jsonLength returns no less than the length of s as a JSON string.
func jsonLength(s string) int {
	n := len(s) + len(`""`)
	for _, r := range s {
		switch {
		case r == '"', r == '\\', r == '\n', r == '\r', r == '\t':
			n++
		case r < ' ', r == '<', r == '>', r == '&', r == '\u2028', r == '\u2029', r == '\uFFFD':
			n += len(`\u0000`) - 1
		}
	}
	return n
}

// configText returns the text of a driver's config that arrives as the value. What must
// not or can't be in the job comes through a variable of the task's env.
func (k *task) configText(f *plan.Field, value plan.Text) string {
	text := value.Reveal()
	k.checkNormal(f, text)
	if value.Deferred() == nil && (!value.Secret() || text == "") {
		return escapeHCL(text)
	}
	name := carrierPrefix + strconv.Itoa(k.env.carriers)
	k.env.carriers++
	problem := k.export(name, value)
	switch {
	case problem == "":
		return "${" + name + "}"
	case value.Secret():
		return k.expose(f, problem, escapeHCL(text))
	}
	return escapeHCL(text)
}

// hideCarriers keeps the carriers from a number on out of the container's env. The driver sorts
// that env, and the runtime keeps the last value of each name. So each carrier gets an entry that
// starts with its name and "=", and goes on with the character that sorts last.
func (k *task) hideCarriers(from int) {
	if k.Env == nil {
		k.Env = map[string]string{}
	}
	for i := from; i < k.env.carriers; i++ {
		k.Env[carrierPrefix+strconv.Itoa(i)+"="+string(unicode.MaxRune)] = ""
	}
}

func (k *task) finishEnvironment() {
	if k.env.lines.Len() == 0 {
		return
	}
	var before, after string
	if k.env.podIP {
		before = k.lookUpIP()
	}
	for store, used := range k.env.stores {
		if used {
			before, after = before+k.secrets.with(store), after+"{{ end }}"
		}
	}
	template := k.render(privateDir+"env", before+k.env.lines.String()+after)
	template.Envvars, template.Perms = ptr.To(true), ptr.To("0600")
}
