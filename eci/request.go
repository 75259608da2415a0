package eci

import (
	"bytes"
	"encoding/json"
	"fmt"
	"iter"
	"strings"

	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge/internal/scrub"
)

// Request holds the parameters of a CreateContainerGroup call, under their names on the
// wire, such as "Container.1.Arg.2". The client adds the region and the signature.
//
// It is not the SDK's request type, because that one loses exec probes and empty
// strings, and lacks half of the API. [Request.SDK] gives a copy in that type.
//
// Its JSON and its fmt output are a sorted object in which secret values are redacted.
// Its other methods return values as they are sent.
type Request struct {
	// packed is behind a pointer, where fmt does not look even if the Request is in an
	// unexported field.
	packed   *string
	revealed bool
}

func (r *Request) all() iter.Seq[param] { return unpack(ptr.Deref(r.packed, "")) }

// Get returns a parameter's value, and whether it is sent.
func (r *Request) Get(name string) (string, bool) {
	for p := range r.all() {
		if p.name == name {
			return p.value, true
		}
	}
	return "", false
}

// Set adds or replaces a parameter. One that was secret stays so.
func (r *Request) Set(name, value string) {
	var w paramWriter
	secret := false
	for p := range r.all() {
		if p.name == name {
			secret = p.secret
		} else {
			w.write(p.name, p.value, p.secret)
		}
	}
	w.write(name, value, secret)
	r.packed = new(w.packed.String())
}

// Delete removes a parameter and all below it: "Container.1.LivenessProbe" removes the
// whole probe. The items of a list are not numbered anew.
func (r *Request) Delete(name string) {
	var w paramWriter
	for p := range r.all() {
		if p.name != name && !strings.HasPrefix(p.name, name+".") {
			w.write(p.name, p.value, p.secret)
		}
	}
	r.packed = new(w.packed.String())
}

// Params returns a copy of all parameters, secret values included.
func (r *Request) Params() map[string]string { return r.toMap(true) }

func (r *Request) toMap(reveal bool) map[string]string {
	all := map[string]string{}
	for p := range r.all() {
		if all[p.name] = p.value; p.secret && !reveal {
			all[p.name] = scrub.Redacted
		}
	}
	return all
}

// Reveal returns a copy whose JSON shows secret values.
func (r *Request) Reveal() *Request { return &Request{packed: r.packed, revealed: true} }

// Scrub returns text without the request's secret values, for a message from ECI.
func (r *Request) Scrub(text string) string {
	var secrets []string
	for p := range r.all() {
		if p.secret {
			secrets = append(secrets, p.value)
		}
	}
	return scrub.Text(text, secrets...)
}

// MarshalJSON returns the parameters as one sorted object.
func (r Request) MarshalJSON() ([]byte, error) { return encodeJSON(r.toMap(r.revealed)), nil }

// Format prints the redacted JSON for every verb, even after [Request.Reveal].
func (r Request) Format(f fmt.State, _ rune) {
	_, _ = f.Write(encodeJSON(r.toMap(false))) // A Formatter has no way to report an error.
}

func encodeJSON(object map[string]string) []byte {
	var b bytes.Buffer
	encoder := json.NewEncoder(&b)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(object) // A map of strings always encodes.
	return bytes.TrimSuffix(b.Bytes(), []byte("\n"))
}
