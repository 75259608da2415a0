package duty

import (
	"context"
	"io"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/retry"
	"github.com/podbridge/podbridge/status"
)

const (
	// A message from a log has a kubelet's limits.
	messageLines, messageBytes = 80, 2048
	// messageWait is how long an exit may wait for its message before it is reported.
	messageWait = 30 * time.Second
)

// A logMessage is the termination message of a run that failed and left none of its own.
type logMessage struct {
	finishedAt time.Time
	text       string
	read       bool
	job        job
	// done is closed when the job has returned.
	done chan struct{}
}

// syncMessages carries out FallbackToLogsOnError. It reports whether a message is yet to be read.
func (p *Pod) syncMessages(c *container, spec *v1.Container, seen *status.Container) (pending bool) {
	duties := p.duties
	if c.role == roleEphemeral {
		// The workload's duties were settled before it had this container.
		duties = ^p.cfg.Options.DisabledDuties
	}
	if spec.TerminationMessagePolicy != v1.TerminationMessageFallbackToLogsOnError || !duties.Has(podbridge.DutyMessages) {
		return false
	}
	if seen.Last != nil {
		seen.Last = ptr.To(*seen.Last)
		pending = p.fillMessage(c, seen.Last, seen.State != status.Waiting)
	}
	if seen.State == status.Exited {
		pending = p.fillMessage(c, &seen.Exit, false) || pending
	}
	return pending
}

func (p *Pod) fillMessage(c *container, exit *status.Exit, previous bool) (pending bool) {
	if exit.Code == nil || *exit.Code == 0 || exit.Message != "" {
		return false
	}
	i := slices.IndexFunc(c.messages, func(m *logMessage) bool { return m.finishedAt.Equal(exit.FinishedAt) })
	if i < 0 {
		// A status shows two runs at most.
		if len(c.messages) == 2 {
			c.messages[0].job.cancel()
			c.messages = slices.Delete(c.messages, 0, 1)
		}
		i, c.messages = len(c.messages), append(c.messages, &logMessage{finishedAt: exit.FinishedAt, done: make(chan struct{})})
	}
	m := c.messages[i]
	exit.Message = m.text
	pending = !m.read && p.stage != closed
	p.keep(&m.job, pending, func(ctx context.Context) {
		defer close(m.done)
		text := p.host.Scrub(ctx, p.readMessage(ctx, c.name, previous))
		p.report(ctx, func() { m.text, m.read = text, true })
	})
	return pending
}

// AwaitMessages returns when the messages that are being read have been reported.
func (p *Pod) AwaitMessages(ctx context.Context) {
	var pending []chan struct{}
	p.locked(func() {
		for _, c := range p.containers {
			for _, m := range c.messages {
				if m.job != nil {
					pending = append(pending, m.done)
				}
			}
		}
	})
	for _, done := range pending {
		retry.Await(ctx, done, 2*messageWait)
	}
}

func (p *Pod) readMessage(ctx context.Context, container string, previous bool) string {
	ctx, cancel := context.WithTimeout(ctx, messageWait)
	defer cancel()
	for {
		var end tail
		err := p.steps.do(ctx, func(ctx context.Context) error {
			log, err := p.cfg.Backend.Logs(ctx, p.id, container, backend.LogOptions{Tail: messageLines, Previous: previous})
			if err != nil {
				return err
			}
			defer log.Close()
			_, err = io.Copy(&end, log)
			return err
		})
		kind := podbridge.KindOf(err)
		switch {
		case err == nil, kind == podbridge.ErrUnsupported:
			return string(end)
		case kind != podbridge.ErrTransient && kind != "", !retry.Sleep(ctx, time.Second):
			return "Error on reading termination message from logs: " + err.Error()
		}
	}
}

// A tail keeps the last messageBytes that were written to it.
type tail []byte

func (t *tail) Write(data []byte) (int, error) {
	all := append(*t, data...)
	*t = all[max(len(all)-messageBytes, 0):]
	return len(data), nil
}
