// Command podbridge shows what pods become on Alibaba ECI, OpenStack Zun, Nomad,
// Docker and Hyper.sh, and where they would differ from what a kubelet runs. It needs
// no account and no cluster, and opens no connection without --look-up-images.
//
//	podbridge translate --to BACKEND [--allow PATTERN]... [--strict] [--show-secrets] FILE|DIR|-...
//	podbridge check [--to BACKEND]... [--allow PATTERN]... [--strict] [-o table|json] FILE|DIR|-...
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

	"github.com/spf13/pflag"

	"github.com/podbridge/podbridge/internal/yamldoc"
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
	if len(args) == 0 {
		fmt.Fprint(c.stderr, mainHelp)
		return exitTrouble
	}
	// The buffer keeps the first write error, so that it is checked once.
	out := bufio.NewWriter(c.stdout)
	c.stdout, c.stderr = out, flushFirst{out, c.stderr}
	err := dispatch(args[0], args[1:], c)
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
	if usage, ok := errors.AsType[*usageError](err); ok {
		fmt.Fprintf(c.stderr, "Run '%s --help' for usage.\n", strings.TrimSpace("podbridge "+usage.command))
	}
	return exitTrouble
}

func dispatch(name string, args []string, c console) error {
	cmd, ok := commands[name]
	switch {
	case ok:
		return cmd.execute(name, args, c)
	case name == "help" && len(args) > 0 && commands[args[0]].run != nil:
		fmt.Fprint(c.stdout, commands[args[0]].help)
	case name == "help" || name == "--help" || name == "-h":
		fmt.Fprint(c.stdout, mainHelp)
	case name == "version" || name == "--version":
		info, _ := debug.ReadBuildInfo()
		fmt.Fprintln(c.stdout, "podbridge", cmp.Or(cmp.Or(info, &debug.BuildInfo{}).Main.Version, "(unknown)"))
	default:
		return usagef("", "unknown command %q%s", name, choices(name, []string{"translate", "check"}))
	}
	return nil
}

// A command is translate or check.
type command struct {
	help  string
	flags func(*pflag.FlagSet, *options) // Those that only this command has.
	run   func(*options, console) error
}

var commands = map[string]command{
	"translate": {translateHelp, translateFlags, runTranslate},
	"check":     {checkHelp, checkFlags, runCheck},
}

func (cmd command) execute(name string, args []string, c console) error {
	opts, err := parseOptions(name, cmd, args)
	switch {
	case errors.Is(err, pflag.ErrHelp):
		fmt.Fprint(c.stdout, cmd.help)
		return nil
	case err != nil:
		return err
	}
	return cmd.run(opts, c)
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

// usageError is a fault of the command line, for which help is worth pointing to.
type usageError struct{ command, message string }

func (e *usageError) Error() string { return e.message }

func usagef(command, format string, args ...any) error {
	return &usageError{command, fmt.Sprintf(format, args...)}
}

// choices ends a message about a word that is not one of names.
func choices(word string, names []string) string {
	if meant := yamldoc.Nearest(word, names); meant != "" {
		return fmt.Sprintf("; did you mean %q?", meant)
	}
	return "; use " + enumerate(names, "or")
}
