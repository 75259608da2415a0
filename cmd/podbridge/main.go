// Command podbridge shows what pods become on Alibaba ECI, OpenStack Zun, Nomad,
// Docker and Hyper.sh, and where they would differ from what a kubelet runs. It needs
// no account and no cluster, and opens no connection without --look-up-images.
//
//	podbridge translate --to BACKEND [--allow PATTERN]... [--strict] [--show-secrets] FILE|DIR|-...
//	podbridge check [--to BACKEND]... [--allow PATTERN]... [--strict] [--details] [-o table|json] FILE|DIR|-...
//
// Both take --config FILE. The exit code is 0 if every pod translates, 1 if one is
// refused, and 2 for bad usage or unreadable input.
package main

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"strings"
	_ "time/tzdata" // A CronJob's time zone is checked the same on every machine.

	"github.com/spf13/cobra"
)

const (
	exitOK      = 0
	exitRefused = 1
	exitTrouble = 2
)

// errRefused is what a command returns after it has shown a refusal.
var errRefused = errors.New("a pod is refused")

// console is all that a command knows of the world, apart from files.
type console struct {
	stdin          io.Reader
	stdout, stderr io.Writer
	terminal       bool // A person reads stdout.
	color          bool
}

func main() {
	info, err := os.Stdout.Stat()
	terminal := err == nil && info.Mode()&os.ModeCharDevice != 0
	os.Exit(run(os.Args[1:], console{
		stdin: os.Stdin, stdout: os.Stdout, stderr: os.Stderr, terminal: terminal,
		color: terminal && os.Getenv("NO_COLOR") == "" && cmp.Or(os.Getenv("TERM"), "dumb") != "dumb",
	}))
}

func run(args []string, c console) int {
	// The buffer keeps the first write error, so that it is checked once.
	out := bufio.NewWriter(c.stdout)
	c.stdout, c.stderr = out, flushFirst{out, c.stderr}
	root := newRoot(c)
	if len(args) == 0 {
		fmt.Fprint(c.stderr, mainHelp+"\n\n"+root.UsageString())
		return exitTrouble
	}
	root.SetArgs(args)
	cmd, err := root.ExecuteC()
	if writeErr := out.Flush(); writeErr != nil {
		err = fmt.Errorf("the output is incomplete: %w", writeErr)
	}
	switch {
	case err == nil:
		return exitOK
	case errors.Is(err, errRefused):
		return exitRefused
	}
	for line := range strings.Lines(err.Error()) {
		c.say("%s", strings.TrimSuffix(line, "\n"))
	}
	if errors.As(err, new(usageError)) {
		fmt.Fprintf(c.stderr, "Run '%s --help' for usage.\n", cmd.CommandPath())
	}
	return exitTrouble
}

func newRoot(c console) *cobra.Command {
	root := &cobra.Command{
		Use: "podbridge", Long: mainHelp, Example: mainExamples, Version: version(),
		SilenceErrors: true, SilenceUsage: true,
		Args: cobra.ArbitraryArgs,
		RunE: func(_ *cobra.Command, args []string) error {
			if len(args) == 0 {
				return usagef("no command; use translate or check")
			}
			return usagef("unknown command %q%s", args[0], choices(args[0], []string{"translate", "check"}))
		},
	}
	root.SetOut(c.stdout)
	root.SetErr(c.stderr)
	root.SetVersionTemplate("podbridge {{.Version}}\n")
	root.SetFlagErrorFunc(flagError)
	root.AddCommand(checkCommand(c), translateCommand(c), &cobra.Command{
		Use: "version", Short: "Print the version",
		Run: func(*cobra.Command, []string) { fmt.Fprintln(c.stdout, "podbridge", root.Version) },
	})
	return root
}

func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(unknown)"
}

// say prints one line on stderr.
func (c console) say(format string, args ...any) {
	fmt.Fprintln(c.stderr, "podbridge: "+printable(fmt.Sprintf(format, args...)))
}

// flushFirst keeps stdout and stderr in order where they share a screen.
type flushFirst struct {
	stdout *bufio.Writer
	stderr io.Writer
}

func (w flushFirst) Write(p []byte) (int, error) {
	_ = w.stdout.Flush() // The buffer keeps the error for run.
	return w.stderr.Write(p)
}
