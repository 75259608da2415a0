package nomad

import (
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/nomad/internal/podjob"
	"github.com/podbridge/podbridge/plan"
)

// Translate returns the job and the Variables for a plan. With an error it returns no
// request, but still the findings.
func Translate(p *plan.Plan, cfg Config) (*Request, []podbridge.Finding, error) {
	if err := cfg.Validate(); err != nil {
		return nil, nil, err
	}
	x := &translator{p: p, t: p.Track(), cfg: cfg.withDefaults(), jobID: podjob.JobID(p.Identity), all: p.Containers}
	if len(p.InitContainers) > 0 {
		x.all = p.AllContainers()
	}
	req := x.request()
	findings, err := x.t.Finish()
	if err != nil {
		return nil, findings, err
	}
	return req, findings, nil
}

// A translator is one call of Translate.
type translator struct {
	p     *plan.Plan
	t     *plan.Tracker
	cfg   Config
	jobID string
	all   []*plan.Container

	job   *api.Job
	group *api.TaskGroup
	// network is the group's mode, or empty for Docker's own network.
	network   string
	vault     vault
	emptyDirs map[scratch]*emptyDir
	exposed   map[string]bool
	// looksUpIP is set once a template needs the service that is named after the job.
	looksUpIP bool
}

// A task is a container on its way into the job.
type task struct {
	*translator
	*api.Task
	c   *plan.Container
	env envFile
	// rendered holds the paths of the files that have a template.
	rendered map[string]bool
	// privateBytes is how much of the task's private directory those files fill.
	privateBytes int
}

func (x *translator) docker() bool { return x.cfg.Driver == DriverDocker }

func (x *translator) request() *Request {
	identity := x.p.Identity.Labels()
	x.job, x.group = newJob(x.jobID, len(x.all))
	x.job.Meta, x.job.Datacenters = identity, x.datacenters()
	x.job.Region, x.job.Namespace, x.job.NodePool = optional(x.cfg.Region), optional(x.cfg.Namespace), optional(x.cfg.NodePool)
	x.vault.open(x.jobID, identity)
	x.lifecycle()
	x.groupNetwork()
	x.placeEmptyDirs()
	x.ephemeralDisk()
	for _, c := range x.all {
		x.group.Tasks = append(x.group.Tasks, x.task(c))
	}
	x.registerAddress()
	if len(x.exposed) > 0 {
		x.job.Meta[podjob.MetaSecrets] = podjob.InJob
	} else if len(x.vault.refs) > 0 {
		x.job.Meta[podjob.MetaSecrets] = podjob.InVariables
	}
	variables := x.vault.variables(x.cfg.Namespace, podjob.Next(x.job.Meta, "", nil).Gate)
	return &Request{Job: x.job, Variables: variables, exposed: x.exposed}
}

func optional(s string) *string {
	if s == "" {
		return nil
	}
	return new(s)
}

func (x *translator) datacenters() []string {
	list, ok := x.p.Annotations[AnnotationDatacenters]
	if !ok {
		return podjob.Datacenters(x.cfg.Datacenters)
	}
	var names []string
	for name := range strings.SplitSeq(list, ",") {
		if name = strings.TrimSpace(name); name != "" {
			names = append(names, name)
		}
	}
	if len(names) == 0 {
		x.t.Refuse(plan.At("metadata.annotations").Key(AnnotationDatacenters), podbridge.CodeInvalid,
			"The annotation names no datacenter. List them with commas between, or remove it.")
	}
	return names
}

func (x *translator) task(c *plan.Container) *api.Task {
	x.t.Done(c.Field)
	name := podjob.TaskName(c.Name)
	k := &task{translator: x, c: c, Task: newTask(name, x.cfg.Driver)}
	k.render(privateDir+"gate", podjob.GateTemplate(x.jobID, name))
	k.restarts()
	k.stopping()
	k.environment()
	if x.docker() {
		k.image()
		k.entrypoint()
		k.dockerNetwork()
		k.dockerSecurity()
	} else {
		k.command()
		k.processSecurity()
	}
	k.resources()
	k.mounts()
	k.probes()
	k.finishEnvironment()
	return k.Task
}

// privateDir is a task's directory in memory that its container does not see and
// Nomad's file API does not serve.
const privateDir = "private/"

// render adds a template that is rendered once, before the task starts.
func (k *task) render(path, text string) *api.Template {
	template := newTemplate(path, text)
	k.Templates = append(k.Templates, template)
	return template
}

// addToList adds a task to one of the lists in the job's Meta.
func (x *translator) addToList(key, task string) {
	if list := x.job.Meta[key]; list != "" {
		task = list + "," + task
	}
	x.job.Meta[key] = task
}
