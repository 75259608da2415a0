package ecitest

import (
	"cmp"
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	pageSize        = 20
	maxFilterTags   = 10
	defaultLogLines = 500
	maxLogLines     = 2000
	maxLogBytes     = 1 << 20
)

// wireGroup and the types below are a group as DescribeContainerGroups shows it.
type wireGroup struct {
	ContainerGroupID   string `json:"ContainerGroupId"`
	ContainerGroupName string
	RegionID           string `json:"RegionId"`
	RestartPolicy      string
	Status             string
	CreationTime       string
	SucceededTime      string
	FailedTime         string
	ExpiredTime        string
	IntranetIP         string `json:"IntranetIp"`
	IPv6Address        string `json:"Ipv6Address"`
	Tags               []pair
	Events             []event     `json:",omitempty"`
	InitContainers     []container `json:",omitempty"`
	Containers         []container
	Volumes            []named `json:",omitempty"`
}

type named struct{ Name string }

type pair struct{ Key, Value string }

type event struct {
	Type, Reason, Message         string
	Count                         int
	FirstTimestamp, LastTimestamp string
}

type container struct {
	Name, Image     string
	CPU             float64 `json:"Cpu"`
	Memory          float64
	Ready           bool
	RestartCount    int
	CurrentState    state
	PreviousState   state                       `json:",omitzero"`
	EnvironmentVars []pair                      `json:",omitempty"`
	ReadinessProbe  struct{ PeriodSeconds int } `json:",omitzero"`
	VolumeMounts    []named                     `json:",omitempty"`

	log, previousLog []logLine
	usage            []usageRecord
	lastWords        string
	// These come from its env and probes, and decide when it starts and ends.
	priority                              int
	sidecar, ignoreExitCode, hasReadiness bool
}

type state struct {
	State      string `json:",omitempty"`
	ExitCode   *int   `json:",omitempty"`
	Reason     string `json:",omitempty"`
	Message    string `json:",omitempty"`
	StartTime  string `json:",omitempty"`
	FinishTime string `json:",omitempty"`
}

type logLine struct {
	at   time.Time
	text string
}

func (s *Server) describe(p params) (answer, *apiError) {
	groups, a, err := s.page(p, pageSize, func(g *group) bool {
		g.hiddenFor--
		return g.hiddenFor < 0
	})
	if err != nil {
		return nil, err
	}
	shown := make([]wireGroup, len(groups))
	for i, g := range groups {
		shown[i] = g.shown(p["WithEvent"] == "true")
		if g.Status != terminating {
			continue
		}
		g.shownFor--
		if g.shownFor == 0 {
			s.store.remove(g)
		}
	}
	a["ContainerGroups"] = shown
	return a, nil
}

// page returns the next groups that pass the request's filters and show, and an answer
// that has the rest of a page's members.
func (s *Server) page(p params, size int, show func(*group) bool) (groupList, answer, *apiError) {
	tags := p.items("Tag", ".Key")
	if len(tags) > maxFilterTags {
		return nil, nil, invalid("InvalidParameter.LengthExceeded", "At most %d tags can be matched.", maxFilterTags)
	}
	from, parseErr := strconv.Atoi(cmp.Or(p["NextToken"], "0"))
	if parseErr != nil {
		return nil, nil, invalid("InvalidParameter", "The parameter NextToken is not valid.")
	}
	candidates, err := s.candidates(p, tags)
	if err != nil {
		return nil, nil, err
	}
	var page groupList
	limit, next := p.number("Limit", size), ""
	for _, g := range candidates[candidates.from(from):] {
		if !g.matches(p, tags) {
			continue
		}
		if len(page) == limit {
			next = strconv.Itoa(g.seq)
			break
		}
		if show(g) {
			page = append(page, g)
		}
	}
	return page, answer{"NextToken": next, "TotalCount": len(candidates)}, nil
}

// candidates picks the shortest index that holds every match.
func (s *Server) candidates(p params, tags []string) (groupList, *apiError) {
	if list, ok := p["ContainerGroupIds"]; ok {
		var ids []string
		if json.Unmarshal([]byte(list), &ids) != nil || len(ids) > pageSize {
			return nil, invalid("InvalidParameter", "The parameter ContainerGroupIds is no JSON array of up to 20 IDs.")
		}
		var found groupList
		for _, id := range ids {
			if g := s.store.byID[id]; g != nil && !slices.Contains(found, g) {
				found = slices.Insert(found, found.from(g.seq), g)
			}
		}
		return found, nil
	}
	if name, ok := p["ContainerGroupName"]; ok {
		return s.store.byName[name], nil
	}
	best := s.store.all
	for _, t := range tags {
		if value, ok := p[t+".Value"]; ok && len(s.store.byValue[value]) < len(best) {
			best = s.store.byValue[value]
		}
	}
	return best, nil
}

func (g *group) matches(p params, tags []string) bool {
	for _, t := range tags {
		value, exact := p[t+".Value"]
		if !slices.ContainsFunc(g.Tags, func(have pair) bool { return have.Key == p[t+".Key"] && (!exact || have.Value == value) }) {
			return false
		}
	}
	return cmp.Or(p["Status"], g.Status) == g.Status &&
		cmp.Or(p["ContainerGroupName"], g.ContainerGroupName) == g.ContainerGroupName
}

// shown copies what can change, since answers are encoded outside the lock.
func (g *group) shown(withEvents bool) wireGroup {
	w := g.wireGroup
	w.InitContainers, w.Containers = slices.Clone(w.InitContainers), slices.Clone(w.Containers)
	if !withEvents {
		w.Events = nil
	}
	return w
}

func (s *Server) containerOf(p params) (*container, *apiError) {
	g, err := s.groupOf(p)
	if err != nil {
		return nil, err
	}
	if c := g.container(p["ContainerName"]); c != nil {
		return c, nil
	}
	return nil, invalid("InvalidParameter", "The parameter ContainerName names no container.")
}

func (s *Server) describeLog(p params) (answer, *apiError) {
	c, err := s.containerOf(p)
	if err != nil {
		return nil, err
	}
	lines := c.log
	if p["LastTime"] == "true" {
		lines = c.previousLog
	}
	since, _ := time.Parse(time.RFC3339, p["StartTime"]) // the zero time if absent
	if seconds := p.number("SinceSeconds", 0); seconds > 0 {
		since = s.opts.Now().Add(-time.Duration(seconds) * time.Second)
	}
	var b strings.Builder
	for _, line := range lines[max(0, len(lines)-p.number("Tail", defaultLogLines)):] {
		if line.at.Before(since) {
			continue
		}
		if p["Timestamps"] == "true" {
			b.WriteString(line.at.UTC().Format(time.RFC3339Nano) + " ")
		}
		b.WriteString(line.text)
	}
	return answer{"ContainerName": c.Name, "Content": b.String()[:min(b.Len(), p.number("LimitBytes", maxLogBytes))]}, nil
}

// number reads a parameter that the schema has checked.
func (p params) number(key string, absent int) int {
	if n, err := strconv.Atoi(p[key]); err == nil {
		return n
	}
	return absent
}
