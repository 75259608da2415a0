// Package manual hands the manual's fenced blocks to the tests that check them.
//
// A test takes all blocks of a language with [Blocks], or all commands of a program with
// [Commands]. Package repotest fails on a block or a command that no test takes.
package manual

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// Root returns the folder of the checkout.
func Root(t testing.TB) string {
	dir, err := os.Getwd()
	require.NoError(t, err)
	for {
		if _, err := os.Stat(filepath.Join(dir, "CONTRIBUTING.md")); err == nil {
			return dir
		}
		require.NotEqual(t, dir, filepath.Dir(dir), "the test runs outside the checkout")
		dir = filepath.Dir(dir)
	}
}

// Read returns a file of the checkout.
func Read(t testing.TB, path string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(Root(t), path))
	require.NoError(t, err)
	return string(data)
}

// Pages returns the paths of the manual's pages in the checkout.
func Pages(t testing.TB) []string {
	entries, err := os.ReadDir(filepath.Join(Root(t), "docs"))
	require.NoError(t, err)
	pages := []string{"README.md", "CONTRIBUTING.md", "CHANGELOG.md"}
	for _, entry := range entries {
		pages = append(pages, "docs/"+entry.Name())
	}
	return pages
}

// A Block is a fenced block of a page.
type Block struct {
	Page string
	Line int
	// Language is the word after the opening fence.
	Language string
	// From is the file that a comment "<!-- from: FILE -->" on the line before names.
	From string
	Text string
}

// String returns the block's place.
func (b Block) String() string { return b.Page + ":" + strconv.Itoa(b.Line) }

var fenced = regexp.MustCompile("(?ms)^(?:<!-- from: (\\S+) -->\n)?```(\\w*)\n(.*?)^```$")

// Prose returns a page without its blocks.
func Prose(t testing.TB, page string) string { return fenced.ReplaceAllString(Read(t, page), "") }

// AllBlocks returns the blocks of all pages.
func AllBlocks(t testing.TB) (blocks []Block) {
	for _, page := range Pages(t) {
		text := Read(t, page)
		for _, at := range fenced.FindAllStringIndex(text, -1) {
			parts := fenced.FindStringSubmatch(text[at[0]:at[1]])
			blocks = append(blocks, Block{Page: page, Line: 1 + strings.Count(text[:at[0]], "\n"), From: parts[1], Language: parts[2], Text: parts[3]})
		}
	}
	return blocks
}

// Blocks returns the blocks of a language that are no excerpt of a file. The caller must check them all.
func Blocks(t testing.TB, language string) []Block {
	blocks := slices.DeleteFunc(AllBlocks(t), func(b Block) bool { return b.Language != language || b.From != "" })
	require.NotEmpty(t, blocks, "the manual has no block of %s", language)
	return blocks
}

// A Command is one call of a program in a block of sh.
type Command struct {
	Block Block
	// Args are as the shell has split and expanded them. The first is the program.
	Args  []string
	Stdin string
}

// String returns the command's words.
func (c Command) String() string { return strings.Join(c.Args, " ") }

// recorder is a script that writes down its input, its program's name and its arguments.
const recorder = `#!/bin/sh
printf '%s\000' "$(/bin/cat)" PROGRAM "$@" >$$.call`

// programs are those that a block of sh may call.
var programs = []string{"docker", "git", "go", "kubectl", "make", "podbridge-kubelet", "scripts/cluster", "scripts/lab", "scripts/release"}

// Commands returns the commands that start with the given words. A shell runs each block of sh
// in an empty folder, where every program only records that it was called.
func Commands(t testing.TB, words ...string) (commands []Command) {
	dir := t.TempDir()
	require.NoError(t, os.Mkdir(filepath.Join(dir, "scripts"), 0o700))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "openrc.sh"), nil, 0o600)) // It comes from the reader's cloud.
	for _, program := range programs {
		require.NoError(t, os.WriteFile(filepath.Join(dir, program), []byte(strings.Replace(recorder, "PROGRAM", program, 1)), 0o700))
	}
	for _, block := range Blocks(t, "sh") {
		shell := exec.Command("sh", "-euc", block.Text+"wait")
		shell.Dir, shell.Env = dir, []string{"PATH=" + dir}
		out, err := shell.CombinedOutput()
		require.NoError(t, err, "%s: %s", block, out)
		require.Empty(t, string(out), "%s: package manual knows only these programs: %s", block, programs)
		calls, err := filepath.Glob(filepath.Join(dir, "*.call"))
		require.NoError(t, err)
		for _, call := range calls {
			data, err := os.ReadFile(call)
			require.NoError(t, err)
			require.NoError(t, os.Remove(call))
			fields := strings.Split(strings.TrimSuffix(string(data), "\x00"), "\x00")
			if args := fields[1:]; len(args) >= len(words) && slices.Equal(args[:len(words)], words) {
				commands = append(commands, Command{block, args, fields[0]})
			}
		}
	}
	require.NotEmpty(t, commands, "the manual has no command %q", words)
	return commands
}
