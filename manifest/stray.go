package manifest

import (
	"bytes"
	"cmp"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"go.yaml.in/yaml/v4"

	"github.com/podbridge/podbridge/internal/yamlnode"
)

// A repository holds more than manifests. The rules here tell those other files from a
// manifest that is broken, which stays an error.

// templateMark matches what Helm, Jinja or envsubst would replace.
var templateMark = regexp.MustCompile(`\{\{|\{%|\$\{`)

// templateLine matches such a mark where YAML would read it as the start of a map.
var templateLine = regexp.MustCompile(`(?m)^[ \t-]*([\w./-]+: +)?\{[{%]`)

// strayFile returns why a file that could not be read is no manifest, or "" if it may be one.
func strayFile(text []byte, unparsed bool, errs []*Error) string {
	if unparsed && !bytes.Contains(bytes.ReplaceAll(text, []byte{0}, nil), []byte("apiVersion")) { // UTF-16 has zeros between.
		return "it names no apiVersion, and can't be read: " + errs[0].Message
	}
	lines := slices.Collect(bytes.Lines(text))
	onMark := func(e *Error) bool {
		return 0 < e.Position.Line && e.Position.Line <= len(lines) && !e.Newer && templateMark.Match(lines[e.Position.Line-1])
	}
	if slices.ContainsFunc(errs, onMark) || unparsed && templateLine.Match(text) {
		return "this is a template; render it first"
	}
	return ""
}

// isObject reports whether a document is meant as a Kubernetes object. A Chart.yaml has an
// apiVersion of its own, and a data file may have a key "kind".
func isObject(n *yaml.Node) bool {
	apiVersion, kind := yamlnode.Get(n, "apiVersion"), yamlnode.Get(n, "kind")
	switch {
	case apiVersion != nil && kind != nil:
		return true
	case kind != nil:
		return slices.Contains(kindNames, kind.Value) || yamlnode.Get(n, "metadata") != nil
	}
	return apiVersion != nil && (yamlnode.Get(n, "metadata") != nil || yamlnode.Get(n, "spec") != nil)
}

// patchSign returns what shows a workload to be only a patch for another, or "". It lacks
// an image, and also something else that no API server does without.
func patchSign(n *yaml.Node, kind string) string {
	spec := yamlnode.Get(n, templatePath(kind)+"spec")
	if containers := yamlnode.Get(spec, "containers"); containers != nil && !slices.ContainsFunc(yamlnode.Items(containers), lacksImage) {
		return ""
	}
	switch kind {
	case "Deployment", "ReplicaSet", "StatefulSet", "DaemonSet":
		if yamlnode.Get(n, "spec.selector") == nil {
			return "no selector"
		}
	case "Job", "CronJob":
		if yamlnode.Get(spec, "restartPolicy") == nil {
			return "no restartPolicy"
		}
	}
	return ""
}

func lacksImage(container *yaml.Node) bool { return yamlnode.Get(container, "image") == nil }

// notePatches remembers the files that a directory's kustomization names as patches.
func (s *Set) notePatches(dir string) {
	for _, name := range []string{"kustomization.yaml", "kustomization.yml", "Kustomization"} {
		for _, patch := range patchesIn(filepath.Join(dir, name)) {
			if abs, err := filepath.Abs(filepath.Join(dir, patch)); err == nil {
				s.patches[abs] = true
			}
		}
	}
}

// patchesIn returns nothing for a file that can't be read. Reading it as a manifest says why.
func patchesIn(kustomization string) (paths []string) {
	if info, err := os.Stat(kustomization); err != nil || !info.Mode().IsRegular() {
		return nil
	}
	file, err := os.Open(kustomization)
	if err != nil {
		return nil
	}
	defer file.Close()
	text, err := yamlnode.ReadAll(file)
	if err != nil {
		return nil
	}
	docs, _ := yamlnode.Parse(text)
	for _, doc := range docs {
		for _, list := range []string{"patches", "patchesStrategicMerge"} {
			for _, item := range yamlnode.Items(yamlnode.Get(doc, list)) {
				paths = append(paths, cmp.Or(yamlnode.Text(item, "path"), item.Value))
			}
		}
	}
	return paths
}
