package main

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/podbridge/podbridge"
)

// A report is the output of check for people.
type report struct {
	w        io.Writer
	paint    painter
	backends []string
	rows     []row
	// unchecked counts the places that have containers but give no pod.
	unchecked int
	// allowed is what the policy waives already.
	allowed []string
}

// show writes the parts that the flags ask for.
func (r report) show(o *options) {
	switch {
	case len(r.rows) == 0:
		return
	case o.details:
		r.whole()
		return
	case !o.table && !o.refusals && !o.summary:
		r.short()
		return
	}
	if o.table {
		r.table()
	}
	if o.refusals {
		for _, row := range refusalsOf(r.rows) {
			r.podFindings(row)
		}
	}
	if o.summary {
		r.summary()
	}
}

func (r report) summary() {
	r.sum()
	r.refusalTable()
	r.policy()
}

// short writes the table, each cause once, and the counts.
func (r report) short() {
	r.table()
	r.causes()
	r.sum()
	fmt.Fprintf(r.w, "\n%s\n", r.paint.in(faint, "--details shows each pod's findings, what was assumed, and the defaults that a node does not honour."))
}

// whole writes the table, each pod's findings, the nodes' findings, and the summary.
func (r report) whole() {
	r.table()
	for _, row := range r.rows {
		r.podFindings(row)
	}
	r.nodeFindings()
	unset := func(res result) bool { return res.has(podbridge.CodeNotConfigured) }
	if slices.ContainsFunc(r.rows, func(row row) bool { return slices.ContainsFunc(row.results, unset) }) {
		fmt.Fprintf(r.w, "\n%s\n", hints[podbridge.CodeNotConfigured])
	}
	r.summary()
}

var colors = map[string]color{
	string(verdictOK): green, string(verdictDiffers): yellow, string(verdictRefused): red,
	string(podbridge.Approximated): yellow, string(podbridge.Dropped): yellow, waived: yellow,
}

func (r report) backendHeadings() (headings []cell) {
	for _, backend := range r.backends {
		headings = append(headings, cell{strings.ToUpper(backend), bold})
	}
	return headings
}

func (r report) table() {
	var assumed bool
	lines := [][]cell{slices.Concat([]cell{{"POD", bold}}, r.backendHeadings(), []cell{{"FILE", bold}})}
	for _, row := range r.rows {
		line := []cell{{row.results[0].Pod, plain}}
		for _, result := range row.results {
			v, n := result.verdict()
			text := string(v)
			if n > 0 {
				text = fmt.Sprintf("%s (%d)", v, n)
			}
			if v != verdictRefused && result.restsOnAssumption() {
				text, assumed = text+"*", true
			}
			line = append(line, cell{text, colors[string(v)]})
		}
		lines = append(lines, append(line, cell{row.pod.Position.String(), faint}))
	}
	r.paint.table(r.w, lines)
	if assumed {
		fmt.Fprintln(r.w, r.paint.in(faint, "* if what was assumed of absent objects and of images holds"))
	}
}

func (r report) podFindings(row row) {
	var notes noteSet
	for _, result := range row.results {
		notes.add(result, podbridge.ScopePod)
	}
	if len(notes.fields) == 0 {
		return
	}
	fmt.Fprintf(r.w, "\n%s  %s\n", r.paint.in(bold, row.results[0].Pod), r.paint.in(faint, row.pod.Kind+" at "+row.pod.Position.String()))
	for _, f := range notes.fields {
		f.line = row.pod.Locate(f.path).Line
	}
	// Refusals come first, and within each half the file's order holds.
	slices.SortStableFunc(notes.fields, func(a, b *field) int {
		return cmp.Or(cmp.Compare(b.weight(), a.weight()), cmp.Compare(a.line, b.line))
	})
	for _, group := range notes.alike() {
		r.group(group)
	}
}

func (r report) nodeFindings() {
	var notes noteSet
	for _, row := range r.rows {
		for _, result := range row.results {
			notes.add(result, podbridge.ScopeNode)
		}
	}
	if len(notes.fields) > 0 {
		fmt.Fprintf(r.w, "\n%s  %s\n", r.paint.in(bold, "Defaults that are not honoured"), r.paint.in(faint, "these concern the node, and refuse no pod"))
	}
	for _, group := range notes.alike() {
		r.group(group)
	}
}

// waived stands in the place of a waived finding's severity.
const waived = "waived"

func labelOf(f podbridge.Finding) string {
	if f.Waived {
		return waived
	}
	return string(f.Severity)
}

// heading writes a line such as "refused on eci and zun (Unsupported)".
func (r report) heading(indent string, f podbridge.Finding, backends []string) {
	var where string
	if len(r.backends) > 1 {
		where = " on " + enumerate(backends, "and")
	}
	fmt.Fprintf(r.w, "%s%s%s %s\n", indent, r.paint.in(colors[labelOf(f)], labelOf(f)), where, r.paint.in(faint, "("+string(f.Code)+")"))
}

// group shows fields of which the same is said.
func (r report) group(fields []*field) {
	var findings []podbridge.Finding
	fmt.Fprintln(r.w)
	for _, f := range fields {
		var where string
		if f.line > 0 {
			where = "  " + r.paint.in(faint, fmt.Sprint("line ", f.line))
		}
		fmt.Fprintf(r.w, "  %s%s\n", printable(f.path), where)
		for _, n := range f.notes {
			findings = append(findings, n.Finding)
		}
	}
	for _, n := range fields[0].notes {
		r.heading("    ", n.Finding, n.backends)
		wrap(r.w, "      ", n.Message)
	}
	if advice := howToWaive(findings...); advice != "" {
		fmt.Fprintf(r.w, "    %s\n", printable(advice))
	}
}

func (r report) sum() {
	lines := [][]cell{{{count(len(r.rows), "pod"), bold}, {"OK", bold}, {"DIFFERS", bold}, {"REFUSED", bold}}}
	for i, backend := range r.backends {
		counts := map[verdict]int{}
		for _, row := range r.rows {
			v, _ := row.results[i].verdict()
			counts[v]++
		}
		line := []cell{{backend, plain}}
		for _, v := range []verdict{verdictOK, verdictDiffers, verdictRefused} {
			line = append(line, cell{fmt.Sprint(counts[v]), plain})
		}
		lines = append(lines, line)
	}
	fmt.Fprintln(r.w)
	r.paint.table(r.w, lines)
	if r.unchecked > 0 {
		fmt.Fprintln(r.w, r.paint.in(yellow, "Not checked: "+count(r.unchecked, "more place")+" with containers. The warnings name each."))
	}
}
