package readback

import (
	"io/fs"
	"maps"
	"path"
	"strconv"
	"strings"

	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge/conformance"
	"github.com/podbridge/podbridge/plan"
)

type (
	containers = map[string]conformance.Container
	// files holds files by their absolute paths.
	files map[string]conformance.File
)

func below(name, dir string) bool {
	return name == dir || strings.HasPrefix(name, strings.TrimSuffix(dir, "/")+"/")
}

// mount shows the file or directory source of from at target, and hides what was there.
func (seen files) mount(target string, from files, source string) {
	maps.DeleteFunc(seen, func(name string, _ conformance.File) bool { return below(name, target) })
	for name, file := range from {
		if source = path.Join("/", source); below(name, source) {
			seen[path.Join(target, strings.TrimPrefix(name, source))] = file
		}
	}
}

func file[M int32 | int64](data string, mode M) conformance.File {
	return conformance.File{Data: []byte(data), Mode: fs.FileMode(mode)}
}

func revealed(texts []plan.Text) (all []string) {
	for _, text := range texts {
		all = append(all, text.Reveal())
	}
	return all
}

// userAndGroup reads Docker's "user:group", in which either may be left out.
func userAndGroup(text string) (user, group *int64) {
	number := func(text string) *int64 {
		if n, err := strconv.ParseInt(text, 10, 64); err == nil {
			return ptr.To(n)
		}
		return nil
	}
	u, g, _ := strings.Cut(text, ":")
	return number(u), number(g)
}
