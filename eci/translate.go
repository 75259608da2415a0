package eci

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/plan"
)

// Translate returns the request that creates a plan's container group, and the findings.
// If the pod is refused it returns the findings with an error, and no request.
func Translate(p *plan.Plan, cfg Config) (*Request, []podbridge.Finding, error) {
	return translate(p, cfg, nil)
}

// TranslateUpdate is [Translate] for a pod whose group exists, so that its containers can be
// sent to UpdateContainerGroup. They mount the volumes that the group has, and get no launcher.
// No refusal that could be waived applies, since the pod has been accepted.
func TranslateUpdate(p *plan.Plan, cfg Config, running State) (*Request, []podbridge.Finding, error) {
	cfg.LauncherImage = ""
	return translate(p, cfg, &running)
}

func translate(p *plan.Plan, cfg Config, running *State) (*Request, []podbridge.Finding, error) {
	if err := cfg.Validate(); err != nil {
		return nil, nil, err
	}
	var can podbridge.Duties
	if running != nil || hasRoomForTag(p, cfg) {
		can = hostDuties(p, cfg)
	}
	rest, duties := p.Delegate(can)
	b := builder{p: rest, whole: p, duties: duties, cfg: cfg, running: running, t: rest.Track(), all: rest.AllContainers(), spec: &GroupSpec{
		VSwitchID: strings.Join(cfg.VSwitches, ","), SecurityGroupID: cfg.SecurityGroup, ResourceGroupID: cfg.ResourceGroup,
	}}
	b.t.OwnMachine()
	b.annotations()
	b.identity()
	b.lifetime()
	b.network()
	b.sysctls()
	b.size()
	b.launcher()
	b.volumes()
	b.credentials()
	b.containers()
	findings, err := b.t.Finish()
	forced := func(f podbridge.Finding) bool { return f.Refuses() && !f.Code.Waivable() }
	if err != nil && (running == nil || slices.ContainsFunc(findings, forced)) {
		return nil, findings, err
	}
	return &Request{content: ptr.To(&content{spec: b.spec, secrets: b.secrets})}, findings, nil
}

// GroupName returns the name of a pod's container group.
func GroupName(id podbridge.Identity) string { return id.WorkloadName(maxGroupName) }

// A builder makes one request.
type builder struct {
	// p lacks what was left to the host, and whole has it.
	p, whole *plan.Plan
	duties   podbridge.Duties
	// running is set for an update.
	running *State
	cfg     Config
	t       *plan.Tracker
	all     []*plan.Container

	spec        *GroupSpec
	secrets     []string
	hasLauncher bool

	// annotatedSize and annotatedTags are what annotations ask for. They are weighed
	// against the rest of the pod.
	annotatedSize size
	annotatedTags []Tag
	// provided holds the volumes that are sent. They have so many disks, and so many
	// bytes of files in base64.
	provided            map[*plan.Volume]bool
	disks, encodedBytes int
}

// markSecret notes the name of a parameter whose value is secret.
func (b *builder) markSecret(format string, args ...any) {
	b.secrets = append(b.secrets, fmt.Sprintf(format, args...))
}

// expose refuses a field whose secret value all who may describe the group could read. The
// caller goes on to send it, for when that is waived.
func (b *builder) expose(f *plan.Field, message string) {
	if f.IsNodeScope() { // The token volume gets here only with the waiver.
		b.t.Approximate(f, podbridge.CodeSecretExposed, message)
		return
	}
	// A refusal of f itself would hide the findings on the parts inside it.
	b.t.Refuse(plan.At(f.String()), podbridge.CodeSecretExposed, message)
}

// takeOptional carries out a part, and returns nil if the pod does not set it.
func (b *builder) takeOptional(part plan.Part[int64]) *int64 {
	if !part.Set() {
		return nil
	}
	return ptr.To(part.Take(b.t))
}

func inSeconds(d plan.Part[time.Duration]) plan.Part[int64] {
	return plan.Part[int64]{Field: d.Field, Value: int64(d.Value / time.Second)}
}
