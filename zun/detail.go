package zun

import (
	"strconv"
	"strings"
	"time"
)

// How a kubelet reports a container whose process could not be started.
const (
	reasonStartError   = "StartError"
	exitCodeStartError = 128
)

// An exit is what a container's status_detail says of its end.
type exit struct {
	code int32
	// runtimeError is set if the engine recorded an error, such as a program
	// that could not be started.
	runtimeError bool
}

// parseExit reads "Exited(3) 5 mins ago " and "Exited(3) 5 mins ago (error)",
// the only places where Zun gives an exit code.
func parseExit(detail string) (exit, bool) {
	rest, ok := strings.CutPrefix(detail, "Exited(")
	if !ok {
		return exit{}, false
	}
	digits, rest, ok := strings.Cut(rest, ")")
	code, err := strconv.ParseInt(digits, 10, 32)
	if !ok || err != nil || strconv.FormatInt(code, 10) != digits {
		return exit{}, false
	}
	e := exit{code: int32(code), runtimeError: strings.HasSuffix(rest, "(error)")}
	// With an error, Docker's code is 0 if the process never ran.
	if e.runtimeError && e.code == 0 {
		return exit{runtimeError: true}, false
	}
	return e, true
}

// parseAge returns how long before Zun's last look the exit was, rounded down to the
// detail's unit. It is 0 if the detail does not tell.
func parseAge(detail string) time.Duration {
	words := strings.Fields(detail)
	if len(words) < 3 {
		return 0
	}
	n, err := strconv.ParseUint(words[1], 10, 16)
	if err != nil {
		return 0
	}
	return time.Duration(n) * ageUnits[words[2]]
}

var ageUnits = map[string]time.Duration{"seconds": time.Second, "mins": time.Minute, "hours": time.Hour, "days": 24 * time.Hour}
