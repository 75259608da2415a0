package main

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/podbridge/podbridge"
)

// A cause is what refusals have in common, whichever pod, container or volume they are of.
type cause struct {
	field string
	code  podbridge.Code
}

// causes shows how many pods each cause keeps from each back end, the commonest first.
func (r report) causes() {
	pods, total := map[cause][]int{}, map[cause]int{}
	for _, row := range r.rows {
		for i, result := range row.results {
			for c := range causesOf(result) {
				if pods[c] == nil {
					pods[c] = make([]int, len(r.backends))
				}
				pods[c][i]++
				total[c]++
			}
		}
	}
	if len(pods) == 0 {
		return
	}
	lines := [][]cell{slices.Concat([]cell{{"PODS REFUSED FOR", bold}, {"CODE", bold}}, r.backendHeadings())}
	for _, c := range slices.SortedFunc(maps.Keys(pods), func(a, b cause) int {
		return cmp.Or(cmp.Compare(total[b], total[a]), cmp.Compare(a.field, b.field), cmp.Compare(a.code, b.code))
	}) {
		line := []cell{{c.field, plain}, {string(c.code), plain}}
		for _, n := range pods[c] {
			line = append(line, cell{strconv.Itoa(n), plain})
		}
		lines = append(lines, line)
	}
	fmt.Fprintln(r.w)
	r.paint.table(r.w, lines)
}

func causesOf(r result) map[cause]bool {
	causes := map[cause]bool{}
	for _, f := range r.Findings {
		if f.Refuses() {
			// As in a policy, containers stand for init containers too.
			field := strings.Replace(anyIndex(f.Field), "spec.initContainers[*].", "spec.containers[*].", 1)
			causes[cause{field, f.Code}] = true
		}
	}
	return causes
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
