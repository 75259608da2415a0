// Package hyper turns a plan into requests for Hyper.sh, and reads the service's state back.
// It is pure. Package hyperclient sends the requests.
//
// Hyper.sh spoke a dialect of Docker's API, and ran each container as a machine of its own. So
// the types here are those of package docker. The service closed in 2019, and settings that
// don't name its dialect are for a Docker Engine.
package hyper
