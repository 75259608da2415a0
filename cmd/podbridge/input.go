package main

import (
	"errors"
	"slices"

	"github.com/podbridge/podbridge/manifest"
	"github.com/podbridge/podbridge/settings"
)

const (
	stdinArg  = "-"
	stdinName = "<stdin>"
	// fewWarnings is how many warnings about the input a short report has.
	fewWarnings = 10
)

// input is what the files hold.
type input struct {
	pods []manifest.Pod
	// unchecked counts the places that have containers but give no pod.
	unchecked int
	// unread says which files could not be read.
	unread error
}

// readInput reads every file, so that all that is wrong with them shows in one run.
func (o *options) readInput(c console) (in input) {
	var warnings int
	set := manifest.Set{
		KeepNewerPods: true,
		Warn: func(at manifest.Position, message string) {
			if warnings++; !o.short() || warnings <= fewWarnings {
				c.say("warning: %s: %s", at, message)
			}
		},
		// Each of these stands for a row of the table, so none is left out.
		Unchecked: func(at manifest.Position, message string) {
			in.unchecked++
			c.say("warning: %s: %s", at, message)
		},
	}
	var errs []error
	for i, name := range o.inputs {
		if name != stdinArg {
			errs = append(errs, set.ReadPath(name))
		} else if slices.Index(o.inputs, stdinArg) == i {
			errs = append(errs, set.Read(stdinName, c.stdin))
		}
	}
	in.pods, in.unread = set.Pods(), errors.Join(errs...)
	if o.short() && warnings > fewWarnings {
		c.say("warning: --details shows %s about the input", count(warnings-fewWarnings, "more warning"))
	}
	switch {
	case in.unread != nil:
	case set.Len() == 0: // This most often means that the command before this one failed.
		in.unread = errors.New("the input holds no Kubernetes object; in a directory, only .yaml, .yml and .json files are read")
	case len(in.pods) == 0:
		c.say("warning: the input holds no pod, and no workload with a pod template")
	}
	return in
}

// readSettings returns the settings of the file, if there is one, and of the flags.
func (o *options) readSettings() (*settings.File, error) {
	cfg := &settings.File{}
	if err := cfg.Read(o.config); err != nil {
		return nil, err
	}
	cfg.Policy.Allow = append(cfg.Policy.Allow, o.allow...)
	if o.strict != nil {
		cfg.Policy.Strict = *o.strict
	}
	return cfg, nil
}
