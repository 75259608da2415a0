package conformance

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/podbridge/podbridge/internal/golden"
)

const goldenExt = ".golden"

// Golden compares the JSON of value with the file at path. Like all golden files,
// that has a line "path: JSON" for each member that is not null.
func Golden(t testing.TB, path string, value any) {
	t.Helper()
	doc, err := asJSON(value)
	if err == nil {
		var text strings.Builder
		render(&text, "", doc, nil)
		err = golden.Compare(path, text.String())
	}
	if err != nil {
		t.Error(err)
	}
}

// A goldenCase makes the text of one golden file.
type goldenCase struct {
	name string
	text func() (string, error)
}

// runGoldens runs each case as a subtest. The cases own the golden files of dir.
func runGoldens(t *testing.T, dir string, cases []goldenCase) {
	t.Helper()
	if err := checkDir(dir, cases); err != nil {
		t.Error(err)
	}
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			text, err := c.text()
			if err == nil {
				err = golden.Compare(filepath.Join(dir, c.name+goldenExt), text)
			}
			if err != nil {
				t.Error(err)
			}
		})
	}
}

// checkDir reports cases that can't have a file of their own, and files that have no case.
func checkDir(dir string, cases []goldenCase) error {
	if len(cases) == 0 {
		return fmt.Errorf("%s: there are no cases", dir)
	}
	var files []string
	for _, c := range cases {
		file := c.name + goldenExt
		if c.name == "" || strings.ContainsAny(c.name, `/\`) || slices.Contains(files, file) {
			return fmt.Errorf("%s: the case %q needs a name of its own, without slashes", dir, c.name)
		}
		files = append(files, file)
	}
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return err
	}
	var errs []error
	for _, entry := range entries {
		if name := entry.Name(); filepath.Ext(name) == goldenExt && !slices.Contains(files, name) {
			errs = append(errs, golden.Stale(filepath.Join(dir, name)))
		}
	}
	return errors.Join(errs...)
}
