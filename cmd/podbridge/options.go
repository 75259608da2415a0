package main

import (
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/podbridge/podbridge/manifest"
	"github.com/podbridge/podbridge/settings"
)

const (
	stdinArg  = "-"
	stdinName = "<stdin>"
)

// options is a parsed command line.
type options struct {
	backends     []string // Known names, each once.
	allow        []string
	strict       *bool // Nil leaves it to the configuration.
	config       string
	showSecrets  bool
	lookUpImages bool
	output       string
	// table, refusals and summary each cut the output of check down to that part.
	table, refusals, summary bool
	inputs                   []string
}

func (cmd command) flagSet(name string, o *options) *pflag.FlagSet {
	flags := pflag.NewFlagSet(name, pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.StringSliceVar(&o.backends, "to", nil, "")
	flags.StringArrayVar(&o.allow, "allow", nil, "")
	flags.StringVar(&o.config, "config", "", "")
	flags.BoolVar(&o.lookUpImages, "look-up-images", false, "")
	o.strict = flags.Bool("strict", false, "")
	cmd.flags(flags, o)
	return flags
}

func parseOptions(name string, cmd command, args []string) (*options, error) {
	var o options
	flags := cmd.flagSet(name, &o)
	if err := flags.Parse(args); err != nil {
		return nil, flagError(name, flags, err)
	}
	if !flags.Changed("strict") {
		o.strict = nil
	}
	to := o.backends
	o.backends = nil
	for _, backend := range to {
		backend = strings.ToLower(strings.TrimSpace(backend))
		if !slices.Contains(backendNames, backend) {
			return nil, usagef(name, "--to: unknown back end %q%s", backend, choices(backend, backendNames))
		}
		if !slices.Contains(o.backends, backend) {
			o.backends = append(o.backends, backend)
		}
	}
	for _, entry := range o.allow {
		if problem := settings.PatternProblem(entry); problem != "" {
			return nil, usagef(name, "--allow: %s", problem)
		}
	}
	// An empty value is most often a shell variable that was not set.
	if flags.Changed("to") && len(to) == 0 || flags.Changed("config") && o.config == "" {
		return nil, usagef(name, "--to and --config can't be empty")
	}
	o.inputs = flags.Args()
	if len(o.inputs) == 0 || slices.Contains(o.inputs, "") {
		return nil, usagef(name, "no input; name a file or a directory, or - for standard input")
	}
	return &o, nil
}

// flagError adds a hint to the parser's error.
func flagError(command string, flags *pflag.FlagSet, err error) error {
	if errors.Is(err, pflag.ErrHelp) {
		return err
	}
	unknown, ok := errors.AsType[*pflag.NotExistError](err)
	if !ok {
		return usagef(command, "%v", err)
	}
	word, names := "--"+unknown.GetSpecifiedName(), []string(nil)
	if short := unknown.GetSpecifiedShortnames(); short != "" {
		word = "-" + short
	}
	if word == "-f" || word == "--filename" || word == "-R" {
		return usagef(command, "unknown flag %s; name files and directories without a flag", word)
	}
	flags.VisitAll(func(f *pflag.Flag) { names = append(names, "--"+f.Name) })
	return usagef(command, "unknown flag %s%s", word, choices(word, names))
}

// readPods reads every input, so that all that is wrong with them shows in one run. With
// an error it returns the pods of the files that could be read.
func (o *options) readPods(c console) ([]manifest.Pod, error) {
	set := manifest.Set{Warn: func(at manifest.Position, message string) { c.say("warning: %s: %s", at, message) }}
	var errs []error
	for i, input := range o.inputs {
		if input != stdinArg {
			errs = append(errs, set.ReadPath(input))
		} else if slices.Index(o.inputs, stdinArg) == i {
			errs = append(errs, set.Read(stdinName, c.stdin))
		}
	}
	if err := errors.Join(errs...); err != nil {
		return set.Pods(), err
	}
	// An empty input most often means that the command before this one failed.
	if set.Len() == 0 {
		return nil, errors.New("the input holds no Kubernetes object; in a directory, only .yaml, .yml and .json files are read")
	}
	pods := set.Pods()
	if len(pods) == 0 {
		c.say("warning: the input holds no pod, and no workload with a pod template")
	}
	return pods, nil
}
