package eci

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"strconv"
	"strings"

	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge/internal/scrub"
)

// Request is a CreateContainerGroup call. [Request.Spec] shows it as a typed value, and
// [Request.Params] under the names on the wire, such as "Container.1.Arg.2". The client
// adds the region and the signature.
//
// Its JSON and its fmt output are a sorted object of the parameters, in which secret
// values are redacted. Its other methods return values as they are sent.
type Request struct {
	// content is behind two pointers, where fmt does not look even if the Request is in an
	// unexported field.
	content  **content
	revealed bool
}

// content never changes, so that copies of a Request can share it.
type content struct {
	// spec is what translation made. Once the request is edited, edited takes its place.
	spec   *GroupSpec
	edited map[string]string
	// secrets names the parameters whose values are secret.
	secrets []string
}

func (r *Request) read() *content {
	if r.content == nil {
		return &content{edited: map[string]string{}}
	}
	return *r.content
}

// Spec returns a typed copy of the request, secret values included. It has all that
// translation sends, and all from [Request.Set] that ECI's API is known to take.
func (r *Request) Spec() GroupSpec {
	var spec GroupSpec
	unflatten(&spec, r.Params())
	return spec
}

// Params returns a copy of all parameters, secret values included.
func (r *Request) Params() map[string]string {
	c := r.read()
	if c.spec != nil {
		return c.spec.params()
	}
	return maps.Clone(c.edited)
}

// Get returns a parameter's value, and whether it is sent.
func (r *Request) Get(name string) (string, bool) {
	value, ok := r.Params()[name]
	return value, ok
}

// Set adds or replaces a parameter. One that was secret stays so.
func (r *Request) Set(name, value string) {
	params := r.Params()
	params[name] = value
	r.content = ptr.To(&content{edited: params, secrets: r.read().secrets})
}

// Delete removes a parameter and all below it: "Container.1.LivenessProbe" removes the
// whole probe. If it is an item of a list, the items after it move up.
func (r *Request) Delete(name string) {
	params := map[string]string{}
	for other, value := range r.Params() {
		if other, stays := nameAfterDelete(name, other); stays {
			params[other] = value
		}
	}
	var secrets []string
	for _, other := range r.read().secrets {
		if other, stays := nameAfterDelete(name, other); stays {
			secrets = append(secrets, other)
		}
	}
	r.content = ptr.To(&content{edited: params, secrets: secrets})
}

// nameAfterDelete returns what a parameter is called once another is gone, unless it goes too.
func nameAfterDelete(deleted, name string) (_ string, stays bool) {
	if strings.HasPrefix(name+".", deleted+".") {
		return "", false
	}
	list := deleted[:strings.LastIndexByte(deleted, '.')+1]
	rest, inList := strings.CutPrefix(name, list)
	index, _, _ := strings.Cut(rest, ".")
	gone, _ := strconv.Atoi(deleted[len(list):]) // 0 if it is no item.
	if n, _ := strconv.Atoi(index); inList && 0 < gone && gone < n {
		return list + strconv.Itoa(n-1) + rest[len(index):], true
	}
	return name, true
}

// Reveal returns a copy whose JSON shows secret values.
func (r *Request) Reveal() *Request { return &Request{content: r.content, revealed: true} }

// Scrub returns text without the request's secret values, for a message from ECI.
func (r *Request) Scrub(text string) string {
	params := r.Params()
	var secrets []string
	for _, name := range r.read().secrets {
		secrets = append(secrets, params[name])
	}
	return scrub.Text(text, secrets...)
}

// MarshalJSON returns the parameters as one sorted object.
func (r Request) MarshalJSON() ([]byte, error) {
	if r.revealed {
		return encodeJSON(r.Params()), nil
	}
	return r.redacted(), nil
}

// Format prints the redacted JSON for every verb, even after [Request.Reveal].
func (r Request) Format(f fmt.State, _ rune) {
	_, _ = f.Write(r.redacted()) // A Formatter has no way to report an error.
}

func (r *Request) redacted() []byte {
	params := r.Params()
	for _, name := range r.read().secrets {
		params[name] = scrub.Redacted
	}
	return encodeJSON(params)
}

func encodeJSON(object map[string]string) []byte {
	var b bytes.Buffer
	encoder := json.NewEncoder(&b)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(object) // A map of strings always encodes.
	return bytes.TrimSuffix(b.Bytes(), []byte("\n"))
}
