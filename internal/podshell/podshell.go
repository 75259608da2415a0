// Package podshell holds the scripts by which a BusyBox shell inside a pod does what a back end
// has no call for: swapping a volume's files, and connecting to a port. It is pure.
//
// Users' text reaches the scripts only as arguments.
package podshell

import (
	"strings"

	"github.com/podbridge/podbridge"
)

// Failure returns the error for a script that ended with another code than 0.
func Failure(op string, code int, output string) error {
	const notExecutable, notFound = 126, 127
	if code == notFound || code == notExecutable && strings.Contains(output, "not found") || strings.Contains(output, "Usage") {
		return podbridge.Errorf(podbridge.ErrUnsupported, "%s: the image of the pod's sandbox or helper lacks BusyBox 1.34 or later: %.300s", op, output)
	}
	return podbridge.Errorf(podbridge.ErrTransient, "%s: the script ended with code %d: %.300s", op, code, output)
}
