package nomad

import (
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"
	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/internal/restart"
	"github.com/podbridge/podbridge/nomad/internal/podjob"
	"github.com/podbridge/podbridge/plan"
)

// Translate returns the job and the Variables for a plan. With an error it returns no
// request, but still the findings.
func Translate(p *plan.Plan, cfg Config) (*Request, []podbridge.Finding, error) {
	if err := cfg.Validate(); err != nil {
		return nil, nil, err
	}
	cfg = cfg.withDefaults()
	rest, duties := p.Delegate(cfg.dutiesFor(p))
	x := &translator{p: rest, t: rest.Track(), cfg: cfg, duties: duties, jobID: podjob.JobID(p.Identity), all: rest.AllContainers()}
	req := x.request(p)
	findings, err := x.t.Finish()
	if err != nil {
		return nil, findings, err
	}
	return req, findings, nil
}

// A translator is one call of Translate.
type translator struct {
	// p is the plan less the duties.
	p      *plan.Plan
	duties podbridge.Duties
	t      *plan.Tracker
	cfg    Config
	jobID  string
	all    []*plan.Container

	job   *api.Job
	group *api.TaskGroup
	// network is the group's mode, or empty for Docker's own network.
	network string
	sysctls []v1.Sysctl
	secrets secretStores
	exposed map[string]bool
	// looksUpIP is set once a template needs the service that is named after the job.
	looksUpIP bool
	// rendersResolvConf is set if the group can have no resolver settings, so that each container needs a file.
	rendersResolvConf bool

	// setups holds the tasks that make volumes, by the place of the container that they precede.
	setups map[int]*task
	// published holds the directory of each volume whose files the helper replaces.
	published map[*plan.Volume]string
	// token is the volume whose files follow the gate's Variable, if there is one.
	token     *plan.Volume
	emptyDirs map[*plan.Volume]*emptyDir
}

// A task is a container, or a task of the adapter's own, on its way into the job.
type task struct {
	*translator
	*api.Task
	// c is nil for a task of the adapter's own. place is its index among all containers.
	c     *plan.Container
	place int
	env   envFile
	// rendered holds the paths of the files that have a template.
	rendered map[string]bool
	// memoryBytes is how much those files fill of the task's directories in memory.
	memoryBytes  int
	mountsByPath map[string]*plan.Mount
	// mountsByOuter holds the mounts by the innermost one that they lie inside.
	mountsByOuter map[*plan.Mount][]*plan.Mount
}

func (x *translator) docker() bool { return x.cfg.Driver == DriverDocker }

// request takes the whole plan, with the duties.
func (x *translator) request(whole *plan.Plan) *Request {
	x.group = &api.TaskGroup{
		Name: ptr.To(podjob.Group), Count: ptr.To(1),
		ReschedulePolicy: &api.ReschedulePolicy{Attempts: ptr.To(0), Unlimited: ptr.To(false)},
	}
	x.job = &api.Job{
		ID: ptr.To(x.jobID), Name: ptr.To(x.jobID), Meta: x.p.Identity.Labels(), TaskGroups: []*api.TaskGroup{x.group},
		Region: optional(x.cfg.Region), Namespace: optional(x.cfg.Namespace), NodePool: optional(x.cfg.NodePool), Datacenters: x.datacenters(),
	}
	x.secrets.open(x.jobID, x.job.Meta, len(x.all))
	x.noteDuties(whole)
	x.lifecycle()
	x.groupNetwork()
	x.ephemeralDisk()
	if x.docker() {
		x.sysctls = x.takeSysctls()
		x.placeFiles()
		x.placeEmptyDirs()
		x.placeProvisioned()
	}
	for i := range x.all {
		x.group.Tasks = append(x.group.Tasks, x.containerTask(i))
	}
	x.order()
	x.registerAddress()
	x.finishMeta()
	variables := x.secrets.variables(x.cfg.Namespace, podjob.FirstGate(x.job.Meta))
	return &Request{Job: x.job, Variables: variables, exposed: x.exposed}
}

// finishMeta tells the client what is known only once all tasks are made.
func (x *translator) finishMeta() {
	meta := x.job.Meta
	if x.duties != 0 {
		meta[podbridge.DutiesLabel] = x.duties.String()
	}
	if len(x.exposed) > 0 {
		meta[podjob.MetaSecrets] = podjob.InJob
	} else if len(x.secrets.refs) > 0 || x.token != nil {
		meta[podjob.MetaSecrets] = podjob.InVariables
	}
	switch {
	case x.cfg.UnlimitedRetries:
	case x.looksUpIP:
		meta[podjob.MetaTickets] = podjob.TicketsWithAddress
	default:
		meta[podjob.MetaTickets] = podjob.TicketsPlain
	}
}

func optional(s string) *string {
	if s == "" {
		return nil
	}
	return ptr.To(s)
}

func (x *translator) datacenters() []string {
	configured := podjob.Datacenters(x.cfg.Datacenters)
	list, ok := x.p.Annotations[AnnotationDatacenters]
	if !ok {
		return configured
	}
	var names []string
	for name := range strings.SplitSeq(list, ",") {
		name = strings.TrimSpace(name)
		if name != "" {
			names = append(names, name)
		}
	}
	switch field := plan.At("metadata.annotations").Key(AnnotationDatacenters); {
	case len(names) == 0:
		x.t.Refuse(field, podbridge.CodeInvalid, "The annotation names no datacenter. List them with commas between, or remove it.")
	case x.cfg.AllowDatacenterAnnotation:
		return names
	case !slices.Equal(names, configured):
		x.t.Refuse(field, podbridge.CodeNotConfigured,
			"The pod would run in the node's datacenters, not in these. Remove the annotation, or have the operator set allowDatacenterAnnotation.")
	}
	return configured
}

// newTask returns a task that waits for the gate, and restarts after a kubelet's first back-off.
func (x *translator) newTask(name string) *task {
	k := &task{translator: x, Task: &api.Task{Name: name, Driver: x.cfg.Driver, Config: map[string]any{}, RestartPolicy: restartAfter(restart.DefaultDelay)}}
	k.render(privateDir+"gate", podjob.GateTemplate(x.jobID, name))
	return k
}

// envFromGate adds lines of env to the template with which the task reads the gate.
func (k *task) envFromGate(text string) {
	gate := k.Templates[0]
	gate.EmbeddedTmpl, gate.Envvars = ptr.To(*gate.EmbeddedTmpl+text), ptr.To(true)
}

func (x *translator) containerTask(place int) *api.Task {
	c := x.all[place]
	x.t.Done(c.Field)
	k := x.newTask(podjob.TaskName(c.Name))
	k.c, k.place = c, place
	k.LogConfig = &api.LogConfig{MaxFiles: ptr.To(logFiles), MaxFileSizeMB: ptr.To(logFileMB)}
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
	k.finishEnvironment()
	return k.Task
}

// privateDir is a task's directory in memory that its container does not see and
// Nomad's file API does not serve.
const privateDir = "private/"

// render adds a template that fails on a missing key, and whose changes don't disturb the task.
func (k *task) render(path, text string) *api.Template {
	template := &api.Template{DestPath: &path, EmbeddedTmpl: &text, ChangeMode: ptr.To("noop"), ErrMissingKey: ptr.To(true)}
	if !k.cfg.UnlimitedRetries {
		// From Nomad 2.0.3, a watch that runs out of retries kills the task.
		template.Once = ptr.To(true)
	}
	k.Templates = append(k.Templates, template)
	return template
}

// neverAgain is the wait of a template whose file the container may write. Nomad would put the
// first content back whenever one of the task's Variables changes.
func neverAgain() *api.WaitConfig {
	return &api.WaitConfig{Min: ptr.To(podjob.Forever), Max: ptr.To(podjob.Forever)}
}

// addToList adds an entry to one of the lists in the job's Meta.
func (x *translator) addToList(key, entry string) {
	if list := x.job.Meta[key]; list != "" {
		entry = list + "," + entry
	}
	x.job.Meta[key] = entry
}
