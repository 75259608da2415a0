package repotest

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(data)
}

func pages(t *testing.T) []string {
	paths, err := filepath.Glob(filepath.Join(root, "docs", "*.md"))
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	return append(paths, filepath.Join(root, "README.md"))
}

// A Go sample follows a comment that names its file, and is an excerpt of that file. A
// line "// ..." stands for lines that are left out. A sample in another language may name one too.
func TestSamplesAreCompiled(t *testing.T) {
	sample := regexp.MustCompile("(?s)(?:<!-- from: (\\S+) -->\n+)?```(\\w*)\n(.*?)```")
	squeeze := func(code string) string { return strings.Join(strings.Fields(code), " ") }
	for _, page := range pages(t) {
		for _, match := range sample.FindAllStringSubmatch(read(t, page), -1) {
			if match[1] == "" && match[2] != "go" {
				continue
			}
			require.NotEmpty(t, match[1], "%s: this sample names no file:\n%s", page, match[3])
			source := squeeze(read(t, filepath.Join(root, match[1])))
			for excerpt := range strings.SplitSeq(match[3], "// ...\n") {
				var found bool
				_, source, found = strings.Cut(source, squeeze(excerpt))
				assert.True(t, found, "%s: this is not in %s:\n%s", page, match[1], excerpt)
			}
		}
	}
}

func TestLinksLeadSomewhere(t *testing.T) {
	link := regexp.MustCompile(`[^*\d]\]\(([^):#]+)(#[^)]*)?\)`)
	for _, page := range append(pages(t), filepath.Join(root, "CONTRIBUTING.md"), filepath.Join(root, "CHANGELOG.md")) {
		for _, match := range link.FindAllStringSubmatch(read(t, page), -1) {
			_, err := os.Stat(filepath.Join(filepath.Dir(page), match[1]))
			assert.NoError(t, err, page)
		}
	}
}

func TestTheReadmeListsEveryPage(t *testing.T) {
	all := pages(t)
	readme := read(t, all[len(all)-1])
	for _, page := range all[:len(all)-1] {
		assert.True(t, strings.Contains(readme, "(docs/"+filepath.Base(page)+")"), page)
	}
}

func TestEveryCodeIsDocumented(t *testing.T) {
	page := read(t, filepath.Join(root, "docs", "findings.md"))
	codes := regexp.MustCompile(`Code = "(\w+)"`).FindAllStringSubmatch(read(t, filepath.Join(root, "finding.go")), -1)
	require.NotEmpty(t, codes)
	for _, code := range codes {
		assert.True(t, strings.Contains(page, "| `"+code[1]+"` |"), code[1])
	}
}
