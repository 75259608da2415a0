// Package docker turns a plan into requests for a Docker Engine, and reads the engine's
// state back. It is pure. Package dockerclient sends the requests.
//
// A pod is a sandbox container, which holds the network and the volumes, and a container for
// each run of the pod's own. The engine restarts and probes none of them: the host does.
package docker
