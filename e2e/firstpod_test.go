package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podbridge/podbridge/test/rig/lab"
	"github.com/podbridge/podbridge/test/rig/servers"
)

var firstPod = regexp.MustCompile("(?s)## A first pod\n.*?```sh\ngo install -tags grpcnotrace \\S+/(podbridge-kubelet)@latest\n(\\S+) ([^\n]*) &\n(.*?)```")

// TestE2ELabFirstPod runs the commands of "A first pod" as the manual has them. Only the
// program comes from the checkout, and not from go install.
func TestE2ELabFirstPod(t *testing.T) {
	l := lab.Require(t)
	page, err := os.ReadFile("../docs/deploying.md")
	require.NoError(t, err)
	steps := firstPod.FindStringSubmatch(string(page))
	require.NotNil(t, steps)
	require.Equal(t, steps[1], steps[2], "it starts what it installs")

	k := l.StartKubernetes(t)
	// With no setting there is no mirror, so a closed port keeps any look-up on this machine.
	env := []string{"KUBECONFIG=" + k.Kubeconfig, "DOCKER_HOST=" + l.DockerHost, "HTTPS_PROXY=http://" + freeAddress(t)}
	startProgram(t, commandProgram, env, strings.Fields(steps[3])...)
	t.Cleanup(func() { assert.NoError(t, k.Drain("virtual-1")) })

	shell := exec.CommandContext(t.Context(), "sh", "-ec", steps[4])
	shell.Env = append([]string{"HOME=" + t.TempDir(), "PATH=" + filepath.Dir(servers.Tool(t, "kubectl")) + ":" + os.Getenv("PATH")}, env...)
	out, err := shell.CombinedOutput()
	require.NoError(t, err, "%s", out)
	assert.Contains(t, string(out), "\nHello from a virtual node\n")
}
