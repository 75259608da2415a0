package manifest_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
	"sigs.k8s.io/yaml"

	"github.com/podbridge/podbridge/manifest"
)

const webPod = `apiVersion: v1
kind: Pod
metadata:
  name: web
spec:
  containers:
  - name: app
    image: app:1
    args:
    - |
      echo café
      echo two
`

func parse(t *testing.T, text string) []manifest.Pod {
	t.Helper()
	pods, err := manifest.Parse("f.yaml", []byte(text))
	require.NoError(t, err)
	return pods
}

func parseOne(t *testing.T, text string) manifest.Pod {
	t.Helper()
	pods := parse(t, text)
	require.Len(t, pods, 1)
	return pods[0]
}

func docs(texts ...string) string { return strings.Join(texts, "\n---\n") }

func TestFilesAsPeopleSaveThem(t *testing.T) {
	want := parseOne(t, webPod).Pod
	require.Equal(t, "default", want.Namespace)
	require.Equal(t, []string{"echo café\necho two\n"}, want.Spec.Containers[0].Args)

	crlf := strings.ReplaceAll(webPod, "\n", "\r\n")
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf)
	require.NoError(t, err)
	jsonBytes, err := yaml.YAMLToJSON([]byte(webPod))
	require.NoError(t, err)
	asJSON := string(jsonBytes)
	untyped := strings.Replace(asJSON, `"apiVersion":"v1","kind":"Pod",`, "", 1)

	for name, text := range map[string]string{
		"byte-order mark": "\ufeff" + webPod,
		"CRLF":            crlf,
		"UTF-16":          utf16,
		"no last newline": strings.TrimSuffix(webPod, "\n"),
		"empty documents": docs("", "# Source: nothing", webPod, "null", ""),
		"JSON":            asJSON,
		"marked JSON":     "\ufeff" + asJSON,
		"array":           "[" + asJSON + "]",
		"List":            `{apiVersion: v1, kind: List, metadata: {resourceVersion: ""}, items: [` + asJSON + "]}",
		"nested List":     `{apiVersion: v1, kind: List, items: [{apiVersion: v1, kind: List, items: [` + asJSON + "]}]}",
		"PodList":         `{apiVersion: v1, kind: PodList, items: [` + untyped + "]}",
		"other kinds": docs(webPod,
			"{apiVersion: v1, kind: Node, anything: 1, anything: 2}",
			"{apiVersion: policy/v1, kind: PodDisruptionBudget}",
			"{apiVersion: batch.example.com/v1, kind: Job, spec: {tasks: []}}",
			"{apiVersion: example.com/v1, kind: AccessList, items: 3}"),
	} {
		t.Run(name, func(t *testing.T) { assert.Equal(t, want, parseOne(t, text).Pod) })
	}
}

func TestKubectlGetOutput(t *testing.T) {
	got := parseOne(t, `apiVersion: v1
items:
- apiVersion: v1
  kind: Pod
  metadata:
    creationTimestamp: 2026-01-02T03:04:05Z
    deletionTimestamp: null
    managedFields:
    - {apiVersion: v1, fieldsType: FieldsV1, fieldsV1: {"f:spec": {".": {}}}, manager: kubectl}
    name: web
    namespace: shop
    uid: 5d2c
  spec:
    containers:
    - {name: app, image: app, resources: {}}
  status:
    conditions:
    - {lastProbeTime: null, status: "True", type: Ready, fromANewerCluster: 1}
    fromANewerCluster: {a: b}
    phase: Running
kind: List
metadata:
  resourceVersion: ""
`)
	assert.Equal(t, "f.yaml:3", got.Position.String())
	assert.Equal(t, "shop", got.Pod.Namespace)
	assert.EqualValues(t, "5d2c", got.Pod.UID)
	assert.EqualValues(t, "Running", got.Pod.Status.Phase)
	assert.Equal(t, 2026, got.Pod.CreationTimestamp.UTC().Year())
}

func TestErrors(t *testing.T) {
	edit := func(old, replacement string) string { return strings.Replace(webPod, old, replacement, 1) }
	for text, want := range map[string]string{
		edit("image:", "imgae:"):                    `f.yaml:8: spec.containers[0].imgae: unknown field; did you mean "image"?`,
		edit("app:1", "1.5"):                        `f.yaml:8: spec.containers[0].image: must be a string, not a number; put the value in quotes`,
		edit("    args", "    volumes: \n    args"): `f.yaml:9: spec.containers[0].volumes: unknown field; check its spelling and indentation`,
		webPod + "statusses: {a: b}\n":              `f.yaml:13: statusses: unknown field; the fields here are apiVersion, kind, metadata, spec, status`,
		edit("Pod", "pod"):                          `f.yaml:2: kind: unknown kind; did you mean "Pod"?`,
		edit("Pod", "[Pod]"):                        `f.yaml:2: kind: must be a string that is not empty`,
		edit("Pod", "Ｐｏｄ"):                          `f.yaml:2: kind: has a space, or another character that no kind has`,
		edit("Pod", "' Pod '"):                      `f.yaml:2: kind: has a space, or another character that no kind has`,
		edit("v1", "v1.0"):                          `f.yaml:1: apiVersion: must be v1 for a Pod`,
		edit("kind", "Kind"):                        `f.yaml:2: kind: missing; is it misspelt on this line?`,
		edit("apiVersion: v1\n", ""):                `f.yaml:1: apiVersion: missing; every Kubernetes object needs it`,
		edit("name: web", "labels: {}"):             `f.yaml:3: metadata.name: missing; a Pod needs a name`,
		edit("web", "Café"):                         `f.yaml:4: metadata.name: must be at most 253 lower-case letters, digits, and inner hyphens and dots`,
		edit("web", "web\n  namespace: $NS"):        `f.yaml:5: metadata.namespace: must be at most 63 lower-case letters, digits and inner hyphens`,
		docs(webPod, "just text"):                   `f.yaml:15: expected a Kubernetes object, with apiVersion and kind, but found a string`,
		webPod + "kind: Namespace\nmetadata: {}\n":  `f.yaml:13: kind: duplicate key, first on line 2; is a --- missing between two objects?`,

		"{apiVersion: extensions/v1beta1, kind: Deployment}":                 `f.yaml:1: apiVersion: must be apps/v1 for a Deployment`,
		"{apiVersion: v1, kind: List, item: []}":                             `f.yaml:1: item: unknown field; did you mean "items"?`,
		"{apiVersion: v1, kind: ReplicationController, metadata: {name: a}}": `f.yaml:1: spec.template.spec.containers: missing; a pod needs a container`,
	} {
		pods, err := manifest.Parse("f.yaml", []byte(text))
		assert.EqualError(t, err, want)
		assert.Nil(t, pods)
	}
}

func TestAFieldOfALaterKubernetesIsKeptOrToldOf(t *testing.T) {
	for field, text := range map[string]string{
		"restartPolicyRules":  "restartPolicyRules: [{action: Restart}]", // Since 1.34.
		"hostCgroupNamespace": "hostCgroupNamespace: true",               // Since 1.38.
	} {
		text = strings.Replace(webPod, "args:", text+"\n    args:", 1)
		pods, err := manifest.Parse("f.yaml", []byte(text))
		if err == nil {
			written, err := yaml.Marshal(pods[0].Pod)
			require.NoError(t, err)
			assert.Contains(t, string(written), field)
			continue
		}
		var e *manifest.Error
		require.ErrorAs(t, err, &e)
		assert.True(t, e.Newer)
		assert.ErrorContains(t, err, "f.yaml:9: spec.containers[0]."+field+": the field is from a later Kubernetes")

		set := manifest.Set{KeepNewerPods: true}
		require.NoError(t, set.Read("f.yaml", strings.NewReader(text)))
		findings := set.Pods()[0].Findings
		require.Len(t, findings, 1)
		assert.Equal(t, "spec.containers[0]."+field, findings[0].Field)
		assert.True(t, findings[0].Refuses())
	}
}

func TestEveryErrorIsReportedUpToALimit(t *testing.T) {
	_, err := manifest.Parse("f.yaml", []byte(strings.Repeat("text\n---\n", 100)))
	var first *manifest.Error
	require.ErrorAs(t, err, &first)
	assert.Equal(t, manifest.Position{File: "f.yaml", Line: 1}, first.Position)
	lines := strings.Split(err.Error(), "\n")
	require.Len(t, lines, 21)
	assert.Contains(t, lines[19], "f.yaml:39: ")
	assert.Equal(t, "f.yaml: too many errors", lines[20])
}

func TestErrorsHoldNoSecretValue(t *testing.T) {
	for _, body := range []string{
		"data: {k: hunter2}", "data: hunter2", "data: {k: [hunter2]}", "stringData: {k: 7355608}",
		"stringData: {k: *hunter2}", "stringData: {k: !!int hunter2}", "stringData: {k: !!binary hunter2}",
		"stringData: {k: {hunter2}}", `stringData: {k: "hunter2\q"}`,
		"stringData: {[hunter2]: a}", "strinData: {k: hunter2}", "immutable: hunter2", "stringData: {k: !a!hunter2 b}",
	} {
		_, err := manifest.Parse("f.yaml", []byte("apiVersion: v1\nkind: Secret\nmetadata: {name: s}\n"+body))
		require.ErrorContains(t, err, "f.yaml:4: ", body)
		assert.NotRegexp(t, "hunter|7355608", fmt.Sprintf("%v %#v", err, err), body)
	}
}

func TestAFailedReadAddsNothing(t *testing.T) {
	var set manifest.Set
	require.Error(t, set.Read("f.yaml", strings.NewReader(docs(webPod, "text"))))
	assert.Empty(t, set.Pods())
}

func TestARepeatedKeyReadsAsKubectlReadsIt(t *testing.T) {
	inTree(t, map[string]string{"f.yaml": strings.Replace(webPod, "    args", "    image: hunter2\n    args", 1) + "kind: Pod\n"})
	pods, warnings := load(t, "f.yaml")
	require.Len(t, pods, 1)
	assert.Equal(t, "hunter2", pods[0].Pod.Spec.Containers[0].Image)
	require.Len(t, warnings, 2)
	assert.Contains(t, warnings, "f.yaml:9: spec.containers[0].image: duplicate key, first on line 8; the last value counts, as with kubectl")
}

func TestCountsAreLimitedForAWholeFile(t *testing.T) {
	podOf := func(list string, items int) string {
		return `{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p"}, "spec": {"` + list + `": [` + strings.Repeat("{},", items-1) + "{}]}}\n"
	}
	_, err := manifest.Parse("f.json", []byte(strings.Repeat(podOf("containers", manifest.MaxContainers/2+1), 2)))
	assert.EqualError(t, err, "f.json:2: spec.containers: more than the limit of 65536 containers in one input")
	_, err = manifest.Parse("f.json", []byte(podOf("volumes", manifest.MaxListObjects+1)))
	assert.EqualError(t, err, "f.json:1: spec.volumes: more than the limit of 262144 objects in the lists of one input")
}
