package layout

import (
	"cmp"
	"strconv"
	"strings"
)

// A Name is a container's name, taken apart. Labels can't change, so the facts that
// must outlive the host are kept in the name: "base_r3_end".
type Name struct {
	// Base holds no underscore.
	Base string
	// Restarts counts the restarts up to the last start by the host, at which the
	// engine set its own count back to zero.
	Restarts int
	// Mark is empty, a seal, or what the host has done to this run.
	Mark string
}

// A seal, on the anchor, says that nothing of the pod may start again.
const (
	// Ended is the seal of a pod that was told to stop.
	Ended = "_end"
	// Lost is the seal of a pod that lost something it can't go on without.
	Lost = "_lost"
	// Stopping is the seal of a pod whose containers the host stops one by one.
	Stopping = "_stop"
)

// The marks of a run.
const (
	// Released no longer holds up the containers after it.
	Released = "_up"
	// Killed was stopped for a failure, so its exit code 0 is no success.
	Killed = "_kill"
	// Superseded never ran, and has given its name to a container with another image.
	Superseded = "_old"
)

const (
	restarts = "_r"
	// MaxRestarts is the count at which a name on Hyper.sh has no room for more digits.
	MaxRestarts = 9999
	// MaxSuffix is the most that a Name adds to its Base there.
	MaxSuffix = len(restarts+"9999") + len(Lost)
)

// ParseName reads a name as the engine gives it.
func ParseName(text string) Name {
	var n Name
	text = strings.TrimPrefix(text, "/")
	for _, mark := range [...]string{Ended, Lost, Stopping, Released, Killed, Superseded} {
		if rest, ok := strings.CutSuffix(text, mark); ok {
			text, n.Mark = rest, mark
		}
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
		return n.Base + restarts + strconv.Itoa(n.Restarts) + n.Mark
	}
	return n.Base + n.Mark
}

// Seal returns the mark if it is a seal.
func (n Name) Seal() string {
	if n.Mark == Ended || n.Mark == Lost || n.Mark == Stopping {
		return n.Mark
	}
	return ""
}

// Compare orders the containers of one member's runs, oldest first.
func (n Name) Compare(other Name) int {
	rank := func(n Name) int {
		if n.Mark == Superseded {
			return 0
		}
		return 1
	}
	return cmp.Or(cmp.Compare(n.Restarts, other.Restarts), cmp.Compare(rank(n), rank(other)))
}

// CompareNames is [Name.Compare] for names as the engine gives them.
func CompareNames(a, b string) int { return ParseName(a).Compare(ParseName(b)) }
