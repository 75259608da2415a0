package plan

import (
	"maps"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge"
)

func TestEveryFieldIsKnown(t *testing.T) {
	for typ, indexes := range newerFields() {
		for _, i := range indexes {
			assert.Failf(t, "k8s.io/api has a new field", "plan %s.%s, then add it to knownFields", typ, typ.Field(i).Name)
		}
	}
}

func TestANewerFieldIsRefusedWhereItIsSet(t *testing.T) {
	older := maps.Clone(knownFields)
	for typ, field := range map[string]string{"EphemeralContainerCommon": "TTY", "Container": "Args", "SecretVolumeSource": "DefaultMode"} {
		older[typ] = strings.Replace(older[typ], field, "", 1)
	}
	pod := &v1.Pod{Spec: v1.PodSpec{
		Volumes:             []v1.Volume{{Name: "v", VolumeSource: v1.VolumeSource{Secret: &v1.SecretVolumeSource{DefaultMode: ptr.To(int32(0))}}}},
		Containers:          []v1.Container{{Args: []string{}}, {Args: []string{"-v"}}},
		EphemeralContainers: []v1.EphemeralContainer{{EphemeralContainerCommon: v1.EphemeralContainerCommon{TTY: true}}},
	}}
	p, b := &Plan{}, builder{}
	b.start(p, &pod.Spec, &Options{})
	b.unknownFields(fieldsNotIn(older))

	findings, err := p.Track().Finish()
	require.ErrorIs(t, err, podbridge.ErrRefused)
	require.Len(t, findings, 3)
	assert.Equal(t, "spec.containers[1].args", findings[0].Field)
	assert.Equal(t, "spec.ephemeralContainers[0].tty", findings[1].Field)
	assert.Equal(t, "spec.volumes[0].secret.defaultMode", findings[2].Field)
	assert.Equal(t, podbridge.CodeUnknownField, findings[1].Code)
}
