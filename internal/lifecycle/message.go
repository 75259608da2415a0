package lifecycle

import (
	"maps"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/status"
)

// LogMessage names a run whose termination message is to be taken from its log.
type LogMessage struct {
	// Previous is set if the log is that of the run before the present one.
	Previous bool
	end      time.Time
}

// awaitMessages wants the secrets and the termination messages that the status waits for. It
// reports whether there are any.
func (d *decision) awaitMessages() bool {
	before := len(d.Steps)
	d.wantIf(d.needsSecrets(), FetchSecrets, status.Run{})
	for _, c := range d.containers {
		_, unread := d.UnreadMessage(c)
		d.wantIf(unread && !d.finished(), ReadMessage, status.Run{Container: c.spec.Name})
	}
	return len(d.Steps) > before
}

// UnreadMessage returns the message of a container that is to be read next, if there is one. With
// FallbackToLogsOnError, a run that failed and left no message of its own gets the end of its log.
func (p *Pod) UnreadMessage(c *Container) (LogMessage, bool) {
	// The workload's duties were settled before it had an ephemeral container.
	ours := p.does(podbridge.DutyMessages) || c.role == ephemeral && !p.Node.Options.DisabledDuties.Has(podbridge.DutyMessages)
	if c.spec.TerminationMessagePolicy != v1.TerminationMessageFallbackToLogsOnError || !ours {
		return LogMessage{}, false
	}
	unread := func(exit *status.Exit) bool {
		_, read := c.messages[exit.FinishedAt.UTC()]
		return !read && exit.Code != nil && *exit.Code != 0 && exit.Message == "" && exit.TerminationMessage == ""
	}
	switch seen := &c.seen; {
	case c.exited() && unread(&seen.Exit):
		return LogMessage{end: seen.Exit.FinishedAt.UTC()}, true
	case seen.Last != nil && unread(seen.Last):
		return LogMessage{Previous: seen.State != status.Waiting, end: seen.Last.FinishedAt.UTC()}, true
	}
	return LogMessage{}, false
}

// NoteMessage records the end of a run's log.
func (c *Container) NoteMessage(m LogMessage, text string) {
	// A status shows two runs at most.
	maps.DeleteFunc(c.messages, func(end time.Time, _ string) bool {
		return !end.Equal(c.seen.Exit.FinishedAt) && (c.seen.Last == nil || !end.Equal(c.seen.Last.FinishedAt))
	})
	if c.messages == nil {
		c.messages = map[time.Time]string{}
	}
	c.messages[m.end] = text
}

// withMessage returns an exit with the message that was read from its log, if there is one.
func (c *Container) withMessage(exit status.Exit) status.Exit {
	if text, read := c.messages[exit.FinishedAt.UTC()]; read && exit.TerminationMessage == "" {
		exit.TerminationMessage = text
	}
	return exit
}
