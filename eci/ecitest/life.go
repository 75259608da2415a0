package ecitest

import (
	"cmp"
	"slices"
	"strconv"
	"time"
)

const (
	waiting     = "Waiting"
	running     = "Running"
	updating    = "Updating"
	terminated  = "Terminated"
	terminating = "Terminating"

	maxEvents = 50
)

type group struct {
	wireGroup
	seq       int
	form      string // the parameters that created it, with those of its updates
	hiddenFor int    // see Options.CreateLag
	shownFor  int    // see Options.DeleteLag
	changedAt time.Time
}

func (g *group) container(name string) *container {
	for _, list := range [][]container{g.InitContainers, g.Containers} {
		if i := slices.IndexFunc(list, func(c container) bool { return c.Name == name }); i >= 0 {
			return &list[i]
		}
	}
	return nil
}

func (g *group) record(kind, reason, message, now string) {
	g.Events = append(g.Events[max(0, len(g.Events)+1-maxEvents):], event{kind, reason, message, 1, now, now})
}

// nextInit returns the init container that the group waits for, if any.
func (g *group) nextInit() *container {
	for i := range g.InitContainers {
		if g.InitContainers[i].CurrentState.State != terminated {
			return &g.InitContainers[i]
		}
	}
	return nil
}

// start starts what is due. If probesPass is false, a container that others wait for
// is not ready yet.
func (g *group) start(now string, probesPass bool) {
	if c := g.nextInit(); c != nil {
		g.startContainer(c, now, false)
		return
	}
	g.Status = running
	var order []*container
	for i := range g.Containers {
		order = append(order, &g.Containers[i])
	}
	slices.SortStableFunc(order, func(a, b *container) int { return cmp.Compare(b.priority, a.priority) })
	for i, c := range order {
		holdsBack := func(earlier *container) bool {
			return earlier.priority > c.priority && earlier.hasReadiness && !earlier.Ready
		}
		if !probesPass && c.PreviousState.State == "" && slices.ContainsFunc(order[:i], holdsBack) {
			return
		}
		awaited := c.hasReadiness && c.priority > order[len(order)-1].priority
		g.startContainer(c, now, probesPass || !awaited)
	}
}

func (g *group) startContainer(c *container, now string, ready bool) {
	if c.CurrentState.State != waiting {
		return
	}
	if c.PreviousState.State != "" {
		c.RestartCount++
	}
	c.CurrentState, c.Ready, c.log = state{State: running, StartTime: now}, ready, nil
	g.record("Normal", "Started", "Started container "+c.Name, now)
}

func (g *group) run(now string) {
	for c := g.nextInit(); c != nil; c = g.nextInit() {
		g.startContainer(c, now, false)
		c.end(0, "", now)
		c.Ready = true
	}
	g.start(now, true)
}

// end finishes the container's run.
func (c *container) end(code int, reason, now string) {
	message := c.lastWords
	c.lastWords = ""
	if code != 0 && c.ignoreExitCode {
		code, message = 0, "The exit code "+strconv.Itoa(code)+" is ignored."
	}
	if code != 0 {
		reason = cmp.Or(reason, "Error")
	}
	c.Ready = false
	c.CurrentState = state{
		State: terminated, ExitCode: &code, Reason: cmp.Or(reason, "Completed"), Message: message,
		StartTime: c.CurrentState.StartTime, FinishTime: now,
	}
}

// awaitRestart follows end, for a container that will run again.
func (c *container) awaitRestart(reason string) {
	c.CurrentState, c.PreviousState, c.previousLog = state{State: waiting, Reason: reason}, c.CurrentState, c.log
}

func (c *container) failed() bool { return *c.CurrentState.ExitCode != 0 }

func (g *group) exit(c *container, code int, reason, now string) {
	isInit := c == g.nextInit()
	c.end(code, reason, now)
	switch {
	case c.failed() && g.RestartPolicy != "Never", g.RestartPolicy == "Always" && !isInit:
		c.awaitRestart("CrashLoopBackOff")
	case isInit && !c.failed():
		c.Ready = true
		g.start(now, false)
	case isInit:
		g.Status, g.FailedTime = "Failed", now
	case !slices.ContainsFunc(g.Containers, func(c container) bool { return c.CurrentState.State != terminated && !c.sidecar }):
		g.finish(now)
	}
}

// finish kills the sidecars of a group whose other containers have ended for good.
func (g *group) finish(now string) {
	failed := false
	for i := range g.Containers {
		c := &g.Containers[i]
		if c.CurrentState.State != terminated {
			c.end(137, "", now)
		}
		failed = failed || c.failed()
	}
	if failed {
		g.Status, g.FailedTime = "Failed", now
	} else {
		g.Status, g.SucceededTime = "Succeeded", now
	}
}
