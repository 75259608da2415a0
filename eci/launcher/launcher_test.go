//go:build linux

package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/podbridge/podbridge/eci/internal/launch"
)

// roleVariable has the test's program act as the launcher, or as a command that it starts.
const roleVariable = "LAUNCHER_TEST_ROLE"

func TestMain(m *testing.M) {
	switch os.Getenv(roleVariable) {
	case "launcher":
		os.Setenv(roleVariable, "command")
		main()
	case "command":
		trySystemCalls()
	default:
		m.Run()
	}
}

// trySystemCalls prints the error of calls that change nothing, and that any process may make.
func trySystemCalls() {
	for _, call := range []struct {
		name string
		args [3]uintptr
	}{
		{"unshare", [3]uintptr{unix.SYS_UNSHARE}},
		{"clone3", [3]uintptr{unix.SYS_CLONE3}},
		{"clone-namespace", [3]uintptr{unix.SYS_CLONE, unix.CLONE_NEWNS | unix.CLONE_FS}}, // The kernel rejects the pair.
		{"clone", [3]uintptr{unix.SYS_CLONE, unix.CLONE_SIGHAND}},                         // And this flag alone.
		{"personality", [3]uintptr{unix.SYS_PERSONALITY, 0xffffffff}},
		{"socket-unix", [3]uintptr{unix.SYS_SOCKET, unix.AF_UNIX, unix.SOCK_STREAM}},
		{"socket-unknown", [3]uintptr{unix.SYS_SOCKET, 1000, unix.SOCK_STREAM}},
		{"future", [3]uintptr{5000}},
	} {
		_, _, errno := unix.RawSyscall(call.args[0], call.args[1], call.args[2], 0)
		fmt.Println(call.name + ":" + unix.ErrnoName(errno))
	}
}

// launcher runs it with more variables, and returns its output and its exit code.
func launcher(t *testing.T, env []string, argv ...string) (string, int) {
	cmd := exec.Command(os.Args[0], argv...)
	cmd.Env = slices.Concat(os.Environ(), env, []string{roleVariable + "=launcher"})
	out, err := cmd.CombinedOutput()
	require.NotNil(t, cmd.ProcessState, err)
	return string(out), cmd.ProcessState.ExitCode()
}

func with(s launch.Settings) []string { return []string{launch.Variable + "=" + s.String()} }

func TestTheCommandIsConfined(t *testing.T) {
	out, code := launcher(t, with(launch.Settings{Drop: launch.All, NoNewPrivileges: true, Seccomp: true}), "sh", "-c", "env; cat /proc/self/status; exit 7")
	assert.Equal(t, 7, code)
	assert.Subset(t, strings.Split(out, "\n"), []string{"CapPrm:\t0000000000000000", "CapEff:\t0000000000000000", "NoNewPrivs:\t1", "Seccomp:\t2"})
	assert.NotContains(t, out, launch.Variable)
}

func TestTheDefaultProfile(t *testing.T) {
	out, _ := launcher(t, with(launch.Settings{Drop: launch.All, Seccomp: true}), os.Args[0])
	assert.Equal(t, []string{
		"unshare:EPERM", "clone3:ENOSYS", "clone-namespace:EPERM", "clone:EINVAL", "personality:", "socket-unix:", "socket-unknown:EPERM", "future:ENOSYS",
	}, strings.Fields(out))
}

func TestNothingRunsUnlessAllSettingsHold(t *testing.T) {
	for want, env := range map[string][]string{
		`holds ""`:      nil,
		"apparmor=true": {with(launch.Settings{})[0] + " apparmor=true"},
		"was not given": with(launch.Settings{Need: launch.All}),
	} {
		out, code := launcher(t, env, "echo", "it ran")
		assert.Equal(t, startError, code)
		assert.Contains(t, out, want)
		assert.NotContains(t, out, "it ran")
	}
	out, code := launcher(t, with(launch.Settings{}), "/opt/no-such-program")
	assert.Equal(t, startError, code)
	assert.Contains(t, out, "/opt/no-such-program")
}

func TestInstallCanBeRepeated(t *testing.T) {
	path := filepath.Join(t.TempDir(), "launcher")
	for range 2 {
		out, code := launcher(t, nil, launch.Install, path)
		require.Zero(t, code, out)
	}
	self, err := os.Stat(os.Args[0])
	require.NoError(t, err)
	installed, err := os.Stat(path)
	require.NoError(t, err)
	assert.Equal(t, self.Size(), installed.Size())
	assert.EqualValues(t, 0o755, installed.Mode())
}
