// Package podshell does, through a BusyBox shell inside a pod, what a back end has no call
// for: swapping a volume's files, and connecting to a port.
//
// Users' text reaches the scripts only as arguments.
package podshell

import (
	"context"
	"strings"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
)

// Exec runs a command in the pod's container that has BusyBox, and returns its exit code. It
// passes on the end of Stdin, and returns once the command has ended, even if Stdin is still open.
type Exec func(ctx context.Context, argv []string, streams backend.Streams) (int, error)

// Failure returns the error for a script that ended with another code than 0.
func Failure(op string, code int, output string) error {
	const notExecutable, notFound = 126, 127
	if code == notFound || code == notExecutable && strings.Contains(output, "not found") || strings.Contains(output, "Usage") {
		return podbridge.Errorf(podbridge.ErrUnsupported, "%s: the image of the pod's sandbox or helper lacks BusyBox 1.34 or later: %.300s", op, output)
	}
	return podbridge.Errorf(podbridge.ErrTransient, "%s: the script ended with code %d: %.300s", op, code, output)
}
