package command

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/podbridge/podbridge/test/rig/manual"
)

func TestTheManualsFlagsAreValid(t *testing.T) {
	for _, c := range manual.Commands(t, "podbridge-kubelet") {
		_, err := parseOptions(c.Args[1:])
		assert.NoError(t, err, c.Block)
	}
}

func TestTheManualNamesEveryFlag(t *testing.T) {
	page := manual.Read(t, "docs/deploying.md")
	for line := range strings.Lines(newCommand("podbridge-kubelet", nil).Flags().FlagUsages()) {
		if flag := strings.Fields(line)[0]; strings.HasPrefix(flag, "--") {
			assert.True(t, strings.Contains(page, "`"+flag+"`"), flag)
		}
	}
}
