package zun

import (
	"strconv"
	"strings"
)

// An exit is what a container's status_detail says of its end.
type exit struct {
	code int32
	// runtimeError is set if the engine recorded an error, such as a program
	// that could not be started.
	runtimeError bool
}

// parseExit reads "Exited(3) 5 mins ago " and "Exited(3) 5 mins ago (error)",
// the only places where Zun gives an exit code. The age is as of Zun's last
// look, which has no time of its own, so it is not read.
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
