package podshell_test

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podbridge/podbridge/internal/podshell"
)

// The modes are those of changeFilePermission in Kubernetes' pkg/volume.
func TestGiveToGroupDoesAsAKubelet(t *testing.T) {
	group := os.Getgid()
	if os.Geteuid() == 0 {
		group = 2000
	}
	volume, outside := t.TempDir(), filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.Chmod(volume, 0o700))
	require.NoError(t, os.Mkdir(filepath.Join(volume, "-a b"), 0o700))
	file := filepath.Join(volume, "-a b", "$(x)")
	require.NoError(t, os.WriteFile(file, nil, 0o500))
	require.NoError(t, os.WriteFile(outside, nil, 0o400))
	require.NoError(t, os.Symlink(outside, filepath.Join(volume, "link")))
	give := func(onRootMismatch bool) {
		argv := podshell.GiveToGroup(podshell.FSGroupFunction(onRootMismatch), strconv.Itoa(group), volume)
		out, err := exec.CommandContext(t.Context(), argv[0], argv[1:]...).CombinedOutput()
		require.NoError(t, err, "%s", out)
	}
	check := func(name string, mode fs.FileMode, group int) {
		t.Helper()
		info, err := os.Stat(name)
		require.NoError(t, err)
		assert.Equal(t, mode, info.Mode(), name)
		assert.EqualValues(t, group, info.Sys().(*syscall.Stat_t).Gid, name)
	}

	give(true)
	check(volume, fs.ModeDir|fs.ModeSetgid|0o770, group)
	check(filepath.Dir(file), fs.ModeDir|fs.ModeSetgid|0o770, group)
	check(file, 0o760, group)
	check(outside, 0o400, os.Getgid())

	require.NoError(t, os.Chmod(file, 0o600))
	give(true)
	check(file, 0o600, group)
	give(false)
	check(file, 0o660, group)
}
