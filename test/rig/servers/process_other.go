//go:build !linux

package servers

import (
	"errors"
	"os"
	"os/exec"
)

// These only let tests compile on other systems: Require stops them first.

func confine(*exec.Cmd) error { return errors.ErrUnsupported }

func giveAway(string) error { return errors.ErrUnsupported }

func killTree(root *os.Process) { _ = root.Kill() }
