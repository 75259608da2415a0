package plan

import (
	"slices"

	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge"
)

// placeholder is the value of a key that is assumed to exist.
const placeholder = "assumed"

// data is the content of a ConfigMap or Secret, as one reference sees it.
type data struct {
	field      *Field
	kind, name string
	// texts wins over bytes: a Secret's stringData over its data.
	texts           map[string]string
	bytes           map[string][]byte
	secret          bool
	found, optional bool
	immutable       bool
}

func (b *builder) configMap(f *Field, name string, optional *bool) data {
	d := data{field: f, kind: "ConfigMap", name: name, optional: ptr.Deref(optional, false)}
	if o := b.configMaps.find(name); o != nil {
		d.texts, d.bytes, d.found = o.Data, o.BinaryData, true
		d.immutable = ptr.Deref(o.Immutable, false)
	}
	b.require(&d)
	return d
}

func (b *builder) secretData(f *Field, name string, optional *bool) data {
	d := data{field: f, kind: "Secret", name: name, optional: ptr.Deref(optional, false), secret: true}
	if o := b.secrets.find(name); o != nil {
		d.texts, d.bytes, d.found = o.StringData, o.Data, true
		d.immutable = ptr.Deref(o.Immutable, false)
	}
	b.require(&d)
	return d
}

func (b *builder) require(d *data) {
	if !d.found && !d.optional {
		b.missing(d.field, d.String())
	}
}

// missing reports an object that was not given.
func (b *builder) missing(f *Field, what string) {
	b.note(f, *b.absence(what, "The pod can start once it exists."))
}

func (b *builder) absence(what, outlook string) *leftover {
	if b.opts.AssumeReferences {
		return &leftover{severity: podbridge.Approximated, code: podbridge.CodeAssumed, message: what + " was not given, and is assumed to exist. Give it to have it checked too."}
	}
	return missingReference(what+" was not found.", outlook)
}

func (d *data) String() string { return d.kind + " " + quote(d.name) }

// withoutBinary leaves out a ConfigMap's binaryData, which never becomes env.
func (d data) withoutBinary() data {
	d.bytes = nil
	return d
}

// keys returns all keys, sorted.
func (d *data) keys() []string {
	keys := make([]string, 0, len(d.texts)+len(d.bytes))
	for key := range d.texts {
		keys = append(keys, key)
	}
	for key := range d.bytes {
		keys = append(keys, key)
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}

func (d *data) get(key string) (string, bool) {
	if text, ok := d.texts[key]; ok {
		return text, true
	}
	content, ok := d.bytes[key]
	return string(content), ok
}

func (b *builder) value(d *data, key string) (Text, bool) {
	if b.tooLarge {
		return Text{}, true // The pod is refused already: copy no more.
	}
	value, ok := d.get(key)
	if ok && d.secret {
		return b.secret(value), true
	}
	return PlainText(value), ok
}

// requiredValue is value, with a finding on f if the key must exist and does not.
func (b *builder) requiredValue(d *data, f *Field, key string) (Text, bool) {
	value, ok := b.value(d, key)
	switch {
	case ok || d.optional:
		return value, ok
	case d.found:
		b.note(f, *missingReference(d.String()+" has no key "+quote(key)+".", "The pod can start once it has."))
	}
	// The placeholder lets the rest of the pod be checked without findings that only
	// follow from this one.
	if d.secret {
		return SecretText(placeholder), true
	}
	return PlainText(placeholder), true
}
