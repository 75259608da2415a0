package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/podbridge/podbridge"
)

// A note is a finding with the back ends that made it.
type note struct {
	podbridge.Finding
	backends []string
}

// A field is the notes about one field of a pod.
type field struct {
	path  string
	line  int
	notes []*note
}

// weight puts refusals before other findings, and first those that can't be waived.
func weight(f podbridge.Finding) int {
	switch {
	case !f.Refuses():
		return 0
	case f.Code.Waivable():
		return 1
	}
	return 2
}

func (f *field) weight() (most int) {
	for _, n := range f.notes {
		most = max(most, weight(n.Finding))
	}
	return most
}

// A noteSet gathers findings by field, and holds equal ones once.
type noteSet struct {
	fields []*field
	byPath map[string]*field
	seen   map[podbridge.Finding]*note
}

func (s *noteSet) add(r result, scope podbridge.Scope) {
	if s.seen == nil {
		s.byPath, s.seen = map[string]*field{}, map[podbridge.Finding]*note{}
	}
	for _, f := range r.Findings {
		if f.Scope != scope {
			continue
		}
		if scope == podbridge.ScopeNode { // Which container or volume it was differs from pod to pod.
			f.Field = anyIndex(f.Field)
		}
		if s.byPath[f.Field] == nil {
			s.byPath[f.Field] = &field{path: f.Field}
			s.fields = append(s.fields, s.byPath[f.Field])
		}
		if s.seen[f] == nil {
			s.seen[f] = &note{Finding: f}
			s.byPath[f.Field].notes = append(s.byPath[f.Field].notes, s.seen[f])
		}
		if n := s.seen[f]; !slices.Contains(n.backends, r.Backend) {
			n.backends = append(n.backends, r.Backend)
		}
	}
}

// anyIndex returns the pattern that covers a field in every container and volume.
func anyIndex(path string) string {
	return podbridge.Finding{Field: path, Severity: podbridge.Refused}.Waiver()
}

// alike groups the fields of which the same is said, in the order of their first members.
func (s *noteSet) alike() [][]*field {
	var groups [][]*field
	places := map[string]int{}
	for _, f := range s.fields {
		var said strings.Builder
		for _, n := range f.notes {
			fmt.Fprintln(&said, n.backends, n.Severity, n.Code, n.Waived, n.Message)
		}
		i, ok := places[said.String()]
		if !ok {
			i, places[said.String()] = len(groups), len(groups)
			groups = append(groups, nil)
		}
		groups[i] = append(groups[i], f)
	}
	return groups
}
