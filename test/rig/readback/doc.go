// Package readback holds each of podbridge's adapters to the fixtures and the kubelet's
// recordings, with conformance.ReadBack. Its functions read a request as the back end would.
package readback
