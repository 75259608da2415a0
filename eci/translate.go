package eci

import (
	"fmt"
	"strings"
	"time"

	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/plan"
)

// Translate returns the request that creates a plan's container group, and the findings.
// If the pod is refused it returns the findings with an error, and no request.
func Translate(p *plan.Plan, cfg Config) (*Request, []podbridge.Finding, error) {
	if err := cfg.Validate(); err != nil {
		return nil, nil, err
	}
	rest, duties := p.Delegate(hostDuties(p, cfg))
	b := builder{p: rest, whole: p, cfg: cfg, t: rest.Track(), all: rest.AllContainers(), spec: &GroupSpec{
		VSwitchID: strings.Join(cfg.VSwitches, ","), SecurityGroupID: cfg.SecurityGroup, ResourceGroupID: cfg.ResourceGroup,
	}}
	b.t.OwnMachine()
	b.annotations()
	b.identity(duties)
	b.lifetime()
	b.network()
	b.sysctls()
	b.size()
	b.volumes()
	b.credentials()
	b.containers()
	findings, err := b.t.Finish()
	if err != nil {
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
	cfg      Config
	t        *plan.Tracker
	all      []*plan.Container

	spec    *GroupSpec
	secrets []string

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
