// Package differential gives one pod to a real kubelet, to Docker and to Nomad, in the lab. A
// difference from the kubelet that no finding names fails the test. The kubelet's answers are
// kept in conformance/recordings. See docs/testing.md.
package differential
