package eci

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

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
	params   []param
	revealed bool
}

type param struct {
	name string
	// A secret value is behind a pointer, where fmt does not look even if the Request
	// is in an unexported field.
	plain  string
	secret *string
}

func (p *param) value() string {
	if p.secret != nil {
		return *p.secret
	}
	return p.plain
}

func (r *Request) index(name string) int {
	return slices.IndexFunc(r.params, func(p param) bool { return p.name == name })
}

// Get returns a parameter's value, and whether it is sent.
func (r *Request) Get(name string) (string, bool) {
	if i := r.index(name); i >= 0 {
		return r.params[i].value(), true
	}
	return "", false
}

// Set adds or replaces a parameter. One that was secret stays so.
func (r *Request) Set(name, value string) {
	switch i := r.index(name); {
	case i < 0:
		r.params = append(r.params, param{name: name, plain: value})
	case r.params[i].secret != nil:
		r.params[i].secret = &value
	default:
		r.params[i].plain = value
	}
}

// Delete removes a parameter and all below it: "Container.1.LivenessProbe" removes the
// whole probe. The items of a list are not numbered anew.
func (r *Request) Delete(name string) {
	r.params = slices.DeleteFunc(r.params, func(p param) bool {
		rest, ok := strings.CutPrefix(p.name, name)
		return ok && (rest == "" || rest[0] == '.')
	})
}

// Params returns a copy of all parameters, secret values included.
func (r *Request) Params() map[string]string { return r.toMap(true) }

func (r *Request) toMap(reveal bool) map[string]string {
	all := make(map[string]string, len(r.params))
	for i := range r.params {
		if p := &r.params[i]; p.secret == nil || reveal {
			all[p.name] = p.value()
		} else {
			all[p.name] = scrub.Redacted
		}
	}
	return all
}

// Reveal returns a copy whose JSON shows secret values.
func (r *Request) Reveal() *Request {
	return &Request{params: slices.Clone(r.params), revealed: true}
}

// Scrub returns text without the request's secret values, for a message from ECI.
func (r *Request) Scrub(text string) string {
	var secrets []string
	for i := range r.params {
		if secret := r.params[i].secret; secret != nil {
			secrets = append(secrets, *secret)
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
