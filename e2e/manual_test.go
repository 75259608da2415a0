package e2e

import (
	"os/exec"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/podbridge/podbridge/test/rig/manual"
	"github.com/podbridge/podbridge/test/rig/servers"
)

// With --help, kubectl checks its command and flags, and calls no server.
func TestE2ETheManualsKubectlFlags(t *testing.T) {
	kubectl := servers.Tool(t, "kubectl")
	for _, c := range manual.Commands(t, "kubectl") {
		end := slices.Index(append(c.Args, "--"), "--")
		cmd := exec.CommandContext(t.Context(), kubectl, slices.Concat(c.Args[1:end], []string{"--help"})...)
		cmd.Env = []string{"HOME=" + t.TempDir()}
		out, err := cmd.CombinedOutput()
		assert.NoError(t, err, "%s: %s", c.Block, out)
	}
}
