package repotest

import (
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podbridge/podbridge/manifest"
	"github.com/podbridge/podbridge/settings"
	"github.com/podbridge/podbridge/test/rig/manual"
)

// sources returns the text of the checkout's files whose paths match, one after another.
func sources(t *testing.T, pattern string) string {
	var all strings.Builder
	matches := regexp.MustCompile(pattern).MatchString
	require.NoError(t, fs.WalkDir(os.DirFS(root), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
		case entry.IsDir() && name == ".git":
			return fs.SkipDir
		case entry.Type().IsRegular() && matches(name):
			all.WriteString(name + "\n" + manual.Read(t, name))
		}
		return err
	}))
	return all.String()
}

// A block is an excerpt of a file that is compiled or tested, or a test takes all blocks of its language.
func TestEveryBlockIsTested(t *testing.T) {
	otherCode := regexp.MustCompile("(?m)^.*(```|~~~|<pre).*$|\n\n(    |\t).*")
	for _, page := range manual.Pages(t) {
		assert.Empty(t, otherCode.FindString(manual.Prose(t, page)), "%s: write code between fences that start their lines", page)
	}
	tests := sources(t, `_test\.go$`)
	for _, b := range manual.AllBlocks(t) {
		switch {
		case b.From != "":
			compiled := path.Ext(b.From) == ".go" && !strings.Contains(b.From, "testdata/")
			assert.True(t, compiled || strings.Contains(tests, path.Base(b.From)), "%s: no test reads %s", b, b.From)
			checkExcerpt(t, b)
		case b.Language != "sh": // TestEveryCommandIsRunOrChecked has those.
			assert.True(t, strings.Contains(tests, `manual.Blocks(t, "`+b.Language+`")`),
				"%s: no test takes the blocks of %q; write one, or name the block's file in a comment <!-- from: FILE -->", b, b.Language)
		}
	}
}

// In an excerpt, a line "// ..." stands for lines that are left out. One with a package clause is the whole file.
func checkExcerpt(t *testing.T, b manual.Block) {
	squeeze := func(code string) string { return strings.Join(strings.Fields(code), " ") }
	source := squeeze(manual.Read(t, b.From))
	for excerpt := range strings.SplitSeq(b.Text, "// ...\n") {
		var found bool
		_, source, found = strings.Cut(source, squeeze(excerpt))
		assert.True(t, found, "%s: this is not in %s:\n%s", b, b.From, excerpt)
	}
	if strings.HasPrefix(b.Text, "package ") {
		assert.True(t, source == "" && !strings.Contains(b.Text, "// ...\n"), "%s: this is not all of %s", b, b.From)
	}
}

func TestSettingsAndManifestsLoad(t *testing.T) {
	for _, b := range manual.Blocks(t, "yaml") {
		if strings.Contains(b.Text, "apiVersion:") && strings.Contains(b.Text, "kind:") {
			checkManifest(t, b.String(), b.Text)
			continue
		}
		file := filepath.Join(t.TempDir(), "settings.yaml")
		require.NoError(t, os.WriteFile(file, []byte(b.Text), 0o600))
		assert.NoError(t, new(settings.File).Read(file), b)
	}
}

// checkManifest fails on an unknown field, and on a pod that an API server would reject.
func checkManifest(t *testing.T, name, text string) {
	pods, err := manifest.Parse(name, []byte(text))
	assert.NoError(t, err)
	for _, pod := range pods {
		assert.Empty(t, pod.Findings, name)
	}
}

func TestLinksLeadSomewhere(t *testing.T) {
	link := regexp.MustCompile(`[^*\d]\]\((https://pkg.go.dev/` + module + `)?([^):#]*)#?([^):]*)\)`)
	heading, punctuation := regexp.MustCompile(`(?m)^#+ (.*)`), regexp.MustCompile(`[^\w -]`)
	for _, page := range manual.Pages(t) {
		for _, match := range link.FindAllStringSubmatch(manual.Prose(t, page), -1) {
			target, anchor := path.Join(path.Dir(page), match[2]), match[3]
			if match[1] != "" {
				code := sources(t, "^"+strings.TrimPrefix(match[2]+"/", "/")+`\w+\.go$`)
				declared := regexp.MustCompile(`(?m)^(type|func) ` + anchor + `\b`)
				assert.True(t, code != "" && declared.MatchString(code), "%s: the API lacks %s", page, match[0])
				continue
			}
			if match[2] == "" {
				target = page
			}
			_, err := os.Stat(filepath.Join(root, target))
			if assert.NoError(t, err, page) && anchor != "" {
				assert.True(t, slices.ContainsFunc(heading.FindAllStringSubmatch(manual.Prose(t, target), -1), func(h []string) bool {
					return strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(h[1]), ""), " ", "-") == anchor
				}), "%s: %s has no heading #%s", page, target, anchor)
			}
		}
	}
}

// This finds a setting, variable, reason or function that has been renamed or removed.
func TestTheManualsNamesAreInTheCode(t *testing.T) {
	word := regexp.MustCompile(`\w+`)
	known := map[string]bool{}
	for _, name := range strings.FieldsFunc(sources(t, `\.(go|ya?ml)$|^scripts/|Makefile|Dockerfile`), func(r rune) bool {
		return r != '_' && !unicode.IsLetter(r) && !unicode.IsDigit(r)
	}) {
		known[strings.TrimPrefix(name, "Benchmark")] = true
	}
	// A name has a capital, and stands alone between backquotes or is set in a command.
	name := regexp.MustCompile("`([\\w.]*[A-Z][\\w.]*)`|\\b([A-Z]+_[A-Z_]+)=")
	for _, page := range manual.Pages(t) {
		for _, match := range name.FindAllStringSubmatch(manual.Read(t, page), -1) {
			for _, part := range word.FindAllString(match[1]+match[2], -1) {
				assert.True(t, known[part] || page == "CHANGELOG.md", "%s: the code has no %s", page, part)
			}
		}
	}
}

func TestTheReadmeListsEveryPage(t *testing.T) {
	readme := manual.Read(t, "README.md")
	for _, page := range manual.Pages(t)[1:] {
		assert.True(t, strings.Contains(readme, "("+page+")"), page)
	}
}

func TestEveryCodeIsDocumented(t *testing.T) {
	page := manual.Read(t, "docs/findings.md")
	codes := regexp.MustCompile(`Code = "(\w+)"`).FindAllStringSubmatch(manual.Read(t, "finding.go"), -1)
	require.NotEmpty(t, codes)
	for _, code := range codes {
		assert.True(t, strings.Contains(page, "| `"+code[1]+"` |"), code[1])
	}
}
