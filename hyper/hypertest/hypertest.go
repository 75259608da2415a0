// Package hypertest is a stand-in for Hyper.sh, for tests. It is the server of package
// dockertest, which speaks Hyper.sh's dialect if its options name an account.
package hypertest

import "github.com/podbridge/podbridge/docker/dockertest"

type (
	// Options set up a Server.
	Options = dockertest.Options
	// Account is the account whose signatures a Server accepts.
	Account = dockertest.Account
	// Server is the stand-in.
	Server = dockertest.Server
	// Process is one run of a container's program, or of an exec in it.
	Process = dockertest.Process
	// Container is what the server knew of a container at one moment.
	Container = dockertest.Container
	// Image is an image in the stand-in's registry.
	Image = dockertest.Image
)

// New returns a server with no containers, volumes or images.
func New(opts Options) *Server { return dockertest.New(opts) }
