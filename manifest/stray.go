package manifest

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/podbridge/podbridge/internal/yamldoc"
)

// A repository holds more than manifests. The rules here tell those other files from a
// manifest that is broken, which stays an error.

var (
	// templateMark matches what Helm, Jinja or envsubst would replace.
	templateMark = regexp.MustCompile(`\{\{|\{%|\$\{`)
	// templateLine matches such a mark where YAML would read it as the start of a map.
	templateLine = regexp.MustCompile(`(?m)^[ \t-]*([\w./-]+: +)?\{[{%]`)
)

// strayFile returns why a file that could not be read is no manifest, or "" if it may be one.
func strayFile(text []byte, unparsed bool, errs []error) string {
	if !bytes.Contains(text, []byte("apiVersion")) && unparsed {
		first, _ := errors.AsType[*Error](errs[0])
		return "it names no apiVersion, and can't be read: " + first.Message
	}
	lines := slices.Collect(bytes.Lines(text))
	onTemplateLine := func(err error) bool {
		e, _ := errors.AsType[*Error](err)
		return 0 < e.Position.Line && e.Position.Line <= len(lines) && templateMark.Match(lines[e.Position.Line-1])
	}
	if slices.ContainsFunc(errs, onTemplateLine) || unparsed && templateLine.Match(text) {
		return "this is a template; render it first"
	}
	return ""
}

// isObject reports whether a document is meant as a Kubernetes object. A Chart.yaml has an
// apiVersion of its own, and a data file may have a key "kind".
func isObject(n *yamldoc.Node) bool {
	apiVersion, kind := n.Get("apiVersion"), n.Get("kind")
	switch {
	case apiVersion != nil && kind != nil:
		return true
	case kind != nil:
		return slices.Contains(kindNames, kind.Text) || n.Get("metadata") != nil
	}
	return apiVersion != nil && (n.Get("metadata") != nil || n.Get("spec") != nil)
}

// patchSign returns what shows a workload to be only a patch for another, or "". It lacks
// an image, and also something else that no API server does without.
func patchSign(n *yamldoc.Node, kind string) string {
	spec := below(n, templatePath(kind)+"spec")
	if containers := below(spec, "containers"); containers != nil && !slices.ContainsFunc(containers.Items, lacksImage) {
		return ""
	}
	switch kind {
	case "Deployment", "ReplicaSet", "StatefulSet", "DaemonSet":
		if below(n, "spec.selector") == nil {
			return "no selector"
		}
	case "Job", "CronJob":
		if below(spec, "restartPolicy") == nil {
			return "no restartPolicy"
		}
	}
	return ""
}

func lacksImage(container *yamldoc.Node) bool { return container.Get("image") == nil }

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
	docs, _, _ := yamldoc.Read(file)
	for _, doc := range docs {
		for _, f := range doc.Fields {
			if f.Key != "patches" && f.Key != "patchesStrategicMerge" {
				continue
			}
			for _, item := range f.Value.Items {
				if path := item.Get("path"); path != nil {
					item = path
				}
				paths = append(paths, item.Text)
			}
		}
	}
	return paths
}
