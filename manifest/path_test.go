package manifest_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podbridge/podbridge/manifest"
)

// inTree makes the test's working directory one that holds the given files.
func inTree(t *testing.T, files map[string]string) {
	t.Helper()
	t.Chdir(t.TempDir())
	for name, text := range files {
		require.NoError(t, os.MkdirAll(filepath.Dir(name), 0o700))
		require.NoError(t, os.WriteFile(name, []byte(text), 0o600))
	}
}

// load returns the pods of paths, and the warnings.
func load(t *testing.T, paths ...string) (_ []manifest.Pod, warnings []string) {
	t.Helper()
	set := manifest.Set{Warn: func(at manifest.Position, message string) {
		warnings = append(warnings, filepath.ToSlash(at.String()+": "+message))
	}}
	for _, path := range paths {
		require.NoError(t, set.ReadPath(path))
	}
	pods := set.Pods()
	return pods, warnings
}

func TestDirectory(t *testing.T) {
	named := func(name string) string { return strings.Replace(webPod, "web", name, 1) }
	inTree(t, map[string]string{
		"b.YML": named("b"), "a.yaml": named("a"), "c/d.yaml": named("d"), "pod.txt": named("txt"),
		".git/e.yaml": "{", ".f.yaml": "{", "README.md": "{",
		"package.json": `{"name": "x"}`, "patch.yaml": "# a patch\n- op: add",
	})
	pods, warnings := load(t, ".", "./a.yaml", "pod.txt")
	var names []string
	for _, p := range pods {
		names = append(names, p.Pod.Name)
	}
	assert.Equal(t, []string{"a", "b", "d", "txt"}, names)
	assert.Equal(t, []string{
		"package.json:1: skipped: no apiVersion and kind, so not a Kubernetes object",
		"patch.yaml:2: skipped: no apiVersion and kind, so not a Kubernetes object",
	}, warnings)

	_, err := manifest.Load("package.json")
	assert.ErrorContains(t, err, "package.json:1: kind: missing", "a file that is named must be a manifest")
}

func TestLoadReportsEveryFile(t *testing.T) {
	inTree(t, map[string]string{"a.yaml": "{apiVersion: v1", "b.yaml": webPod, "c.yaml": webPod + "x: 1"})
	pods, err := manifest.Load(".", "absent.yaml")
	assert.Nil(t, pods)
	require.ErrorIs(t, err, fs.ErrNotExist)
	assert.Regexp(t, `^a.yaml:1: .*\nc.yaml:13: x: .*\nabsent.yaml: .*$`, err.Error())
}

func TestARepositorysOtherFilesArePassedOver(t *testing.T) {
	const deployment = "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: a}\n"
	inTree(t, map[string]string{
		"Chart.yaml":         "apiVersion: v2\nname: shop",
		"data.yaml":          "kind: cluster\nsize: 3",
		"kustomization.yaml": "kind: Kustomization\npatches: [{path: named/patch.yaml}]",
		"named/patch.yaml":   "apiVersion: v1\nkind: Pod\nmetadata: {name: a}\nspec: {containers: [{name: a, $patch: delete}]}",
		"patch.yaml":         deployment + "spec: {replicas: 3}",
		"pod.yaml":           webPod,
		"t1.yaml":            "{{- if .Values.on }}\n" + webPod + "{{- end }}",
		"t2.yaml":            strings.Replace(webPod, "web", "web-{{ .Release.Name }}", 1),
		"tsconfig.json":      "{\n// a comment\n\"a\": [}",
	})
	pods, warnings := load(t, ".")
	require.Len(t, pods, 1)
	assert.Equal(t, "pod.yaml", pods[0].Position.File)
	require.Len(t, warnings, 8)
	for i, want := range []string{
		"Chart.yaml:1: skipped: no apiVersion and kind", "data.yaml:1: skipped: no apiVersion and kind", "kustomization.yaml:1: skipped",
		"named/patch.yaml: skipped: a kustomization names this as a patch", "patch.yaml:1: skipped: this Deployment has no selector",
		"t1.yaml:7: skipped: this is a template", "t2.yaml:6: skipped: this is a template", "tsconfig.json: skipped: it names no apiVersion",
	} {
		assert.Contains(t, warnings[i], want)
	}

	inTree(t, map[string]string{"alert.yaml": strings.Replace(webPod, "app:1", "app:1\n    comand: [a]\n    workingDir: '{{ x }}'", 1)})
	_, err := manifest.Load(".")
	assert.ErrorContains(t, err, "comand: unknown field", "braces elsewhere do not excuse a mistake")
}
