package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/podbridge/podbridge/internal/spelling"
	"github.com/podbridge/podbridge/settings"
)

// options is a parsed command line.
type options struct {
	backends     []string // Known names, each once.
	allow        []string
	strict       *bool // Nil leaves it to the configuration.
	config       string
	showSecrets  bool
	lookUpImages bool
	podNetwork   bool
	output       string
	details      bool
	// table, refusals and summary each cut the output of check down to that part.
	table, refusals, summary bool
	inputs                   []string
}

// short reports whether the output is a report for people, without the details.
func (o *options) short() bool { return o.output == formatTable && !o.details }

// attach gives a command the flags that check and translate share, and has it call run.
func (o *options) attach(cmd *cobra.Command, toUsage string, run func() error) *cobra.Command {
	flags := cmd.Flags()
	flags.StringSliceVar(&o.backends, "to", nil, toUsage)
	flags.StringArrayVar(&o.allow, "allow", nil, "waive the refusals that match a `PATTERN`: a field such as\n'spec.containers[*].securityContext', a code such as Rounded,\nor Restricted; can be repeated")
	flags.StringVar(&o.config, "config", "", "read the node's settings from a YAML or JSON `FILE`")
	flags.BoolVar(&o.lookUpImages, "look-up-images", false, "read images' users and entrypoints from their registries,\nwhere a back end needs them")
	flags.BoolVar(&o.podNetwork, "pod-network", false, "judge pods on Docker and Nomad as in the pod network")
	o.strict = flags.Bool("strict", false, "refuse what is only approximated or dropped, too")
	complete(cmd, "to", backendNames...)
	complete(cmd, "allow")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		if err := o.settle(flags, args); err != nil {
			return err
		}
		return run()
	}
	return cmd
}

// complete has a shell offer the choices for a flag, and no files.
func complete(cmd *cobra.Command, flag string, choices ...string) {
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp)))
}

// settle checks the values of the shared flags.
func (o *options) settle(flags *pflag.FlagSet, inputs []string) error {
	if !flags.Changed("strict") {
		o.strict = nil
	}
	to := o.backends
	o.backends, o.inputs = nil, inputs
	for _, backend := range to {
		backend = strings.ToLower(strings.TrimSpace(backend))
		if !slices.Contains(backendNames, backend) {
			return usagef("--to: unknown back end %q%s", backend, choices(backend, backendNames))
		}
		if !slices.Contains(o.backends, backend) {
			o.backends = append(o.backends, backend)
		}
	}
	for _, entry := range o.allow {
		if problem := settings.PatternProblem(entry); problem != "" {
			return usagef("--allow: %s", problem)
		}
	}
	// An empty value is most often a shell variable that was not set.
	if flags.Changed("to") && len(to) == 0 || flags.Changed("config") && o.config == "" {
		return usagef("--to and --config can't be empty")
	}
	if len(inputs) == 0 || slices.Contains(inputs, "") {
		return usagef("no input; name a file or a directory, or - for standard input")
	}
	return nil
}

// usageError is a fault of the command line, for which help is worth pointing to.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// flagError adds a hint to the parser's error.
func flagError(cmd *cobra.Command, err error) error {
	var unknown *pflag.NotExistError
	if !errors.As(err, &unknown) {
		return usageError{err}
	}
	word, names := "--"+unknown.GetSpecifiedName(), []string(nil)
	if short := unknown.GetSpecifiedShortnames(); short != "" {
		word = "-" + short
	}
	if word == "-f" || word == "--filename" || word == "-R" {
		return usagef("unknown flag %s; name files and directories without a flag", word)
	}
	cmd.Flags().VisitAll(func(f *pflag.Flag) { names = append(names, "--"+f.Name) })
	return usagef("unknown flag %s%s", word, choices(word, names))
}

// choices ends a message about a word that is not one of names.
func choices(word string, names []string) string {
	if meant := spelling.Nearest(word, names); meant != "" {
		return fmt.Sprintf("; did you mean %q?", meant)
	}
	return "; use " + enumerate(names, "or")
}
