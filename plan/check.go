package plan

import (
	"math"
	"path"
	"slices"
	"strconv"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
)

// A raw manifest has passed no API server. These checks cover what adapters rely on;
// they are not the API server's whole validation.

const notAPort = "A port must be between 1 and 65535."

func isPort(n int32) bool { return n > 0 && n <= math.MaxUint16 }

func oneOf[T ~string](b *builder, p Part[T], allowed ...T) {
	if !p.Set() || slices.Contains(allowed, p.Value) {
		return
	}
	names := make([]string, len(allowed))
	for i, name := range allowed {
		names[i] = string(name)
	}
	b.invalid(p.Field, strconv.Quote(string(p.Value))+" is not one of "+strings.Join(names, ", ")+".")
}

func (b *builder) checkRestartPolicy(p Part[v1.RestartPolicy]) {
	oneOf(b, p, v1.RestartPolicyAlways, v1.RestartPolicyOnFailure, v1.RestartPolicyNever)
}

// checkName checks the name of a container or volume, which back ends put in paths.
func (b *builder) checkName(of *Field, name string, taken bool) {
	// The same test in apimachinery runs a regular expression, at a tenth of a plan's cost.
	const maxLength = 63
	valid := name != "" && len(name) <= maxLength && name[0] != '-' && name[len(name)-1] != '-' &&
		!strings.ContainsFunc(name, func(r rune) bool { return (r < 'a' || r > 'z') && (r < '0' || r > '9') && r != '-' })
	if taken {
		b.invalid(of.Child("name"), "The name "+strconv.Quote(name)+" is used twice.")
	} else if !valid {
		b.invalid(of.Child("name"), "The name "+strconv.Quote(name)+" must be 1 to 63 lower-case letters, digits and inner hyphens.")
	}
}

func (b *builder) checkIP(f *Field, text string) {
	if !isIP(text) {
		b.invalid(f, strconv.Quote(text)+" is not an IP address.")
	}
}

func (b *builder) checkID(f *Field, id int64) {
	if id < 0 || id > math.MaxInt32 {
		b.invalid(f, "A user or group ID must be between 0 and 2147483647.")
	}
}

func (b *builder) checkNoNUL(f *Field, text string) {
	if strings.IndexByte(text, 0) >= 0 {
		b.invalid(f, "This holds a NUL byte, which no process can be given. Mount it as a file instead.")
	}
}

// checkWord checks a name that goes into a line of resolv.conf or the hosts file.
func (b *builder) checkWord(f *Field, word string) {
	if word == "" || strings.ContainsFunc(word, func(r rune) bool { return r <= ' ' || r > '~' }) {
		b.invalid(f, strconv.Quote(word)+" must be one word of ASCII characters.")
	}
}

// pathInVolume returns a path cleaned, or refuses it if it would leave its volume. The
// finding does not quote the path, which may hold a secret.
func (b *builder) pathInVolume(f *Field, relative string) (string, bool) {
	escapes := path.IsAbs(relative)
	for step := range strings.SplitSeq(relative, "/") {
		escapes = escapes || step == ".."
	}
	if escapes {
		b.report(f, podbridge.Refused, podbridge.CodePathEscape, "The path must stay in its volume: make it relative, with no \"..\" in it.")
		return "", false
	}
	b.checkNoNUL(f, relative)
	return path.Clean(relative), true
}
