// Package wholepod is a small back end of whole pods to copy from. It runs a pod's first
// container as a process of this machine, with no image and no isolation, so it is for
// reading and not for a cluster.
package wholepod

import (
	"cmp"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/plan"
)

// Config holds the operator's settings.
type Config struct {
	Dir string // The working directory of a container that names none.
}

// Request is what runs for one pod. A plan.Text hides a secret when it is printed.
type Request struct {
	Container, Dir string
	Argv           []plan.Text
	Env            map[string]plan.Text
}

// Translate marks what it carries out. Every other part of the plan becomes a finding.
func Translate(p *plan.Plan, cfg Config) (*Request, []podbridge.Finding, error) {
	t, c := p.Track(), p.Containers[0]
	t.Done(c.Field)
	t.Drop(c.Image.Field.NodeScope(), podbridge.CodeIgnored, "Images are not used: commands run on the node's own files.")
	if !c.Command.Set() {
		t.Refuse(c.Field.Child("command"), podbridge.CodeUnsupported, "The image's ENTRYPOINT is not known. Give a command.")
	}
	if c.Restart.Value == v1.RestartPolicyNever {
		t.Done(c.Restart.Field)
	}
	req := &Request{Container: c.Name, Dir: cmp.Or(c.WorkingDir.Take(t), cfg.Dir), Env: map[string]plan.Text{}}
	req.Argv = slices.Concat(c.Command.Take(t), c.Args.Take(t))
	for _, env := range c.Env {
		t.Done(env.Field)
		req.Env[env.Name] = env.Value
	}
	findings, err := t.Finish()
	if err != nil {
		return nil, findings, err
	}
	return req, findings, nil
}

// Reveal returns a copy whose JSON shows secrets, so that the field walk sees them change.
func (r *Request) Reveal() *Request {
	shown := &Request{Container: r.Container, Dir: r.Dir, Env: map[string]plan.Text{}}
	for _, arg := range r.Argv {
		shown.Argv = append(shown.Argv, plan.PlainText(arg.Reveal()))
	}
	for name, value := range r.Env {
		shown.Env[name] = plan.PlainText(value.Reveal())
	}
	return shown
}
