package backend_test

import (
	"context"
	"fmt"

	"github.com/podbridge/podbridge/backend"
)

// A back end tells the caller's trace of an image that it pulls within Create.
func ExampleTraceOf() {
	ctx := backend.WithTrace(context.Background(), backend.Trace{
		OnPull: func(pull backend.Pull) { fmt.Println(pull.Container, pull.Image, pull.Stage) },
	})

	trace := backend.TraceOf(ctx)
	trace.OnPull(backend.Pull{Container: "app", Image: "nginx:1.27", Stage: backend.PullStarted})
	trace.OnThrottle() // The caller did not ask for this, so nothing happens.
	// Output: app nginx:1.27 Started
}
