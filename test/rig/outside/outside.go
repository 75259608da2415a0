// Package outside finds test material that is not part of the repository: public
// workloads, and Zun's schema and sample answers. It is in the folder that PODBRIDGE_OUTSIDE
// names. Without that variable, the tests that need it are skipped.
package outside

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/podbridge/podbridge/manifest"
)

// CorpusSize is the number of workloads in "corpus".
const CorpusSize = 138

// Path returns the path of a file or folder, and skips the test if no such material was given.
func Path(t testing.TB, name string) string {
	t.Helper()
	dir := os.Getenv("PODBRIDGE_OUTSIDE")
	if dir == "" {
		t.Skipf("%s is not part of the repository; PODBRIDGE_OUTSIDE can name the folder that has it", name)
	}
	path := filepath.Join(dir, name)
	_, err := os.Stat(path)
	require.NoError(t, err)
	return path
}

// Corpus returns the public workloads' pods, and skips the test as Path does.
func Corpus(t testing.TB) []manifest.Pod {
	t.Helper()
	pods, err := manifest.Load(Path(t, "corpus"))
	require.NoError(t, err)
	require.Len(t, pods, CorpusSize)
	return pods
}
