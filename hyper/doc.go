// Package hyper turns a plan into requests for a Docker Engine, or for Hyper.sh,
// which spoke a dialect of the same API, and reads the engine's state back. It is
// pure. Package hyperclient sends the requests.
//
// On Docker a pod is a sandbox container, which holds the network and the volumes,
// and a container for each of the pod's. On Hyper.sh, which closed in 2019, each
// container is a machine of its own.
//
// Neither knows in which order containers start. The request's labels say so, and
// package hyperclient works the next step out from those and the engine's [State] alone.
package hyper
