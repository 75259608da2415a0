// Package differential gives one pod to a real kubelet, to Docker and to Nomad, in the lab. A
// difference from the kubelet that no finding names fails the test. The kubelet's answers are
// kept in conformance/recordings. The pods in testdata/stories are followed from step to step,
// through a change or a restart, and their answers lie beside them. See docs/testing.md.
package differential
