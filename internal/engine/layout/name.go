package layout

import (
	"strconv"
	"strings"
)

// A Name is a container's name, taken apart. Labels can't change, so the facts that
// must outlive the host are kept in the name: "base_r3_end".
type Name struct {
	// Base holds no underscore.
	Base string
	// Restarts is the number of the run. The engine counts its own restarts on top of that.
	Restarts int
	// Seal, on the anchor, says that nothing of the pod may start again.
	Seal string
}

const (
	// Ended is the seal of a pod that was told to stop.
	Ended = "_end"
	// Lost is the seal that earlier releases gave a pod whose container was removed.
	Lost = "_lost"
	// stopping is the seal that they gave a pod while they stopped its containers.
	stopping = "_stop"

	restarts = "_r"
	// MaxSuffix is the room that a Base leaves on Hyper.sh, where names are short.
	MaxSuffix = len(restarts + "99999" + Ended)
)

// ParseName reads a name as the engine gives it.
func ParseName(text string) Name {
	var n Name
	text = strings.TrimPrefix(text, "/")
	for _, seal := range [...]string{Ended, Lost, stopping} {
		if rest, ok := strings.CutSuffix(text, seal); ok {
			text, n.Seal = rest, seal
		}
	}
	// Earlier releases marked the steps of a run, which the host now knows itself.
	for _, mark := range [...]string{"_up", "_kill", "_old"} {
		text = strings.TrimSuffix(text, mark)
	}
	base, count, counted := strings.Cut(text, restarts)
	n.Base = base
	if counted {
		n.Restarts, _ = strconv.Atoi(count) // A name that someone else gave counts as none.
	}
	return n
}

func (n Name) String() string {
	if n.Restarts > 0 {
		return n.Base + restarts + strconv.Itoa(n.Restarts) + n.Seal
	}
	return n.Base + n.Seal
}
