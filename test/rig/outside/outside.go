// Package outside finds test material that is not part of the repository: public
// workloads, and Zun's schema and sample answers. It is in the folder "shared" beside the
// checkout, if anywhere.
package outside

import (
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/podbridge/podbridge/manifest"
)

// CorpusSize is the number of workloads in "corpus".
const CorpusSize = 138

// Path returns the path of a file or folder, and skips the test if it is not there.
func Path(t testing.TB, name string) string {
	t.Helper()
	_, here, _, _ := runtime.Caller(0)
	path := filepath.Join(filepath.Dir(here), "..", "..", "..", "..", "shared", name)
	if _, err := os.Stat(path); err != nil {
		t.Skipf("%s is not part of the repository, and is not at %s", name, path)
	}
	return path
}

// Corpus returns the public workloads' pods, and skips the test if they are not there.
func Corpus(t testing.TB) []manifest.Pod {
	t.Helper()
	pods, err := manifest.Load(Path(t, "corpus"))
	require.NoError(t, err)
	require.Len(t, pods, CorpusSize)
	return pods
}
