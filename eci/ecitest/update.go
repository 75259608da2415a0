package ecitest

import (
	"maps"
	"slices"
	"strings"
)

// update replaces the group's containers with the request's. Those that differ start
// again. What the action has no parameter for is lost, since nothing says that it stays.
func (s *Server) update(p params) (answer, *apiError) {
	g, err := s.groupOf(p)
	if err != nil {
		return nil, err
	}
	if g.Status != "Pending" && g.Status != running {
		return nil, invalid("IncorrectStatus", "A container group that is %s can't be updated.", g.Status)
	}
	was := decodeParams(g.form)
	now := maps.Clone(was)
	maps.DeleteFunc(now, func(key, _ string) bool { return strings.HasPrefix(key, "Container.") })
	for key, value := range p.below("Container.") {
		now["Container."+strings.Replace(key, "HttpHeaders.", "HttpHeader.", 1)] = value
	}
	keys := now.items("Container", ".Name")
	if !slices.EqualFunc(keys, g.Containers, func(key string, c container) bool { return now[key+".Name"] == c.Name }) {
		return nil, invalid("InvalidParameter", "The stand-in can't add, remove or move containers.")
	}
	if err := checkContainers(now); err != nil {
		return nil, err
	}
	for i, key := range keys {
		before := was.below(key + ".")
		for _, member := range onlyAtCreation {
			delete(before, member)
		}
		if maps.Equal(before, now.below(key+".")) {
			continue
		}
		c := &g.Containers[i]
		c.configure(now, key)
		if c.CurrentState.State == running {
			c.end(143, "", s.now())
			c.awaitRestart("ContainerCreating")
		}
		g.Status = updating
	}
	if g.Status != updating {
		return nil, invalid("NoNeedUpdate", "Nothing differs.")
	}
	g.form, g.changedAt = now.encode(), s.opts.Now()
	if s.opts.AutoRun {
		g.run(s.now())
	}
	return answer{}, nil
}

// below returns the parameters that start with prefix, without it.
func (p params) below(prefix string) params {
	out := params{}
	for key, value := range p {
		if rest, ok := strings.CutPrefix(key, prefix); ok {
			out[rest] = value
		}
	}
	return out
}
