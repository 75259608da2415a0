package manifest_test

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/podbridge/podbridge/manifest"
)

// Any input gives an error with a position, or pods that read back the same
// from their own JSON.
func FuzzParse(f *testing.F) {
	for _, seed := range []string{
		"", "---", "\xff\xfe", "\xff\xfea\x00:", "{", "[]", "[[]]", "? [a]\n: b", "a: &a [*a]", "<<: [1]", "%YAML 1.2\n---\na: 1",
		webPod, webPod + webPod, statefulSet, docs(configMap("a"), podUsing("")),
		object("batch/v1", "CronJob", "spec: {jobTemplate: {spec: {completionMode: Indexed, template: "+template+"}}}"),
		object("v1", "Pod", "spec: {containers: [&c {name: a, resources: {limits: {cpu: 1e3}}}, {<<: *c, name: b}, ~]}"),
		object("v1", "Secret", "data: {a: !!binary YQ==, b: [1, 2]}, stringData: {on: 'x'}"),
		`{"apiVersion":"v1","kind":"PodList","items":[{"metadata":{"generateName":"\ud83d"},"spec":{"containers":[{}]}},null]}`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		pods, err := manifest.Parse("f.yaml", data)
		if err != nil {
			var first *manifest.Error
			require.ErrorAs(t, err, &first)
			require.Equal(t, "f.yaml", first.Position.File)
			return
		}
		for _, p := range pods {
			require.NotEmpty(t, p.Pod.Name)
			require.Positive(t, p.Position.Line)
			p.Pod.Name = "a" // With an ordinal after it, the longest name is too long.
			written, err := json.Marshal(p.Pod)
			require.NoError(t, err)
			again, err := json.Marshal(parseOne(t, string(written)).Pod)
			require.NoError(t, err)
			require.JSONEq(t, string(written), string(again))
		}
	})
}
