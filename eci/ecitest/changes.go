package ecitest

import (
	"slices"
	"time"
)

const changesPageSize = 200

// since returns the start of the time that a request asks about.
func (s *Server) since(p params) time.Time {
	if seconds := p.number("SinceSecond", 0); seconds > 0 {
		return s.opts.Now().Add(-time.Duration(seconds) * time.Second)
	}
	return time.Time{}
}

// describeStatus shows neither tags nor init containers. It leaves deleted groups out,
// since nothing says that ECI shows them.
func (s *Server) describeStatus(p params) (answer, *apiError) {
	since := s.since(p)
	groups, a, err := s.page(p, changesPageSize, func(g *group) bool { return !g.changedAt.Before(since) })
	if err != nil {
		return nil, err
	}
	type containerStatus struct {
		Name, Image  string
		Ready        bool
		RestartCount int
		State        map[string]state
	}
	type podStatus struct {
		PodIP             string `json:"PodIp"`
		ContainerStatuses []containerStatus
	}
	type item struct {
		ID           string `json:"ContainerGroupId"`
		Name, Status string
		PodStatus    podStatus
	}
	data := make([]item, len(groups))
	for i, g := range groups {
		pod := podStatus{PodIP: g.IntranetIP}
		for _, c := range g.Containers {
			now := c.CurrentState
			pod.ContainerStatuses = append(pod.ContainerStatuses, containerStatus{c.Name, c.Image, c.Ready, c.RestartCount,
				map[string]state{now.State: {ExitCode: now.ExitCode, Reason: now.Reason, Message: now.Message}}})
		}
		data[i] = item{g.ContainerGroupID, g.ContainerGroupName, g.Status, pod}
	}
	a["Data"] = data
	return a, nil
}

// describeEvents gives only the first page: the action takes a NextToken, but the answer
// in ECI's SDK has none.
func (s *Server) describeEvents(p params) (answer, *apiError) {
	since := s.since(p).UTC().Format(time.RFC3339)
	recent := func(e event) bool { return e.LastTimestamp >= since }
	groups, a, err := s.page(p, changesPageSize, func(g *group) bool { return slices.ContainsFunc(g.Events, recent) })
	if err != nil {
		return nil, err
	}
	data := make([]answer, len(groups))
	for i, g := range groups {
		data[i] = answer{"ContainerGroupId": g.ContainerGroupID, "Name": g.ContainerGroupName, "Events": g.Events[slices.IndexFunc(g.Events, recent):]}
	}
	a["Data"] = data
	delete(a, "NextToken")
	return a, nil
}
