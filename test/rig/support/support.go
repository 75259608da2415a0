// Package support writes docs/support.md from the results of the field walk.
package support

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/conformance"
)

// Column is the walk of one back end.
type Column struct {
	Name string
	Walk []conformance.Support
}

const head = `# Supported fields

<!-- Generated: PODBRIDGE_UPDATE=1 go test ./test/rig/support -->

What each back end makes of each field of a pod's spec, with its default settings, on a running node: what the host does
in a back end's place counts. The tables come from [the field walk](conformance.md#the-field-walk).

| Cell | Meaning |
|---|---|
| exact | It is carried out, and no finding concerns it. |
| approximated | It is carried out, but not exactly or not for certain. |
| dropped | It is left out, and the pod runs. |
| refused | The pod does not run, unless the operator waives the [finding](findings.md). |

A word in brackets is the finding's code. NotConfigured means that the back end can do it once the operator has made a setting.

The walk tries a value or two of each field, so another value can fare differently: a size may be rounded, or a text
may hold what a back end can't carry. A probe's timing and a mount's settings are shown for the kind of probe or volume
that fares best. ` + "`podbridge check`" + ` gives the answer for your own pods, with the reasons.
A path that ends in ` + "`.*`" + ` stands for all the fields below it.
`

// A table holds the cells of each row, by the row's path.
type table map[string][]string

// Page returns the text of docs/support.md.
func Page(columns []Column) string {
	pod := tabulate(columns)
	containers, inits := pod.cut("containers[*]."), pod.cut("initContainers[*].")
	inits.dropLike(containers)
	// An ephemeral container's fields fare as a container's do, so one row says whether it runs.
	if runs, ok := pod.cut("ephemeralContainers[*].")["image"]; ok {
		pod["ephemeralContainers"] = runs
	}
	volumes := pod.cut("volumes[*].")

	var w strings.Builder
	w.WriteString(head)
	pod.write(&w, "Pod", "Paths are below `spec`.", columns, pod)
	containers.write(&w, "Containers", "Paths are below `spec.containers[*]`.", columns, containers)
	inits.write(&w, "Init containers", "Paths are below `spec.initContainers[*]`, and only those that differ from a container's are listed.\n"+
		"A back end that refuses `image` runs no init containers. Probes, hooks and resize policies are tried on a sidecar.", columns, containers)
	volumes.write(&w, "Volumes", "Paths are below `spec.volumes[*]`. A claim is bound to an NFS volume.", columns, volumes)

	w.WriteString("\n## Fields that are not the node's business\n\n| Fields below `spec` | Why |\n|---|---|\n")
	for _, e := range conformance.Exemptions() {
		var names []string
		for _, field := range e.Fields {
			if !strings.HasPrefix(field, "spec.initContainers") && !strings.HasPrefix(field, "spec.ephemeralContainers") {
				names = append(names, "`"+strings.TrimPrefix(field, "spec.")+"`")
			}
		}
		fmt.Fprintf(&w, "| %s | %s |\n", strings.Join(names, ", "), e.Reason)
	}
	return w.String()
}

var index = regexp.MustCompile(`\[\d+\]`)

// tabulate gives each field a row.
func tabulate(columns []Column) table {
	t := table{}
	for i, column := range columns {
		for _, s := range column.Walk {
			path := index.ReplaceAllString(strings.TrimPrefix(s.Field, "spec."), "[*]")
			if s.Value != "" {
				path += ": " + s.Value
			}
			if t[path] == nil {
				t[path] = make([]string, len(columns))
			}
			t[path][i] = cell(s)
		}
	}
	return t
}

// cell is the verdict, and the finding's code where that says more.
func cell(s conformance.Support) string {
	switch s.Finding.Code {
	case "", podbridge.CodeUnsupported, podbridge.CodeDiffers, podbridge.CodeIgnored:
		return string(s.Verdict)
	}
	return fmt.Sprintf("%s (%s)", s.Verdict, s.Finding.Code)
}

// cut moves the rows below prefix to a table of their own.
func (t table) cut(prefix string) table {
	below := table{}
	for path, cells := range t {
		if rest, ok := strings.CutPrefix(path, prefix); ok {
			below[rest] = cells
			delete(t, path)
		}
	}
	return below
}

// dropLike removes the init containers' rows that read as the containers' do. A back end that
// refuses init containers says so in the row of their image, and counts in no other.
func (t table) dropLike(containers table) {
	image := t["image"]
	maps.DeleteFunc(t, func(path string, cells []string) bool {
		for i, cell := range cells {
			refusesAll := image != nil && strings.HasPrefix(image[i], string(conformance.Refused))
			if containers[path] == nil || cell != containers[path][i] && (path == "image" || !refusesAll) {
				return false
			}
		}
		return true
	})
}

// label returns the shortest "parent.*" whose rows all read as path's does, or else path.
// The paths of all are the fields that exist: a parent with one that t lacks is not folded.
func (t table) label(path string, all table) string {
	field, _, _ := strings.Cut(path, ": ")
	depth := 0
	for i, c := range field {
		switch {
		case c == '[':
			depth++
		case c == ']':
			depth--
		case c == '.' && depth == 0 && t.alike(path[:i+1], t[path], all):
			return path[:i+1] + "*"
		}
	}
	return path
}

func (t table) alike(prefix string, cells []string, all table) bool {
	n := 0
	for path := range all {
		if strings.HasPrefix(path, prefix) {
			if !slices.Equal(t[path], cells) {
				return false
			}
			n++
		}
	}
	return n > 1
}

func (t table) write(w *strings.Builder, title, intro string, columns []Column, all table) {
	fmt.Fprintf(w, "\n## %s\n\n%s\n\n| Field |", title, intro)
	for _, column := range columns {
		fmt.Fprintf(w, " %s |", column.Name)
	}
	fmt.Fprintf(w, "\n|%s\n", strings.Repeat("---|", len(columns)+1))
	var rows []*row
	byKey, everywhere := map[string]*row{}, map[string][]string{}
	previous := ""
	for _, path := range slices.Sorted(maps.Keys(t)) {
		label, cells := t.label(path, all), t[path]
		if label == previous {
			continue
		}
		previous = label
		if len(slices.Compact(slices.Clone(cells))) == 1 {
			everywhere[cells[0]] = append(everywhere[cells[0]], "`"+label+"`")
			continue
		}
		verdicts := strings.Join(cells, " | ")
		key := parentOf(label) + verdicts
		if byKey[key] == nil {
			byKey[key] = &row{verdicts: verdicts}
			rows = append(rows, byKey[key])
		}
		byKey[key].labels = append(byKey[key].labels, "`"+label+"`")
	}
	for _, r := range rows {
		fmt.Fprintf(w, "| %s | %s |\n", strings.Join(r.labels, ", "), r.verdicts)
	}
	for _, verdict := range slices.Sorted(maps.Keys(everywhere)) {
		fmt.Fprintf(w, "\nOn every back end, %s: %s.\n", verdict, strings.Join(everywhere[verdict], ", "))
	}
}

// A row holds the fields of one parent that fare alike.
type row struct {
	labels   []string
	verdicts string
}

// parentOf returns the first step of a path. The three kinds of probe count as one.
func parentOf(path string) string {
	step := path[:strings.IndexAny(path+".", ".[:")]
	if strings.HasSuffix(step, "Probe") {
		return "Probe"
	}
	return step
}
