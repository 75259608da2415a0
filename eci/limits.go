package eci

import (
	"strconv"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/plan"
)

const (
	// maxGroupName is less than ECI's 128, so that the name also fits a ClientToken.
	maxGroupName     = 63
	maxVSwitches     = 10
	maxInstanceTypes = 5
	maxTags          = 20
	maxOperatorTags  = 10
	maxTagKey        = 64
	maxTagValue      = 128
	maxRegistries    = 11
	maxEnv           = 241
	maxEnvName       = 128
	maxExtraDiskGiB  = 5000
	maxProbeWords    = 20
	// maxText is the documented length of an env value and of a word of a command.
	maxText = 256
)

// A bound is how long a list may be. ECI's manual and its API's schema often disagree,
// and which of them the service enforces is not known.
type bound struct {
	what            string
	lower, greatest int
}

var (
	boundContainers     = bound{"containers", 20, 41}
	boundInitContainers = bound{"init containers", 41, 41}
	boundCommand        = bound{"words in a command", 20, 101}
	boundArgs           = bound{"arguments", 10, 101}
	boundEnv            = bound{"variables in a container", maxEnv, maxEnv}
	boundPorts          = bound{"ports in a container", 101, 101}
	boundMounts         = bound{"mounts in a container", 101, 101}
	boundVolumes        = bound{"volumes", 20, 20}
	boundFiles          = bound{"files in a volume", 90, 90}
	boundDisks          = bound{"disks", 6, 6}
)

// checkLength refuses a list that passes both of ECI's figures, and reports one that
// passes the lower. The list is f itself, or its named child, or with no f the one at that path.
func (b *builder) checkLength(f *plan.Field, child string, n int, limit bound) {
	if n <= limit.lower {
		return
	}
	if f == nil {
		f = plan.At(child)
	} else if child != "" {
		f = f.Child(child)
	}
	has := "There are " + strconv.Itoa(n) + " " + limit.what
	if n > limit.greatest {
		b.t.Refuse(f, podbridge.CodeTooLarge, has+", and ECI takes at most "+strconv.Itoa(limit.greatest)+". Use fewer, or run the pod on a real node.")
		return
	}
	b.t.Approximate(f, podbridge.CodeUnconfirmed,
		has+". All are sent, as ECI's schema allows, but its manual allows "+strconv.Itoa(limit.lower)+". If ECI rejects the pod, use fewer.")
}
