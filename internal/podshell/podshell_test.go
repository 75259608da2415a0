package podshell_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podbridge/podbridge/internal/podshell"
)

// This test uses the machine's own shell. The clients' tests in the lab
// run both scripts on BusyBox.

func TestSwapLaysAVolumeOutAsAKubeletDoes(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("The script needs mv -T.")
	}
	dir := t.TempDir()
	write := func(generation string, files ...string) string {
		for _, name := range files {
			path := filepath.Join(dir, generation, name)
			require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
			require.NoError(t, os.WriteFile(path, []byte(generation), 0o600))
		}
		return generation
	}
	swap := func(generation string, keep bool) error {
		argv := podshell.Swap(dir, generation, keep)
		return exec.CommandContext(t.Context(), argv[0], argv[1:]...).Run()
	}
	names := func(below string) (names []string) {
		entries, err := os.ReadDir(filepath.Join(dir, below))
		require.NoError(t, err)
		for _, entry := range entries {
			names = append(names, entry.Name())
		}
		return names
	}
	named := func(hours time.Duration) string { return podshell.Generation(time.Unix(0, 0).Add(hours * time.Hour)) }
	kept := []string{"-n", ".hidden", "a b*$(x)", "deep/file", "held/..file", "held/mount/file"}
	write("", "held/mount/point")

	first := write(named(1), append(kept, "gone", "held/gone")...)
	require.NoError(t, swap(first, false))
	second := write(named(2), kept...)
	require.NoError(t, swap(second, true))
	assert.DirExists(t, filepath.Join(dir, first))

	write("..zUnnamed", "old")
	later := write(named(3), "new")
	require.NoError(t, swap(second, false))
	assert.ElementsMatch(t, []string{"-n", ".hidden", "a b*$(x)", "deep", "held", "..data", second, later}, names(""))
	assert.ElementsMatch(t, []string{"..file", "mount"}, names("held"))
	require.Error(t, swap(first, false), "its generation is gone")
	for _, name := range kept {
		content, err := os.ReadFile(filepath.Join(dir, name))
		require.NoError(t, err)
		assert.Equal(t, second, string(content), name)
	}
	target, err := os.Readlink(filepath.Join(dir, "deep"))
	require.NoError(t, err)
	assert.Equal(t, "..data/deep", target)
}
