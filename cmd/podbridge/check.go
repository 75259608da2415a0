package main

import (
	"cmp"
	"slices"

	"github.com/spf13/pflag"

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

// verdict also counts the findings that it rests on. Those about the node, and
// about references that were assumed, say nothing against the pod.
func (r result) verdict() (verdict, int) {
	var refusals, others int
	for _, f := range r.Findings {
		if f.Refuses() {
			refusals++
		} else if f.Scope != podbridge.ScopeNode && f.Code != podbridge.CodeAssumed {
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

func checkFlags(flags *pflag.FlagSet, o *options) {
	flags.StringVarP(&o.output, "output", "o", "table", "")
	flags.BoolVar(&o.table, "table", false, "")
	flags.BoolVar(&o.refusals, "refusals", false, "")
	flags.BoolVar(&o.summary, "summary", false, "")
}

func runCheck(o *options, c console) error {
	if formats := []string{"table", "json"}; !slices.Contains(formats, o.output) {
		return usagef("check", "-o: unknown format %q%s", o.output, choices(o.output, formats))
	}
	if o.output == "json" && (o.table || o.summary) {
		return usagef("check", "--table and --summary can't be used with -o json")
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
			r, err := j.translate(pod, backend)
			if err != nil {
				return err
			}
			r.Request = nil
			if r.refused() {
				outcome = errRefused
			}
			rows[i].results = append(rows[i].results, r)
		}
	}
	if o.output == "table" {
		report{w: c.stdout, paint: painter(c.color), backends: o.backends, rows: rows, allowed: j.options.Policy.Allow}.show(o)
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

func records(rows []row) []record {
	all := []record{}
	for _, row := range rows {
		for _, r := range row.results {
			findings := make([]locatedFinding, len(r.Findings))
			for i, f := range r.Findings {
				findings[i] = locatedFinding{f, row.pod.Locate(f.Field).Line, f.Waiver()}
			}
			v, _ := r.verdict()
			all = append(all, record{r.Pod, row.pod.Kind, row.pod.Position.File, row.pod.Position.Line, r.Backend, v, findings})
		}
	}
	return all
}
