package main

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/manifest"
	"github.com/podbridge/podbridge/plan"
)

func translateCommand(c console) *cobra.Command {
	var o options
	cmd := &cobra.Command{
		Use: "translate --to BACKEND [flags] FILE|DIR|-...", Long: translateHelp, Example: translateExamples,
		Short: "Print the request that a back end would get for each pod",
	}
	cmd.Flags().BoolVar(&o.showSecrets, "show-secrets", false, "print secret values, which are otherwise redacted")
	return o.attach(cmd, "the `BACKEND` to translate for:\n"+enumerate(backendNames, "or"), func() error { return runTranslate(&o, c) })
}

func runTranslate(o *options, c console) error {
	if len(o.backends) != 1 {
		return usagef("--to must name one back end: %s", enumerate(backendNames, "or"))
	}
	j, err := newJob(o, c)
	if err != nil {
		return err
	}
	// The pods that were read might need what the other files hold.
	if j.unread != nil {
		return j.unread
	}
	refused, causes := 0, map[podbridge.Code]bool{}
	var refusals []podbridge.Finding
	for _, pod := range j.pods {
		r, err := j.translateWithTokens(pod, o.backends[0])
		if err != nil {
			return err
		}
		if err := writeJSON(c.stdout, r, c.terminal); err != nil {
			return err
		}
		if r.refused() {
			refused++
		}
		// Refusals go to stderr too, for when stdout is a file or a pipe.
		for _, f := range r.Findings {
			if f.Refuses() {
				causes[f.Code], refusals = true, append(refusals, f)
				c.say("%s: %s: %s: %s", pod.Locate(f.Field), r.Pod, f.Field, f.Message)
			}
		}
	}
	if refused == 0 {
		return nil
	}
	summary := fmt.Sprintf("%s refuses %d of %s.", o.backends[0], refused, count(len(j.pods), "pod"))
	for _, code := range slices.Sorted(maps.Keys(causes)) {
		summary = strings.TrimSpace(summary + " " + hints[code])
	}
	c.say("%s", strings.TrimSpace(summary+" "+howToWaive(refusals...)))
	return errRefused
}

// placeholderToken stands for a token, which only an API server can give.
const placeholderToken = "placeholder-for-a-service-account-token"

func placeholderTokens(pod *v1.Pod) map[string]string {
	tokens := map[string]string{}
	for _, token := range plan.Needs(pod).Tokens {
		tokens[token.Audience] = placeholderToken
	}
	return tokens
}

// translateWithTokens lets a pod through that lacks only tokens, since no input can hold one.
func (j *job) translateWithTokens(pod manifest.Pod, backend string) (result, error) {
	r, err := j.translate(pod, backend)
	pod.Sources.Tokens = placeholderTokens(pod.Pod)
	if err != nil || len(pod.Sources.Tokens) == 0 || !r.has(podbridge.CodeMissingReference) {
		return r, err
	}
	r, err = j.translate(pod, backend)
	if r.Request != nil {
		j.console.say("warning: %s: %s: the request has a placeholder for each service-account token", pod.Position, r.Pod)
	}
	return r, err
}

// hints say how to do on the command line what the library's messages suggest.
var hints = map[podbridge.Code]string{
	podbridge.CodeMissingReference: "Add the missing objects to the inputs, or use podbridge check, which assumes them.",
	podbridge.CodeNotConfigured:    "The operator's settings go in the file given with --config.",
}

// howToWaive returns the flags that waive those of the findings that refuse, or "".
func howToWaive(findings ...podbridge.Finding) string {
	var flags []string
	for _, entry := range podbridge.Waivers(findings) {
		flags = append(flags, "--allow "+shellQuote(entry))
	}
	if flags == nil {
		return ""
	}
	return "To waive: " + strings.Join(flags, " ")
}
