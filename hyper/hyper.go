package hyper

import (
	"github.com/podbridge/podbridge/docker"
	"github.com/podbridge/podbridge/status"
)

type (
	// Config holds an operator's settings. Hyper.sh has Claims, Routed and DefaultSize.
	Config = docker.Config
	// Request is all that the service is sent for one pod. On Hyper.sh it has no sandbox.
	Request = docker.Request
	// State is what the service holds for one pod.
	State = docker.State
)

// The values of a Config's Dialect.
const (
	// Docker is the Docker Engine, from API 1.41 on.
	Docker docker.Dialect = ""
	// HyperSh is Hyper.sh, with API 1.23.
	HyperSh = docker.HyperSh
)

// Observe says what the service's state means for the pod.
func Observe(s State) status.Observation { return docker.Observe(s) }
