// Package jsontext writes requests as JSON for people to read. It is pure, so that the
// adapters can use it.
package jsontext

import (
	"bytes"
	"encoding/json"
	"fmt"
)

// Marshal is json.Marshal, but leaves <, > and & as they are, so that a shell script stays readable.
func Marshal(value any) ([]byte, error) {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return bytes.TrimSpace(out.Bytes()), err
}

// Tree returns a value's JSON object as maps, slices and json.Numbers, in which the caller can
// redact secrets and drop what is empty.
func Tree(value any) (map[string]any, error) {
	data, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	var tree map[string]any
	err = decoder.Decode(&tree)
	return tree, err
}

// Format prints a value's JSON, for the Format method of a request that redacts itself.
func Format(f fmt.State, redacted json.Marshaler) {
	data, err := redacted.MarshalJSON()
	if err != nil {
		data = fmt.Appendf(nil, "%T{not valid JSON}", redacted)
	}
	_, _ = f.Write(data) // A formatter has nowhere to report to.
}
