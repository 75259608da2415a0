package podjob

import (
	"encoding/json"
	"slices"
)

// Notes are what the client must remember of a running pod. They are kept beside the gate.
type Notes struct {
	// Started lists the held tasks that the host has started.
	Started []string `json:"started,omitempty"`
	// Stopping holds all containers, so that none starts again while the others end.
	Stopping bool `json:"stopping,omitempty"`
	// HelperWanted lets a helper that waits start.
	HelperWanted bool `json:"helperWanted,omitempty"`
	// Images holds the images that have replaced the job's, by task.
	Images map[string]Image `json:"images,omitempty"`
	// LogEnds holds the ends of each task's latest runs.
	LogEnds map[string][]LogEnd `json:"logEnds,omitempty"`
}

// An Image is one that a task was given after it was registered.
type Image struct {
	// Name and ID are as in MetaImage and MetaImageID.
	Name string `json:"name"`
	ID   string `json:"id,omitempty"`
	// Since is the first run that has the image.
	Since int32 `json:"since"`
}

// A LogEnd is where a run's standard output and standard error end. Nomad appends each run
// to the one before.
type LogEnd struct {
	Run int32 `json:"run"`
	// At is empty if the ends could not be seen in time.
	At []LogPosition `json:"at,omitempty"`
}

// A LogPosition is a place in one of a log's numbered files.
type LogPosition struct {
	File   int   `json:"file"`
	Offset int64 `json:"offset"`
}

const itemNotes = "notes"

// ReadNotes returns the notes among a Variable's items. Notes that can't be read count as none.
func ReadNotes(items map[string]string) *Notes {
	var notes Notes
	if json.Unmarshal([]byte(items[itemNotes]), &notes) != nil {
		return &Notes{}
	}
	return &notes
}

// Write puts the notes among a Variable's items.
func (n *Notes) Write(items map[string]string) {
	data, _ := json.Marshal(n) // Strings and numbers always marshal.
	if string(data) == "{}" {
		delete(items, itemNotes)
	} else {
		items[itemNotes] = string(data)
	}
}

// LogEnd returns the end of a task's run, and whether it was noted.
func (n *Notes) LogEnd(task string, run int32) (LogEnd, bool) {
	i := slices.IndexFunc(n.LogEnds[task], func(end LogEnd) bool { return end.Run == run })
	if i < 0 {
		return LogEnd{}, false
	}
	return n.LogEnds[task][i], true
}

// AddLogEnd notes the end of a task's latest run, and keeps that of the run before.
func (n *Notes) AddLogEnd(task string, end LogEnd) {
	if n.LogEnds == nil {
		n.LogEnds = map[string][]LogEnd{}
	}
	ends := n.LogEnds[task]
	n.LogEnds[task] = append(ends[max(0, len(ends)-1):], end)
}
