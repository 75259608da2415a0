package plan

import (
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/internal/newer"
)

// EnvVar is one environment variable. An empty value is set, and empty.
type EnvVar struct {
	// Field is the entry of env or envFrom that gave the value, or
	// spec.enableServiceLinks. Variables from one source share it.
	Field *Field
	// Name is printable ASCII without "=". It need not be a shell's identifier.
	Name  string
	Value Text
}

// An environment collects a container's variables, on top of the service links.
type environment struct {
	// links are sorted by name.
	links  []EnvVar
	vars   []EnvVar
	places map[string]int
}

// findVar finds a variable in a list that is sorted by name.
func findVar(sorted []EnvVar, name string) (Text, bool) {
	if i, ok := slices.BinarySearchFunc(sorted, name, func(v EnvVar, name string) int { return strings.Compare(v.Name, name) }); ok {
		return sorted[i].Value, true
	}
	return Text{}, false
}

func byName(a, b EnvVar) int { return strings.Compare(a.Name, b.Name) }

func (e *environment) lookup(name string) (Text, bool) {
	if i, ok := e.places[name]; ok {
		return e.vars[i].Value, true
	}
	return findVar(e.links, name)
}

func (e *environment) set(v EnvVar) {
	i, ok := e.places[v.Name]
	if !ok {
		e.places[v.Name] = len(e.vars)
		e.vars = append(e.vars, v)
		return
	}
	if deferred := e.vars[i].Value.Deferred(); deferred != nil {
		deferred.left = nil
	}
	e.vars[i] = v
}

func (b *builder) env(c *Container, spec *v1.Container) {
	e := &environment{links: b.links, places: make(map[string]int, len(spec.Env))}
	e.vars = slices.Grow(e.vars, len(spec.Env)+len(b.links))
	b.envFromMissing, b.envRefused, b.envMayChange = false, false, nil
	lookup := func(f *Field, name string) (Text, bool) {
		if value, ok := e.lookup(name); ok {
			return value, true
		}
		return b.absentVar(f, name)
	}
	for i := 0; i < len(spec.EnvFrom) && !b.tooLarge; i++ {
		b.envFrom(e, b.item(c.Field, "envFrom", i, nil), &spec.EnvFrom[i])
	}
	for i := range spec.Env {
		f, entry := b.item(c.Field, "env", i, nil), &spec.Env[i]
		if value, ok := b.envValue(f, spec, entry, lookup); ok {
			b.setEnv(e, EnvVar{f, entry.Name, value})
		}
	}
	for _, v := range e.vars {
		v.Field.left = leftEnv
		b.checkNoNUL(v.Field, v.Value.Reveal())
	}
	for _, link := range b.links {
		if _, replaced := e.places[link.Name]; !replaced && b.spend(&b.text, link.Field, entryBytes) {
			link.Field.left = leftLinks
			e.vars = append(e.vars, link)
		}
	}
	slices.SortFunc(e.vars, byName)
	c.Env = e.vars
	// A container that starts at once, and only once, can't tell when its env was read.
	if b.envMayChange != nil && (c.mayRestart() || len(b.plan.InitContainers) > 0) {
		b.field(b.envMayChange, "", leftEnvReadOnce)
	}
}

// envSource notes that the container's env comes from an object.
func (b *builder) envSource(d data) data {
	if b.envMayChange == nil && !d.immutable && (d.found || d.optional || b.opts.AssumeReferences) {
		b.envMayChange = d.field
	}
	return d
}

func (b *builder) setEnv(e *environment, v EnvVar) {
	if v.Name == "" || strings.ContainsFunc(v.Name, func(r rune) bool { return r < ' ' || r > '~' || r == '=' }) {
		b.invalid(v.Field, "The variable's name "+quote(v.Name)+" must be printable ASCII without \"=\".")
	}
	e.set(v)
}

func (b *builder) envFrom(e *environment, f *Field, from *v1.EnvFromSource) {
	var source data
	switch {
	case from.ConfigMapRef != nil:
		source = b.envSource(b.configMap(b.field(f, "configMapRef", nil), from.ConfigMapRef.Name, from.ConfigMapRef.Optional).withoutBinary())
	case from.SecretRef != nil:
		source = b.envSource(b.secretData(b.field(f, "secretRef", nil), from.SecretRef.Name, from.SecretRef.Optional))
	default:
		b.invalid(f, "This needs a configMapRef or a secretRef.")
	}
	b.envFromMissing = b.envFromMissing || !source.found && !source.optional
	for _, key := range source.keys() {
		value, _ := b.value(&source, key)
		if !b.spend(&b.text, f, len(from.Prefix)+len(key)+len(value.Reveal())+entryBytes) {
			return
		}
		b.setEnv(e, EnvVar{f, from.Prefix + key, value})
	}
}

// envValue reports false for an entry that sets nothing.
func (b *builder) envValue(f *Field, c *v1.Container, entry *v1.EnvVar, lookup scope) (Text, bool) {
	if entry.ValueFrom == nil {
		if b.opts.EnvResolved {
			return b.resolved(b.expand(f, entry.Value, nil).Reveal()), true
		}
		return b.expand(f, entry.Value, lookup), true
	}
	if entry.Value != "" {
		b.invalid(f, "A variable can have a value or a valueFrom, not both.")
	}
	value, ok := b.valueFrom(f, c, entry.ValueFrom)
	return value, ok && b.spend(&b.text, f, len(value.Reveal())+entryBytes)
}

// resolved returns a value that the host has resolved, perhaps from a Secret.
func (b *builder) resolved(value string) Text {
	if value == "" {
		return Text{}
	}
	return b.secret(value)
}

func (b *builder) valueFrom(f *Field, c *v1.Container, from *v1.EnvVarSource) (Text, bool) {
	switch {
	case from.FieldRef != nil:
		ref, fieldPath := b.field(f, "valueFrom.fieldRef", nil), from.FieldRef.FieldPath
		return b.assumedForPath(ref, c, fieldPath, b.envField(ref, fieldPath)), true
	case from.ResourceFieldRef != nil:
		value, ok := b.resourceField(b.field(f, "valueFrom.resourceFieldRef", nil), &c.Resources, from.ResourceFieldRef, true)
		b.envRefused = b.envRefused || !ok
		return value, ok
	case from.ConfigMapKeyRef != nil:
		ref := from.ConfigMapKeyRef
		source := b.envSource(b.configMap(b.field(f, "valueFrom.configMapKeyRef", nil), ref.Name, ref.Optional).withoutBinary())
		return b.requiredValue(&source, source.field, ref.Key)
	case from.SecretKeyRef != nil:
		ref := from.SecretKeyRef
		source := b.envSource(b.secretData(b.field(f, "valueFrom.secretKeyRef", nil), ref.Name, ref.Optional))
		return b.requiredValue(&source, source.field, ref.Key)
	case newer.FileKeyRef(from) != nil:
		b.envRefused = true
		b.report(f.Child("valueFrom.fileKeyRef"), podbridge.Refused, podbridge.CodeUnsupported,
			"The node can't read a file that an init container writes, so the variable would be missing. Have the command read the file.")
	default:
		b.invalid(f.Child("valueFrom"), "This needs a source for the value.")
	}
	return Text{}, false
}

// literalEnv is the scope of an exec probe: the values as the pod writes them. A
// variable with a valueFrom is empty there.
func literalEnv(env []v1.EnvVar, secret bool) scope {
	var values map[string]string
	return func(_ *Field, name string) (Text, bool) {
		if values == nil {
			values = make(map[string]string, len(env))
			for _, entry := range env {
				values[entry.Name] = entry.Value
			}
		}
		value, ok := values[name]
		if secret && value != "" {
			return SecretText(value), true
		}
		return PlainText(value), ok
	}
}
