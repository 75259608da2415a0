package eci

import (
	"strconv"
	"strings"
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
	b := newBuilder(p, &cfg)
	b.placement()
	b.annotations()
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
	return b.req, findings, nil
}

// GroupName returns the name of a pod's container group.
func GroupName(id podbridge.Identity) string { return id.WorkloadName(maxGroupName) }

// A builder makes one request.
type builder struct {
	p   *plan.Plan
	cfg *Config
	t   *plan.Tracker
	req *Request
	all []*plan.Container
	// asked is what the pod's annotations ask for that takes more than a parameter.
	asked wishes
	// provided holds the volumes that were put, among which are so many disks, and so
	// many bytes of files.
	provided            map[*plan.Volume]bool
	disks, encodedBytes int

	// prefix goes before each name that is put: "Container.1.".
	prefix []byte
	// names holds the parameters' names end to end, which saves an allocation for each.
	names strings.Builder
}

func newBuilder(p *plan.Plan, cfg *Config) *builder {
	b := &builder{p: p, cfg: cfg, t: p.Track(), all: p.AllContainers(), prefix: make([]byte, 0, 64)}
	params := 24 + 4*len(p.Volumes)
	for _, c := range b.all {
		params += 6 + 2*len(c.Env) + 3*len(c.Mounts) + 2*len(c.Ports) + len(c.Command.Value) + len(c.Args.Value)
		if c.Liveness != nil || c.Readiness != nil {
			params += 14
		}
	}
	b.req = &Request{params: make([]param, 0, params)}
	b.names.Grow(28 * params)
	return b
}

// enter moves below a name, and returns what leave needs to move back.
func (b *builder) enter(name string) int {
	outer := len(b.prefix)
	b.prefix = append(b.prefix, name...)
	return outer
}

// enterItem moves below a list's item, counted from 1.
func (b *builder) enterItem(list string, n int) int {
	outer := b.enter(list)
	b.prefix = append(strconv.AppendInt(append(b.prefix, '.'), int64(n), 10), '.')
	return outer
}

func (b *builder) leave(outer int) { b.prefix = b.prefix[:outer] }

// put adds a parameter, even if its value is empty.
func (b *builder) put(name, value string) {
	if len(b.prefix) > 0 {
		start := b.names.Len()
		b.names.Write(b.prefix)
		b.names.WriteString(name)
		name = b.names.String()[start:]
	}
	b.req.params = append(b.req.params, param{name: name, plain: value})
}

// hideLast makes the parameter that was put last a secret one, if the condition holds.
func (b *builder) hideLast(secret bool) {
	if secret {
		last := &b.req.params[len(b.req.params)-1]
		last.secret, last.plain = new(last.plain), ""
	}
}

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

// putItem adds the n'th item of a list of strings.
func (b *builder) putItem(list string, n int, value string) {
	outer := b.enterItem(list, n)
	b.leave(len(b.prefix) - len("."))
	b.put("", value)
	b.leave(outer)
}

func (b *builder) putList(list string, values []string) {
	for i, value := range values {
		b.putItem(list, i+1, value)
	}
}

// putPair adds the n'th item of a list of names and values.
func (b *builder) putPair(list string, n int, name, value string) {
	defer b.leave(b.enterItem(list, n))
	b.put("Name", name)
	b.putIfSet("Value", value)
}
