package plan

import (
	"math"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/distribution/reference"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/podbridge/podbridge"
)

// A raw manifest has passed no API server. These checks cover what adapters rely on;
// they are not the API server's whole validation.

const notAPort = "A port must be between 1 and 65535."

// Linux's limits on a path, and on one name in it.
const (
	maxPath     = 4096
	maxPathName = 255
)

// quote quotes a user's text for a message, cut if it is longer than any valid name.
func quote(text string) string {
	if len(text) > maxPathName {
		return strconv.Quote(text[:maxPathName]) + "..."
	}
	return strconv.Quote(text)
}

func isPort(n int32) bool { return n > 0 && n <= math.MaxUint16 }

func oneOf[T ~string](b *builder, p Part[T], allowed ...T) {
	if !p.Set() || slices.Contains(allowed, p.Value) {
		return
	}
	names := make([]string, len(allowed))
	for i, name := range allowed {
		names[i] = string(name)
	}
	b.invalid(p.Field, quote(string(p.Value))+" is not one of "+strings.Join(names, ", ")+".")
}

// enum reports whether a field has the one value that asks for something, and checks that
// it has the default otherwise.
func enum[T ~string](b *builder, parent *Field, name string, value, byDefault, asks T) bool {
	if value != "" && value != byDefault && value != asks {
		oneOf(b, Part[T]{parent.Child(name), value}, byDefault, asks)
	}
	return value == asks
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
		b.invalid(of.Child("name"), "The name "+quote(name)+" is used twice.")
	} else if !valid {
		b.invalid(of.Child("name"), "The name "+quote(name)+" must be 1 to 63 lower-case letters, digits and inner hyphens.")
	}
}

// isImageName reports false for a name that a kubelet rejects. The parser costs more than
// the rest of a plan, so it sees only names that are not plain words between separators.
func isImageName(image string) bool {
	plain, afterWord := true, false
	for i := 0; plain && i < len(image); i++ {
		c := image[i]
		word := 'a' <= c && c <= 'z' || '0' <= c && c <= '9'
		plain, afterWord = word || afterWord && strings.IndexByte("./:-_@", c) >= 0, word
	}
	if plain && afterWord {
		return true
	}
	_, err := reference.ParseNormalizedNamed(image)
	return err == nil
}

// checkExtended checks a resource other than CPU, memory and ephemeral storage.
func (b *builder) checkExtended(f *Field, name v1.ResourceName, amount resource.Quantity) {
	switch {
	case strings.HasPrefix(string(name), v1.ResourceHugePagesPrefix):
	case !strings.Contains(string(name), "/"):
		b.invalid(f, "There is no resource "+quote(string(name))+". Use cpu, memory, ephemeral-storage, hugepages-<size>, or a name with a domain, such as example.com/gpu.")
	case !amount.RoundUp(0) && !strings.Contains(string(name), v1.ResourceDefaultNamespacePrefix):
		b.invalid(f, "The amount must be a whole number.")
	}
}

func (b *builder) checkIP(f *Field, text string) {
	if !isIP(text) {
		b.invalid(f, quote(text)+" is not an IP address.")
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

// checkPath reports whether Linux can have a file at a path.
func (b *builder) checkPath(f *Field, name string) bool {
	b.checkNoNUL(f, name)
	if len(name) <= maxPathName {
		return true
	}
	fits := len(name) <= maxPath
	for step := range strings.SplitSeq(name, "/") {
		fits = fits && len(step) <= maxPathName
	}
	if !fits {
		b.invalid(f, "A path can have at most 4096 bytes, and each name in it 255.")
	}
	return fits
}

func isWord(word string) bool {
	return word != "" && !strings.ContainsFunc(word, func(r rune) bool { return r <= ' ' || r > '~' })
}

// checkWord checks a name that goes into a line of resolv.conf or the hosts file.
func (b *builder) checkWord(f *Field, word string) {
	if !isWord(word) {
		b.invalid(f, quote(word)+" must be one word of ASCII characters.")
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
	return path.Clean(relative), b.checkPath(f, relative)
}
