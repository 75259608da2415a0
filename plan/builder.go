package plan

import (
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/internal/podspec"
)

// A builder makes one plan.
type builder struct {
	plan *Plan
	opts Options
	// spec is a shallow copy of the pod's, with its own fields defaulted. What it points to
	// is the caller's: it is never written to, and is copied if the plan keeps it.
	spec v1.PodSpec
	// given is the pod's own. Package newer reads that, since it would move a copy to the heap.
	given *v1.PodSpec
	// root is the field "spec".
	root *Field

	configMaps catalog[*v1.ConfigMap]
	secrets    catalog[*v1.Secret]
	claims     catalog[*v1.PersistentVolumeClaim]
	disks      catalog[*v1.PersistentVolume]

	// volumeByName has nil for a volume that is left out with its mounts.
	volumeByName    map[string]*Volume
	resourcesByName map[string]*v1.ResourceRequirements
	links           []EnvVar
	// assumedLinks are the variables of Services that have no cluster IP yet.
	assumedLinks []EnvVar
	keyring      []keyringEntry
	keyringBytes int
	// reservedDisks has the volumes that name a claim, by the claim's name.
	reservedDisks map[string][]*v1.PersistentVolume
	// tokenUser is whom all containers run as, once tokenUserKnown is set.
	tokenUser      *int64
	tokenUserKnown bool
	// labelsFile and annotationsFile are the downward API's, once a file has needed them.
	labelsFile, annotationsFile string
	// unlinked is set if the variables that give the API server's address are missing.
	unlinked bool
	// appArmorAnnotated is set if any annotation names an AppArmor profile.
	appArmorAnnotated bool
	// envFromMissing and envRefused say why the container at hand may lack a variable: an
	// object that might have set any is absent, or one's value can't be worked out.
	envFromMissing, envRefused bool
	// envMayChange is that container's first reference to an object that can be edited.
	envMayChange *Field

	text, files, mounted, logins budget
	// tooLarge is set once a budget is passed. The pod is refused, so planning may stop.
	tooLarge bool
}

func (b *builder) start(p *Plan, spec *v1.PodSpec, opts *Options) {
	namespace, sources := p.Identity.Namespace, &opts.Sources
	b.plan, b.opts, b.spec, b.given = p, *opts, *spec, spec
	podspec.DefaultSpec(&b.spec)
	b.spec.Resources = podspec.PodResources(spec)
	b.root = b.field(nil, "spec", nil)
	if opts.DisabledDuties.Has(podbridge.DutyEphemeral) {
		for i := range spec.EphemeralContainers {
			b.item(b.root, "ephemeralContainers", i, leftEphemeral)
		}
		b.spec.EphemeralContainers = nil
	}
	b.configMaps = catalog[*v1.ConfigMap]{objects: sources.ConfigMaps, namespace: namespace}
	b.secrets = catalog[*v1.Secret]{objects: sources.Secrets, namespace: namespace}
	b.claims = catalog[*v1.PersistentVolumeClaim]{objects: sources.Claims, namespace: namespace}
	b.disks = catalog[*v1.PersistentVolume]{objects: sources.Volumes, namespace: namespace}
	b.text = budget{what: "env and arguments", limit: maxTextBytes}
	b.files = budget{what: "files", limit: maxFileBytes}
	b.mounted = budget{what: "files, counted once for each mount,", limit: maxFileBytes}
	b.logins = budget{what: "registry logins, counted once for each container,", limit: maxLoginBytes}
}

// field adds a field to the plan. If left is not nil, adapters must account for it.
func (b *builder) field(parent *Field, name string, left *leftover) *Field {
	return b.item(parent, name, -1, left)
}

// item is field for the i'th item of the named list.
func (b *builder) item(parent *Field, name string, i int, left *leftover) *Field {
	f := parent.below(name, i)
	b.plan.fields = append(b.plan.fields, f)
	f.left, f.id = left, int32(len(b.plan.fields))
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

// setKey sets a map's entry, and reports whether the key was there before.
func setKey[V any](m map[string]V, key string, value V) (replaced bool) {
	_, replaced = m[key]
	m[key] = value
	return replaced
}

// deepCopies copies a list of the API's values for the plan to keep.
func deepCopies[T any, P interface {
	*T
	DeepCopyInto(*T)
}](list []T) []T {
	copies := slices.Clone(list)
	for i := range list {
		P(&list[i]).DeepCopyInto(&copies[i])
	}
	return copies
}

// report adds a finding that holds on every back end.
func (b *builder) report(f *Field, severity podbridge.Severity, code podbridge.Code, message string) {
	b.note(f, leftover{severity: severity, code: code, message: message})
}

func (b *builder) note(f *Field, what leftover) { b.plan.notes = append(b.plan.notes, note{f, what}) }

func (b *builder) invalid(f *Field, message string) {
	b.report(f, podbridge.Refused, podbridge.CodeInvalid, message)
}

// secret returns a secret text, and remembers it for Plan.Scrub.
func (b *builder) secret(value string) Text {
	text := SecretText(value)
	b.plan.secrets = append(b.plan.secrets, text)
	return text
}
