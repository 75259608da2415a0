package main

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/manifest"
)

// A cause is what findings have in common, whichever pod, container or volume they are of.
type cause struct {
	field string
	code  podbridge.Code
	label string // The severity, or that it is waived.
}

func causeOf(f podbridge.Finding) cause {
	// As in a policy, containers stand for init containers too.
	field := strings.Replace(anyIndex(f.Field), "spec.initContainers[*].", "spec.containers[*].", 1)
	return cause{field, f.Code, labelOf(f)}
}

// A tally counts the pods that have a cause, and keeps its first finding as an example.
type tally struct {
	cause
	pods       int
	perBackend []int

	example podbridge.Finding
	backend string
	at      manifest.Position
	// varies is set if some finding has another message than the example.
	varies bool
	// waivers holds one finding for each way to waive the cause.
	waivers []podbridge.Finding
}

// tallies returns the causes of the verdicts: what can't be waived, other refusals, and the
// rest, each with the commonest first.
func (r report) tallies() []*tally {
	var all []*tally
	byCause := map[cause]*tally{}
	for _, row := range r.rows {
		inPod := map[cause]bool{}
		for i, result := range row.results {
			onBackend := map[cause]bool{}
			for _, f := range result.Findings {
				if !weighs(f) {
					continue
				}
				c := causeOf(f)
				if byCause[c] == nil {
					byCause[c] = &tally{cause: c, perBackend: make([]int, len(r.backends)), example: f, backend: result.Backend, at: row.pod.Locate(f.Field)}
					all = append(all, byCause[c])
				}
				byCause[c].add(f)
				inPod[c], onBackend[c] = true, true
			}
			for c := range onBackend {
				byCause[c].perBackend[i]++
			}
		}
		for c := range inPod {
			byCause[c].pods++
		}
	}
	slices.SortFunc(all, func(a, b *tally) int {
		return cmp.Or(cmp.Compare(weight(b.example), weight(a.example)), cmp.Compare(b.pods, a.pods),
			cmp.Compare(a.field, b.field), cmp.Compare(a.code, b.code), cmp.Compare(a.label, b.label))
	})
	return all
}

func (t *tally) add(f podbridge.Finding) {
	t.varies = t.varies || f.Message != t.example.Message
	sameWaiver := func(g podbridge.Finding) bool { return g.NamedWaiver == f.NamedWaiver && g.Waiver() == f.Waiver() }
	if f.Refuses() && !slices.ContainsFunc(t.waivers, sameWaiver) {
		t.waivers = append(t.waivers, f)
	}
}

// explained is how many causes a short report explains. Each of the others gets one line.
const explained = 12

// causes shows each cause once, with its count.
func (r report) causes() {
	all := r.tallies()
	first := min(len(all), explained)
	for _, t := range all[:first] {
		var backends []string
		for i, n := range t.perBackend {
			if n > 0 {
				backends = append(backends, r.backends[i])
			}
		}
		fmt.Fprintf(r.w, "\n%s  %s\n", r.paint.in(bold, t.field), r.paint.in(faint, count(t.pods, "pod")))
		r.heading("  ", t.example, backends)
		where := t.at.String()
		if t.varies && len(backends) > 1 {
			where += " on " + t.backend
		}
		if t.varies || t.pods > 1 {
			where = "For example, " + where
		}
		wrap(r.w, "    ", where+": "+t.example.Message)
		if advice := howToWaive(t.waivers...); advice != "" {
			fmt.Fprintf(r.w, "  %s\n", printable(advice))
		}
	}
	r.causeTable("OTHER CAUSES", all[first:], func(t *tally) string { return t.label + " (" + string(t.code) + ")" })
}

// causeTable shows how many pods have each cause on each back end.
func (r report) causeTable(heading string, tallies []*tally, describe func(*tally) string) {
	if len(tallies) == 0 {
		return
	}
	lines := [][]cell{slices.Concat([]cell{{heading, bold}, {"CODE", bold}}, r.backendHeadings())}
	for _, t := range tallies {
		line := []cell{{t.field, plain}, {describe(t), colors[t.label]}}
		for _, n := range t.perBackend {
			line = append(line, cell{strconv.Itoa(n), plain})
		}
		lines = append(lines, line)
	}
	fmt.Fprintln(r.w)
	r.paint.table(r.w, lines)
}

func (r report) refusalTable() {
	refusals := slices.DeleteFunc(r.tallies(), func(t *tally) bool { return !t.example.Refuses() })
	r.causeTable("PODS REFUSED FOR", refusals, func(t *tally) string { return string(t.code) })
}

// policy shows a settings file's section that waives all that can be waived.
func (r report) policy() {
	var findings []podbridge.Finding
	for _, row := range r.rows {
		for _, result := range row.results {
			findings = append(findings, result.Findings...)
		}
	}
	waivers := podbridge.Waivers(findings)
	if len(waivers) == 0 {
		return
	}
	fmt.Fprintf(r.w, "\n%s\npolicy:\n  allow:\n", r.paint.in(faint, "# For --config. A pod runs without each field that is waived, so keep only the lines that you accept."))
	for _, entry := range slices.Concat(r.allowed, waivers) {
		fmt.Fprintf(r.w, "    - %s\n", strconv.Quote(entry))
	}
}
