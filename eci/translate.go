package eci

import (
	"strconv"
	"time"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/plan"
)

// Translate returns the request that creates a plan's container group, and the findings.
// If the pod is refused it returns the findings with an error, and no request.
func Translate(p *plan.Plan, cfg Config) (*Request, []podbridge.Finding, error) {
	if err := cfg.Validate(); err != nil {
		return nil, nil, err
	}
	b := builder{p: p, cfg: cfg, t: p.Track(), all: p.AllContainers()}
	b.reserve()
	b.annotations()
	b.placement()
	b.identity()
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
	return &Request{packed: new(b.packed.String())}, findings, nil
}

// GroupName returns the name of a pod's container group.
func GroupName(id podbridge.Identity) string { return id.WorkloadName(maxGroupName) }

// A builder makes one request.
type builder struct {
	paramWriter
	p   *plan.Plan
	cfg Config
	t   *plan.Tracker
	all []*plan.Container
	// asked is what the pod's annotations ask for.
	asked wishes
	// typed is set if the group has an instance type.
	typed bool
	// provided holds the volumes that were put, among which are so many disks, and so
	// many bytes of files.
	provided            map[*plan.Volume]bool
	disks, encodedBytes int
}

// reserve guesses at the request's size, so that most fit at once.
func (b *builder) reserve() {
	p := b.p
	b.prefix = make([]byte, 0, 64)
	bytes := 400 + 3*len(p.Identity.Name) + 64*len(p.Volumes)
	if p.DNS.Servers.Set() {
		bytes += 320
	}
	for _, c := range b.all {
		bytes += 200 + 72*len(c.Env) + 64*len(c.Mounts) + 32*(len(c.Ports)+len(c.Command.Value)+len(c.Args.Value))
		if c.Liveness != nil || c.Readiness != nil {
			bytes += 320
		}
	}
	b.packed.Grow(bytes)
}

// put adds a parameter that is not secret, even if its value is empty.
func (b *builder) put(name, value string) { b.write(name, value, false) }

func (b *builder) putIfSet(name, value string) {
	if value != "" {
		b.put(name, value)
	}
}

func (b *builder) putInt(name string, value int64) { b.put(name, strconv.FormatInt(value, 10)) }

func (b *builder) putSeconds(name string, d plan.Part[time.Duration]) {
	if d.Set() {
		b.putInt(name, int64(d.Take(b.t)/time.Second))
	}
}

func (b *builder) putFlag(name string, flag plan.Part[bool]) {
	if flag.Take(b.t) {
		b.put(name, "true")
	}
}

func (b *builder) putList(list string, values []string) {
	for i, value := range values {
		b.writeItem(list, i+1, value, false)
	}
}

// putPair adds the n'th item of a list of names and values.
func (b *builder) putPair(list string, n int, name, value string) {
	defer b.leave(b.enterItem(list, n))
	b.put("Name", name)
	b.putIfSet("Value", value)
}
