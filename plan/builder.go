package plan

import (
	"strconv"

	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/internal/units"
)

// The limits on one pod. A kubelet's pod can't come near them: Linux starts no process
// with more than 6 MiB of env and arguments, and an object holds at most 1 MiB.
const (
	maxTextBytes = 32 * units.MiB
	maxFileBytes = 128 * units.MiB
	// entryBytes is counted for each variable, argument, gap and file on top of its
	// content, so that their number is bounded too.
	entryBytes = 64
)

// A builder makes one plan.
type builder struct {
	plan *Plan
	opts *Options
	spec *v1.PodSpec
	// root is the field "spec".
	root *Field
	// slab is room for the next fields, which are allocated in batches.
	slab []Field

	configMaps catalog[*v1.ConfigMap]
	secrets    catalog[*v1.Secret]
	claims     catalog[*v1.PersistentVolumeClaim]
	disks      catalog[*v1.PersistentVolume]

	// volumeByName has nil for a volume that is left out with its mounts.
	volumeByName    map[string]*Volume
	containerByName map[string]*v1.Container
	links           []EnvVar
	keyring         []keyringEntry
	text, files     budget
}

func newBuilder(p *Plan, opts *Options) *builder {
	namespace, sources := p.Identity.Namespace, &opts.Sources
	b := &builder{
		plan: p, opts: opts, spec: &p.pod.Spec,
		configMaps: catalog[*v1.ConfigMap]{objects: sources.ConfigMaps, namespace: namespace},
		secrets:    catalog[*v1.Secret]{objects: sources.Secrets, namespace: namespace},
		claims:     catalog[*v1.PersistentVolumeClaim]{objects: sources.Claims, namespace: namespace},
		disks:      catalog[*v1.PersistentVolume]{objects: sources.Volumes, namespace: namespace},
		text:       budget{what: "env and arguments", limit: maxTextBytes},
		files:      budget{what: "files", limit: maxFileBytes},
	}
	p.fields = make([]*Field, 0, 2*slabSize)
	b.root = b.field(nil, "spec", nil)
	return b
}

const slabSize = 16

// field adds a field to the plan. If left is not nil, adapters must account for it.
func (b *builder) field(parent *Field, name string, left *leftover) *Field {
	return b.item(parent, name, -1, left)
}

// item is field for the i'th item of the named list.
func (b *builder) item(parent *Field, name string, i int, left *leftover) *Field {
	if len(b.slab) == 0 {
		b.slab = make([]Field, slabSize)
	}
	f := &b.slab[0]
	b.slab, b.plan.fields = b.slab[1:], append(b.plan.fields, f)
	*f = Field{parent: parent, name: name, index: int32(i), id: int32(len(b.plan.fields)), left: left, nodeScope: parent.IsNodeScope()}
	return f
}

// defaultIf gives a new field node scope if it only holds its default.
func (f *Field) defaultIf(isDefault bool) *Field {
	f.nodeScope = f.nodeScope || isDefault
	return f
}

// inside ties a new field to one elsewhere, whose scope it shares and whose loss
// accounts for it.
func (f *Field) inside(other *Field) *Field {
	f.within = other
	return f.defaultIf(other.IsNodeScope())
}

// partIf returns a part with a new field if the pod asks for it, else the zero part.
func partIf[T any](b *builder, asks bool, parent *Field, name string, left *leftover, value T) Part[T] {
	if !asks {
		return Part[T]{}
	}
	return Part[T]{b.field(parent, name, left), value}
}

// part is partIf for a value that asks for something unless it is zero.
func part[T comparable](b *builder, parent *Field, name string, left *leftover, value T) Part[T] {
	var zero T
	return partIf(b, value != zero, parent, name, left, value)
}

// report adds a finding that holds on every back end.
func (b *builder) report(f *Field, severity podbridge.Severity, code podbridge.Code, message string) {
	b.plan.findings = append(b.plan.findings, leftover{severity, code, message}.at(f))
}

func (b *builder) invalid(f *Field, message string) {
	b.report(f, podbridge.Refused, podbridge.CodeInvalid, message)
}

// secret returns a secret text, and remembers it for Plan.Scrub.
func (b *builder) secret(value string) Text {
	text := SecretText(value)
	b.plan.secrets = append(b.plan.secrets, text)
	return text
}

// A budget bounds the total size of something in a pod.
type budget struct {
	what        string
	limit, used int64
}

// spend reports whether n more bytes fit. The first field that does not fit is refused.
func (b *builder) spend(from *budget, f *Field, n int) bool {
	if from.used > from.limit {
		return false
	}
	if from.used += int64(n); from.used <= from.limit {
		return true
	}
	b.report(f, podbridge.Refused, podbridge.CodeTooLarge,
		"With this, the pod's "+from.what+" pass the limit of "+strconv.FormatInt(from.limit/units.MiB, 10)+" MiB. Make them smaller.")
	return false
}
