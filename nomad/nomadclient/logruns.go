package nomadclient

import (
	"context"
	"math"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/nomad/internal/podjob"
)

// Nomad appends each run's log to the one before. While a task waits for its restart, Advance
// notes where the log ends.

// A logPart is one run's part of a task's two logs.
type logPart struct {
	from, length [2]int64
	// run bounds the time in which the part was written.
	run podjob.Run
}

// logPart finds the latest run's part, or that of the run that a kubelet calls the previous one.
// If the end of the run before was missed, the latest part holds earlier runs too.
func (c *Client) logPart(ctx context.Context, task *startedTask, previous bool) (logPart, error) {
	h := &task.history
	part, run := logPart{length: [2]int64{math.MaxInt64, math.MaxInt64}, run: h.Current}, h.Restarts
	// While a container waits for its restart, its latest run is also the previous one.
	if previous && (task.state.State != podjob.TaskPending || podjob.InEndlessBackOff(task.state)) {
		part.run, run = h.Before, run-1
	}
	if run < h.FirstRun {
		return part, podbridge.Errorf(podbridge.ErrInvalid, "nomad: container %q has no previous run", podjob.ContainerName(task.name))
	}
	if h.Restarts == h.FirstRun {
		return part, nil
	}
	_, notes, err := c.readGate(ctx, task.job.ID)
	if err != nil {
		return part, err
	}
	start, _ := notes.LogEnd(task.name, run-1)
	end, _ := notes.LogEnd(task.name, run)
	startKnown, endKnown := run == h.FirstRun || len(start.At) == len(logTypes), run == h.Restarts || len(end.At) == len(logTypes)
	switch {
	case previous && (!startKnown || !endKnown):
		return part, podbridge.Errorf(podbridge.ErrUnsupported,
			"nomad: the previous run can't be told from the others, since the client did not see its log end, or its token lacks read-fs")
	case !startKnown:
		part.run.NotBefore = time.Time{}
		return part, nil
	}
	files, err := c.logFiles(ctx, task.alloc.ID, task.name)
	if err != nil {
		return part, err
	}
	for i := range logTypes {
		if run > h.FirstRun {
			part.from[i] = files[i].offsetOf(start.At[i])
		}
		if run < h.Restarts {
			part.length[i] = max(0, files[i].offsetOf(end.At[i])-part.from[i])
		}
	}
	return part, nil
}

// liesBefore reports whether all of the part was written before a time. If only some may have
// been, the answer is an error.
func (p *logPart) liesBefore(since time.Time) (bool, error) {
	switch {
	case since.IsZero(), !since.After(p.run.NotBefore):
		return false, nil
	case p.run.End != nil && since.After(time.Unix(0, p.run.End.Time)):
		return true, nil
	}
	return false, podbridge.Errorf(podbridge.ErrUnsupported, "nomad: logs have no times, so since must lie before the container's start or after its end")
}

// logFiles holds the files of one log by their numbers.
type logFiles map[int]*api.AllocFileInfo

func (c *Client) logDirectory(ctx context.Context, allocID string) ([]*api.AllocFileInfo, error) {
	return list[api.AllocFileInfo](ctx, c.api, "/v1/client/fs/ls/"+allocID, url.Values{"path": {"alloc/logs"}})
}

func (c *Client) logFiles(ctx context.Context, allocID, task string) (files [2]logFiles, err error) {
	entries, err := c.logDirectory(ctx, allocID)
	for i, kind := range logTypes {
		files[i] = logFiles{}
		for _, entry := range entries {
			suffix, ok := strings.CutPrefix(entry.Name, task+"."+kind+".")
			if number, err := strconv.Atoi(suffix); ok && err == nil {
				files[i][number] = entry
			}
		}
	}
	return files, err
}

// offsetOf counts from the start of the oldest file that Nomad has kept.
func (f logFiles) offsetOf(at podjob.LogPosition) (offset int64) {
	for number, file := range f {
		switch {
		case number < at.File:
			offset += file.Size
		case number == at.File:
			offset += min(at.Offset, file.Size)
		}
	}
	return offset
}

// unnotedEnds returns the tasks that wait for a restart, and whose log's end is not noted.
func (r *record) unnotedEnds() map[string]podjob.History {
	var waiting map[string]podjob.History
	for name, task := range r.allocation().TaskStates {
		if task == nil || task.State != podjob.TaskPending || task.StartedAt.IsZero() || podjob.IsOwnTask(name) || podjob.InEndlessBackOff(task) {
			continue
		}
		h := podjob.ReadHistory(r.job.Meta, name, task)
		if _, noted := r.notes.LogEnd(name, h.Restarts); !noted {
			if waiting == nil {
				waiting = map[string]podjob.History{}
			}
			waiting[name] = h
		}
	}
	return waiting
}

// noteLogEnds notes an end as unknown if the next run may have written already, or if the
// files can't be seen. The pod's other steps must not wait for that.
func (c *Client) noteLogEnds(ctx context.Context, r *record) {
	ctx, cancel := context.WithTimeout(ctx, machineTimeout)
	defer cancel()
	for name, h := range r.unnotedEnds() {
		files, err := c.logFiles(ctx, r.allocation().ID, name)
		at := make([]podjob.LogPosition, len(logTypes))
		known := err == nil
		for i := range files {
			for number, file := range files[i] {
				known = known && file.ModTime.Before(h.NextRun)
				if number >= at[i].File {
					at[i] = podjob.LogPosition{File: number, Offset: file.Size}
				}
			}
		}
		if !known {
			at = nil
		}
		r.notes.AddLogEnd(name, podjob.LogEnd{Run: h.Restarts, At: at})
	}
}
