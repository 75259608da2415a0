// Package golden compares generated text with a file in the repository.
package golden

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/go-cmp/cmp"
)

const howToUpdate = "run the test with PODBRIDGE_UPDATE=1"

func updating() bool { return os.Getenv("PODBRIDGE_UPDATE") == "1" }

// Compare returns an error with a diff unless the file at path holds text. With
// PODBRIDGE_UPDATE=1 it writes the file instead.
func Compare(path, text string) error {
	data, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return err
	}
	// Git may have checked the file out with CRLF.
	old := strings.ReplaceAll(string(data), "\r\n", "\n")
	switch {
	case err == nil && old == text:
		return nil
	case updating():
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			return err
		}
		return os.WriteFile(path, []byte(text), 0o644)
	case err != nil:
		return fmt.Errorf("%s does not exist; to write it, %s", path, howToUpdate)
	}
	return fmt.Errorf("%s differs; if the change is right, %s (-file +now):\n%s",
		path, howToUpdate, cmp.Diff(strings.Split(old, "\n"), strings.Split(text, "\n")))
}

// Stale returns the error for a golden file that no test reads. With
// PODBRIDGE_UPDATE=1 it removes the file instead.
func Stale(path string) error {
	if updating() {
		return os.Remove(path)
	}
	return fmt.Errorf("%s is stale: it has no case; to remove it, %s", path, howToUpdate)
}
