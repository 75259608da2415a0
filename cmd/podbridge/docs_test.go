package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podbridge/podbridge/test/rig/manual"
)

// The test binary is the command when a shell finds it under that name.
func TestMain(m *testing.M) {
	if filepath.Base(os.Args[0]) == "podbridge" {
		main()
	}
	os.Exit(m.Run())
}

// A block is run by a shell, in an empty folder with the examples. Its lines that start with
// "$ " or "> " are the script. The others are the output, in which "..." stands for any text.
func TestTheManualsCommandsPrintWhatItShows(t *testing.T) {
	self, err := os.Executable()
	require.NoError(t, err)
	config, err := filepath.Abs(exampleConfig)
	require.NoError(t, err)
	bin := t.TempDir()
	require.NoError(t, os.Symlink(self, filepath.Join(bin, "podbridge")))
	for _, block := range manual.Blocks(t, "console") {
		var script, shown string
		for line := range strings.Lines(block.Text) {
			if strings.HasPrefix(line, "$ ") || strings.HasPrefix(line, "> ") {
				script += line[2:]
			} else {
				shown += line
			}
		}
		shell := exec.CommandContext(t.Context(), "sh", "-c", script)
		shell.Dir, shell.Env = t.TempDir(), []string{"PATH=" + bin + string(os.PathListSeparator) + os.Getenv("PATH")}
		require.NoError(t, os.CopyFS(filepath.Join(shell.Dir, "examples", "pods"), os.DirFS(examples)))
		require.NoError(t, os.Symlink(config, filepath.Join(shell.Dir, "examples", "config.yaml")))
		printed, _ := shell.CombinedOutput() // A page that speaks of an exit code prints it.
		want := strings.ReplaceAll(regexp.QuoteMeta(withoutSpace(shown)), `\.\.\.`, ".*")
		assert.Regexp(t, "^"+want+"$", withoutSpace(string(printed)), "%s:\n%s\n%s", block, script, printed)
	}
}

func TestTheManualsCommandsInACheckout(t *testing.T) {
	t.Chdir(manual.Root(t))
	for _, c := range manual.Commands(t, "go", "run", "./cmd/podbridge") {
		got := invoke("", c.Args[3:]...)
		assert.Equal(t, exitOK, got.code, "%s: %s", c.Block, got.stderr)
	}
}

// withoutSpace lets a page indent JSON as a terminal does, and wrap its lines.
func withoutSpace(text string) string { return strings.Join(strings.Fields(text), "") }

func TestTheManualNamesEveryFlagAndBackEnd(t *testing.T) {
	page := manual.Read(t, "docs/cli.md")
	for _, cmd := range newRoot(console{}).Commands() {
		cmd.Flags().VisitAll(func(f *pflag.Flag) { assert.Contains(t, page, "`--"+f.Name) })
	}
	for _, backend := range backendNames {
		assert.Contains(t, page, "`"+backend+"`")
	}
}
