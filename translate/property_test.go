package translate_test

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/test/rig/property"
)

const generatedPods = 1000

func asJSON(t *testing.T, value any) string {
	data, err := json.Marshal(value)
	require.NoError(t, err)
	return string(data)
}

// A panic fails this test too.
func TestPropertiesOfEveryTranslation(t *testing.T) {
	for _, to := range append([]target{planOnly}, targets...) {
		t.Run(to.name, func(t *testing.T) {
			t.Parallel()
			accepted := 0
			property.Check(t, generatedPods, inputs(), func(in input) {
				before := in.deepCopy()
				first, err := to.translate(in.pod, in.opts)
				require.True(t, reflect.DeepEqual(before, in), "the input changed")
				checkFindings(t, first.findings, err)
				checkNoSecret(t, fmt.Sprintf("%v %+v %#v %s", err, first.findings, first.request, asJSON(t, first.request)))

				second, again := to.translate(before.pod, before.opts)
				require.Equal(t, fmt.Sprint(err), fmt.Sprint(again))
				require.Equal(t, first.findings, second.findings)
				if err == nil {
					accepted++
					checkNoSecret(t, fmt.Sprintf("%v %+[1]v", first.reveal()))
					overwrite(reflect.ValueOf(in.pod))
					overwrite(reflect.ValueOf(in.opts.Sources.Secrets))
					overwrite(reflect.ValueOf(in.opts.Sources.ConfigMaps))
					require.Equal(t, asJSON(t, second.reveal()), asJSON(t, first.reveal()), "the request is not deterministic, or aliases its input")
				}
			})
			assert.Greater(t, accepted, property.Runs(generatedPods)/10, "too few pods get as far as a request")
		})
	}
}

func checkFindings(t *testing.T, findings []podbridge.Finding, err error) {
	require.Equal(t, err != nil, slices.ContainsFunc(findings, podbridge.Finding.Refuses), "%v", err)
	for _, f := range findings {
		require.NotEmpty(t, f.Message, f)
		require.NoError(t, podbridge.Policy{Allow: []string{f.Field, string(f.Code)}}.Validate(), "a finding names a field of the pod, and a known code")
	}
}

func checkNoSecret(t *testing.T, text string) {
	forms := []string{marker, fmt.Sprintf("%x", marker), strings.Trim(fmt.Sprintf("%d", []byte(marker)), "[]")}
	for shift := range 3 {
		// These characters are in the base64 of any text that has the marker at this shift.
		forms = append(forms, base64.StdEncoding.EncodeToString([]byte(marker[shift:shift+6])))
	}
	for _, form := range forms {
		require.NotContains(t, text, form)
	}
}

// overwrite changes all that can be changed in place below v.
func overwrite(v reflect.Value) {
	switch v.Kind() {
	case reflect.Pointer:
		overwrite(v.Elem())
	case reflect.Struct:
		for i := range v.NumField() {
			field := v.Field(i)
			if field.CanSet() {
				overwrite(field)
			}
		}
	case reflect.Slice:
		for i := range v.Len() {
			overwrite(v.Index(i))
		}
	case reflect.Map:
		for _, item := range v.Seq2() {
			overwrite(item)
		}
		v.Clear()
	default:
		if v.CanSet() {
			v.SetZero()
		}
	}
}
