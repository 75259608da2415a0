package main

import (
	"cmp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/manifest"
)

// A verdict sums up a result.
type verdict string

const (
	verdictOK      verdict = "ok"
	verdictDiffers verdict = "differs"
	verdictRefused verdict = "refused"
)

// weighs reports whether a finding counts in a verdict. Those about the node, and about
// what was assumed, say nothing against the pod.
func weighs(f podbridge.Finding) bool {
	return f.Refuses() || f.Scope != podbridge.ScopeNode && f.Code != podbridge.CodeAssumed
}

// verdict also counts the findings that it rests on.
func (r result) verdict() (verdict, int) {
	var refusals, others int
	for _, f := range r.Findings {
		if f.Refuses() {
			refusals++
		} else if weighs(f) {
			others++
		}
	}
	switch {
	case refusals > 0:
		return verdictRefused, refusals
	case others > 0:
		return verdictDiffers, others
	}
	return verdictOK, 0
}

// restsOnAssumption leaves out what is assumed for every pod, such as the cluster's CA.
func (r result) restsOnAssumption() bool {
	return slices.ContainsFunc(r.Findings, func(f podbridge.Finding) bool {
		return f.Code == podbridge.CodeAssumed && f.Scope == podbridge.ScopePod
	})
}

// A row is a pod with a result for each back end.
type row struct {
	pod     manifest.Pod
	results []result
}

const (
	formatTable = "table"
	formatJSON  = "json"
)

var formats = []string{formatTable, formatJSON}

func checkCommand(c console) *cobra.Command {
	var o options
	cmd := &cobra.Command{
		Use: "check [flags] FILE|DIR|-...", Long: checkHelp, Example: checkExamples,
		Short: "Show which back ends can run each pod, and what would differ",
	}
	flags := cmd.Flags()
	flags.StringVarP(&o.output, "output", "o", formatTable, "the `FORMAT` of the output: table or json")
	flags.BoolVar(&o.details, "details", false, "print every finding of every pod, and every warning")
	flags.BoolVar(&o.table, "table", false, "print only the table of pods against back ends")
	flags.BoolVar(&o.refusals, "refusals", false, "print only the findings that refuse a pod")
	flags.BoolVar(&o.summary, "summary", false, "print only the counts, the causes of refusals, and a policy\nthat waives them")
	complete(cmd, "output", formats...)
	toUsage := "the `BACKEND`s to check for, repeated or with commas:\n" + enumerate(backendNames, "or") + "\n(default " + strings.Join(defaultBackends, ",") + ")"
	return o.attach(cmd, toUsage, func() error { return runCheck(&o, c) })
}

func runCheck(o *options, c console) error {
	if !slices.Contains(formats, o.output) {
		return usagef("-o: unknown format %q%s", o.output, choices(o.output, formats))
	}
	if o.output == formatJSON && (o.table || o.summary) {
		return usagef("--table and --summary can't be used with -o json")
	}
	if len(o.backends) == 0 {
		o.backends = defaultBackends
	}
	j, err := newJob(o, c)
	if err != nil {
		return err
	}
	// A pod is judged by what it gets under package provider.
	j.options.LookUpImages, j.options.AssumeReferences = true, true
	var outcome error
	rows := make([]row, len(j.pods))
	for i, pod := range j.pods {
		rows[i].pod, pod.Sources.Tokens = pod, placeholderTokens(pod.Pod)
		for _, backend := range o.backends {
			r, err := j.judge(pod, backend)
			if err != nil {
				return err
			}
			if r.refused() {
				outcome = errRefused
			}
			rows[i].results = append(rows[i].results, r)
		}
	}
	if o.output == formatTable {
		report{w: c.stdout, paint: painter(c.color), backends: o.backends, rows: rows, unchecked: j.unchecked, allowed: j.options.Policy.Allow}.show(o)
		return cmp.Or(j.unread, outcome)
	}
	if o.refusals {
		rows = refusalsOf(rows)
	}
	return cmp.Or(writeJSON(c.stdout, records(rows), true), j.unread, outcome)
}

// refusalsOf returns the rows with only the results and findings that refuse.
func refusalsOf(rows []row) (refused []row) {
	for _, whole := range rows {
		kept := row{pod: whole.pod}
		for _, r := range whole.results {
			r.Findings = slices.DeleteFunc(slices.Clone(r.Findings), func(f podbridge.Finding) bool { return !f.Refuses() })
			if len(r.Findings) > 0 {
				kept.results = append(kept.results, r)
			}
		}
		if len(kept.results) > 0 {
			refused = append(refused, kept)
		}
	}
	return refused
}

// A record is an element of the output of check -o json.
type record struct {
	Pod      string           `json:"pod"`
	Kind     string           `json:"kind"`
	File     string           `json:"file"`
	Line     int              `json:"line"`
	Backend  string           `json:"backend"`
	Verdict  verdict          `json:"verdict"`
	Findings []locatedFinding `json:"findings"`
}

type locatedFinding struct {
	podbridge.Finding
	Line   int    `json:"line"`
	Waiver string `json:"waiver,omitempty"`
}

// waiverOf returns an entry for a policy that waives the finding. A field that this program
// does not know can't be in a pattern.
func waiverOf(f podbridge.Finding) string {
	if f.Refuses() && f.Code == podbridge.CodeUnknownField {
		return cmp.Or(f.NamedWaiver, f.Waiver())
	}
	return f.Waiver()
}

func records(rows []row) []record {
	all := []record{}
	for _, row := range rows {
		for _, r := range row.results {
			findings := make([]locatedFinding, len(r.Findings))
			for i, f := range r.Findings {
				findings[i] = locatedFinding{f, row.pod.Locate(f.Field).Line, waiverOf(f)}
			}
			v, _ := r.verdict()
			all = append(all, record{r.Pod, row.pod.Kind, row.pod.Position.File, row.pod.Position.Line, r.Backend, v, findings})
		}
	}
	return all
}
