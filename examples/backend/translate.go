// Package localexec is a small runtime to copy from. It runs each container as a process of
// this machine, with no image and no isolation, so it is for reading and not for a cluster.
// Package provider gives it init containers, sidecars, restarts, probes and hooks.
package localexec

import (
	"cmp"
	"slices"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/plan"
)

// duties are those that the runtime leaves to the host.
const duties = podbridge.DutyStarts | podbridge.DutyProbes | podbridge.DutyHooks

// Config holds the operator's settings.
type Config struct {
	Dir string // The working directory of a container that names none.
}

// Request is what runs for one pod.
type Request struct {
	Processes map[string]Process // By the container's name.
	Duties    podbridge.Duties
}

// Process is what runs for one container. A plan.Text hides a secret when it is printed.
type Process struct {
	Dir  string
	Argv []plan.Text
	Env  map[string]plan.Text
}

// Translate marks what it carries out. Every other part of the plan becomes a finding.
func Translate(p *plan.Plan, cfg Config) (*Request, []podbridge.Finding, error) {
	rest, delegated := p.Delegate(duties)
	t, req := rest.Track(), &Request{Processes: map[string]Process{}, Duties: delegated}
	t.Done(rest.RestartPolicy.Field, rest.GracePeriod.Field)
	for _, c := range rest.AllContainers() {
		req.Processes[c.Name] = processOf(t, c, cfg)
	}
	findings, err := t.Finish()
	if err != nil {
		return nil, findings, err
	}
	return req, findings, nil
}

func processOf(t *plan.Tracker, c *plan.Container, cfg Config) Process {
	// The host starts, restarts and stops a runtime's containers, each in its turn.
	t.Done(c.Field, c.Sidecar.Field, c.Restart.Field, c.RestartRules.Field)
	t.Drop(c.Image.Field.NodeScope(), podbridge.CodeIgnored, "Images are not used: commands run on the node's own files.")
	if !c.Command.Set() {
		t.Refuse(c.Field.Child("command"), podbridge.CodeUnsupported, "The image's ENTRYPOINT is not known. Give a command.")
	}
	process := Process{Dir: cmp.Or(c.WorkingDir.Take(t), cfg.Dir), Env: map[string]plan.Text{}}
	process.Argv = slices.Concat(c.Command.Take(t), c.Args.Take(t))
	for _, env := range c.Env {
		t.Done(env.Field)
		process.Env[env.Name] = env.Value
	}
	return process
}

// Reveal returns a copy whose JSON shows secrets, so that the field walk sees them change.
func (r *Request) Reveal() *Request {
	shown := &Request{Processes: map[string]Process{}, Duties: r.Duties}
	for name, p := range r.Processes {
		plain := Process{Dir: p.Dir, Env: map[string]plan.Text{}}
		for _, arg := range p.Argv {
			plain.Argv = append(plain.Argv, plan.PlainText(arg.Reveal()))
		}
		for name, value := range p.Env {
			plain.Env[name] = plan.PlainText(value.Reveal())
		}
		shown.Processes[name] = plain
	}
	return shown
}
